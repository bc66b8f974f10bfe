//! The figures of docs/results.md for inference loops: `cargo bench --bench frames -- DATA [SEEDS]`.
//!
//! DATA is a folder of the public measurements that docs/results.md lists. The constants were tuned on
//! seeds under 1,000 (`--tuning`), and the figures are from seeds above that. `--each` prints every run,
//! and a name such as `Camera` picks one kind of loop.
#![allow(clippy::print_stdout, reason = "a benchmark is run by hand")]

#[path = "common.rs"]
mod common;
#[path = "../tests/rigs/mod.rs"]
mod rigs;

use std::path::Path;

use anyhow::{Context, Result};
use jetgov::dataset::{self, Curve};
use jetgov_core::governor::Options;
use jetgov_core::types::Setting;

use self::common::{mean, percentile, share};
use self::rigs::frames::{FrameLoop, Pipeline};

const LENGTH_S: f64 = 600.0;
/// A fixed clock's run is steady, so a shorter one gives its cost.
const FIXED_SHARE: u64 = 10;
/// A possible saving under this many percent is nothing to save.
const NOTHING_PCT: f64 = 0.3;
const FILES: [&str; 3] = ["orin-nano-super-yolo26", "orin-nx-tensorrt", "orin-nx-vlm"];

/// Savings are against the stock governor, in percent.
struct Score {
    possible_pct: f64,
    saving_pct: f64,
    top_pct: f64,
    keeps_rate: bool,
    more_dropped_pct: f64,
    ends_at_stock: bool,
    claim_error: Option<f64>,
}

fn score(curve: &Curve, pipeline: Pipeline, seed: u64, prints: bool) -> Score {
    let whole = FrameLoop::drawn(curve, pipeline, LENGTH_S, seed);
    let mut short = whole.clone();
    short.job.rounds = (whole.job.rounds / FIXED_SHARE).max(whole.job.rounds.min(1000));
    let short_stock = short.under_stock();
    let fixed = Vec::from_iter(short.clocks.iter().map(|clock| short.at(*clock)));
    let (stock, run) = (whole.under_stock(), whole.run(Options::default()));
    let claim = run.record.summary.as_ref().and_then(|summary| summary.claim());
    let setting = run.record.choice.as_ref().map_or(Setting::STOCK, |choice| choice.setting);
    let saving_pct = run.saving_pct(&stock);
    let score = Score {
        possible_pct: short.best_saving_pct(&fixed, &short_stock),
        saving_pct,
        top_pct: fixed.last().map_or(0.0, |top| top.saving_pct(&short_stock)),
        keeps_rate: whole.keeps_rate(&run, &stock),
        more_dropped_pct: run.dropped_pct - stock.dropped_pct,
        ends_at_stock: setting == Setting::STOCK,
        claim_error: claim.map(|it| (it.saving_pct - saving_pct).abs() / it.saving_margin_pct),
    };
    if prints {
        let each = fixed.iter().map(|run| match short.keeps_rate(run, &short_stock) {
            true => format!("{:.1}", run.saving_pct(&short_stock)),
            false => "-".to_owned(),
        });
        println!(
            "{seed} {}: {saving_pct:.1}% of {:.1}% at {setting}, time x{:.3}, dropped {:.2}% against {:.2}%, \
             claim off by {:.1} margins; fixed {}",
            curve.workload,
            score.possible_pct,
            run.time_s / stock.time_s,
            run.dropped_pct,
            stock.dropped_pct,
            score.claim_error.unwrap_or(f64::NAN),
            Vec::from_iter(each).join(" "),
        );
    }
    score
}

fn main() -> Result<()> {
    let has = |flag: &str| std::env::args().any(|word| word == flag);
    let folder =
        std::env::args().nth(1).context("name the folder of data: see benches/frames.rs")?;
    let count = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(30);
    let first_seed = if has("--tuning") { 0 } else { 1000 };
    let mut pipelines = vec![Pipeline::Saturated, Pipeline::Sequential, Pipeline::Camera];
    if pipelines.iter().any(|it| has(&format!("{it:?}"))) {
        pipelines.retain(|it| has(&format!("{it:?}")));
    }
    println!(
        "| curves, loop | top clock saves | possible | jetgov saves | its share | at worst | rate kept | most \
         points more dropped | ends at stock, of those with nothing to save | margin holds |"
    );
    for (file, pipeline) in
        FILES.iter().flat_map(|file| pipelines.iter().map(move |it| (file, *it)))
    {
        let curves =
            dataset::curves(dataset::read_rows(&Path::new(&folder).join(format!("{file}.csv")))?)
                .curves;
        let each =
            |seed| score(&curves[seed as usize % curves.len()], pipeline, seed, has("--each"));
        let scores = Vec::from_iter((first_seed..first_seed + count).map(each));
        let all = |of: fn(&Score) -> f64| scores.iter().map(of);
        let (possible_pct, saving_pct) =
            (mean(all(|it| it.possible_pct)), mean(all(|it| it.saving_pct)));
        let idle = Vec::from_iter(scores.iter().filter(|it| it.possible_pct < NOTHING_PCT));
        let cells = [
            format!("{file}, {pipeline:?}"),
            format!("{:.1}%", mean(all(|it| it.top_pct))),
            format!("{possible_pct:.1}%"),
            format!("{saving_pct:.1}%"),
            match possible_pct < NOTHING_PCT {
                true => "-".to_owned(),
                false => format!("{:.0}%", 100.0 * saving_pct / possible_pct),
            },
            format!("{:.1}%", percentile(all(|it| it.saving_pct), 0.0)),
            share(scores.iter().map(|it| it.keeps_rate)),
            format!("{:.2}", percentile(all(|it| it.more_dropped_pct), 100.0)),
            format!("{} of {}", idle.iter().filter(|it| it.ends_at_stock).count(), idle.len()),
            share(scores.iter().filter_map(|it| it.claim_error).map(|error| error <= 1.0)),
        ];
        println!("| {} |", cells.join(" | "));
    }
    Ok(())
}
