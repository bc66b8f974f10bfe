//! The figures of docs/results.md for jobs that do more than one thing:
//! `cargo bench --bench mixed -- [SEEDS]`.
//!
//! The constants were tuned on seeds under 1,000 (`--tuning`), and the figures are from seeds above
//! that. `--each` prints every run, and a name such as `Growth` picks one kind of job.
#![allow(clippy::print_stdout, reason = "a benchmark is run by hand")]

#[path = "common.rs"]
mod common;
#[path = "../tests/rigs/mod.rs"]
mod rigs;

use std::time::Duration;

use jetgov_core::governor::Options;
use jetgov_core::model::Model;
use jetgov_daemon::words::Describe;

use self::common::{mean, percentile, share};
use self::rigs::TOP;
use self::rigs::mixed::{Mix, MixedJob, STEADY_PERIOD_S};

const LENGTH_S: f64 = 600.0;
const BOUND_PCT: f64 = 10.0;

/// Savings are against the stock governor, in percent.
struct Score {
    possible_pct: f64,
    saving_pct: f64,
    /// The plain rival holds the tree's clock throughout.
    tree_pct: f64,
    claim_error: Option<f64>,
    margin_pct: Option<f64>,
    does_stock_hold: bool,
    /// The job's target was met. One that has none is run under a bound, and under a deadline.
    are_met: Vec<bool>,
}

fn score(mix: Mix, length_s: f64, seed: u64, prints: bool) -> Score {
    let job = MixedJob::drawn(mix, length_s, seed);
    let (stock, run, top) = (job.under_stock(), job.run(job.options.clone()), job.at(TOP));
    let claim = run.record.summary.as_ref().and_then(|summary| summary.claim());
    let are_met = match mix {
        Mix::ThenServing | Mix::SteadyServing => vec![run.late_share <= 0.05],
        _ => {
            let max_slowdown = format!("{BOUND_PCT}%").parse().ok();
            let bounded_s = job.run(Options { max_slowdown, ..Options::default() }).cost.time_s;
            let deadline_s = top.cost.time_s * (1.05 + fastrand::Rng::with_seed(seed).f64() / 2.0);
            let deadline = Some(Duration::from_secs_f64(deadline_s));
            vec![
                bounded_s <= top.cost.time_s * (1.0 + (BOUND_PCT + 1.0) / 100.0),
                job.run(Options { deadline, ..Options::default() }).cost.time_s <= deadline_s,
            ]
        }
    };
    let score = Score {
        possible_pct: 100.0 * (1.0 - job.best_j() / stock.cost.energy_j.0),
        saving_pct: run.saving_pct(&stock),
        tree_pct: job
            .run(Options {
                refine: Some(false),
                model: Some(Model::shipped().into()),
                ..Options::default()
            })
            .saving_pct(&stock),
        claim_error: run.claim_error(&stock),
        margin_pct: claim.map(|claim| claim.saving_margin_pct),
        does_stock_hold: stock.late_share <= 0.05,
        are_met,
    };
    if prints {
        let claim = claim.map_or("nothing".to_owned(), |claim| claim.describe());
        let Score { saving_pct, possible_pct, are_met, .. } = &score;
        println!(
            "{seed}: {saving_pct:.1}% of {possible_pct:.1}%, claimed {claim}; met {are_met:?}"
        );
    }
    score
}

fn main() {
    let has = |flag: &str| std::env::args().any(|word| word == flag);
    let count = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(100);
    let first_seed = if has("--tuning") { 0 } else { 1000 };
    println!(
        "| job | possible saving | jetgov's share of it | at most 1% above stock | the tree alone: share, \
         at most 1% above | claimed | margin holds | mean margin | worst error, in margins | \
         targets met |"
    );
    let steady = [750.0 * STEADY_PERIOD_S, 3600.0].map(|length_s| (Mix::SteadyServing, length_s));
    let mut jobs =
        Vec::from_iter(Mix::OF_TRAINING.map(|mix| (mix, LENGTH_S)).into_iter().chain(steady));
    let is_named = |(mix, _): &(Mix, f64)| has(&format!("{mix:?}"));
    if jobs.iter().any(is_named) {
        jobs.retain(is_named);
    }
    for (mix, length_s) in jobs {
        let seeds = (first_seed..first_seed + count).map(|seed| seed * 10 + mix as u64);
        let scores = Vec::from_iter(seeds.map(|seed| score(mix, length_s, seed, has("--each"))));
        // A stock governor that misses the target is no baseline for a saving.
        let holding = || scores.iter().filter(|score| score.does_stock_hold);
        let possible_pct = mean(holding().map(|score| score.possible_pct));
        let rated = |of: fn(&Score) -> f64| {
            let never_worse = share(holding().map(|score| of(score) >= -1.0));
            (format!("{:.0}%", 100.0 * mean(holding().map(of)) / possible_pct), never_worse)
        };
        let (own, tree) = (rated(|score| score.saving_pct), rated(|score| score.tree_pct));
        let errors = || scores.iter().filter_map(|score| score.claim_error);
        let cells = [
            format!("{mix:?}, {:.0} min", length_s / 60.0),
            format!("{possible_pct:.1}%"),
            own.0,
            own.1,
            format!("{}, {}", tree.0, tree.1),
            share(scores.iter().map(|score| score.claim_error.is_some())),
            share(errors().map(|error| error <= 1.0)),
            format!("{:.1}", mean(scores.iter().filter_map(|score| score.margin_pct))),
            format!("{:.1}", percentile(errors(), 100.0)),
            share(scores.iter().flat_map(|score| score.are_met.iter().copied())),
        ];
        println!("| {} |", cells.join(" | "));
    }
}
