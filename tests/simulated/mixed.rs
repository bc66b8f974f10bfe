//! Jobs that pause, evaluate, change, grow and serve, against the same job under the stock governor.

use std::time::Duration;

use jetgov_core::governor::Options;

use crate::rigs::TOP;
use crate::rigs::mixed::{Mix, MixedJob};

const LENGTH_S: f64 = 600.0;
const SEEDS: [u64; 3] = [3, 14, 25];

#[test]
fn every_mix_saves_and_its_claim_is_true() {
    let mut errors = Vec::new();
    for mix in Mix::OF_TRAINING {
        let mut saved_pct = 0.0;
        for seed in SEEDS {
            let job = MixedJob::drawn(mix, LENGTH_S, seed);
            let (stock, own) = (job.under_stock(), job.run(job.options.clone()));
            assert!(own.saving_pct(&stock) > -1.0, "{mix:?} {seed}: {}", own.saving_pct(&stock));
            assert!(own.late_share <= 0.05, "{mix:?} {seed}: {}", own.late_share);
            saved_pct += own.saving_pct(&stock) / SEEDS.len() as f64;
            errors.push(own.claim_error(&stock).expect("a claim"));
        }
        assert!(saved_pct > 5.0, "{mix:?}: {saved_pct}");
    }
    let missed = errors.iter().filter(|error| **error > 1.0).count();
    assert!(missed <= 3 && errors.iter().all(|error| *error < 3.0), "{errors:?}");
}

#[test]
fn a_bound_holds_across_pauses_and_a_change_of_the_job() {
    for (mix, seed) in
        [Mix::Change, Mix::Evaluations].into_iter().flat_map(|it| SEEDS.map(|seed| (it, seed)))
    {
        let job = MixedJob::drawn(mix, LENGTH_S, seed);
        let max_slowdown = "10%".parse().ok();
        let own = job.run(Options { max_slowdown, ..Options::default() });
        let ratio = own.cost.time_s / job.at(TOP).cost.time_s;
        assert!(ratio <= 1.11, "{mix:?} {seed}: {ratio}");
    }
}

#[test]
fn a_deadline_follows_steps_that_grow() {
    for seed in SEEDS {
        let job = MixedJob::drawn(Mix::Growth, LENGTH_S, seed);
        let top = job.at(TOP);
        let deadline_s = 1.2 * top.cost.time_s;
        let own = job.run(Options {
            deadline: Some(Duration::from_secs_f64(deadline_s)),
            ..Options::default()
        });
        assert!(own.cost.time_s <= deadline_s, "{seed}: {} {deadline_s}", own.cost.time_s);
        assert!(own.saving_pct(&top) > 0.0, "{seed}");
    }
}
