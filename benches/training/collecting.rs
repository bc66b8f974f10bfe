//! `collect`, against the truth of the passes that it saw.

use jetgov::experiment::collect;
use jetgov::report::table::table;
use jetgov_core::types::Setting;

use crate::cases::Cases;
use crate::common::{mean, percentile, share};
use crate::rigs::training::{KINDS, Truth};
use crate::rigs::{collection, sweep_method};

pub fn curves(cases: &Cases) -> String {
    let rows = KINDS.map(|batches| {
        let runs = cases.each(batches, 900.0, |_, job| {
            let mut sim = job.simulator();
            let collection =
                jetgov::experiment::Collection { seed: job.seed, ..collection(sweep_method()) };
            let curve = collect(&mut sim, &collection, &mut Vec::new()).unwrap().curve;
            let truth = Truth::of(&sim).training();
            let typical_pass_s =
                |setting: Setting| truth.at(setting).time_s / truth.passes() as f64;
            let slowest = Setting::gpu(curve.points.keys().next().copied());
            let (worst_pct, held) = truth.errors_of(&curve);
            Some((
                worst_pct,
                held,
                sim.now().as_secs_f64() - Truth::of(&sim).paused_s(),
                typical_pass_s(slowest) < 1.0,
            ))
        });
        let quick = || runs.iter().filter(|run| run.3);
        vec![
            batches.name.to_owned(),
            quick().count().to_string(),
            share(quick().map(|run| run.0 <= 2.0)),
            format!("{:.2}%", percentile(quick().map(|run| run.0), 95.0)),
            format!("{:.0} s", percentile(quick().map(|run| run.2), 95.0)),
            format!("{:.1}%", 100.0 * mean(runs.iter().map(|run| run.1))),
            share(runs.iter().map(|run| run.0 <= 2.0)),
            format!("{:.0} s", percentile(runs.iter().map(|run| run.2), 95.0)),
        ]
    });
    let headings = [
        "job",
        "runs",
        "all within 2%",
        "worst, p95",
        "time, p95",
        "margins held",
        "any pass: within 2%",
        "time, p95",
    ];
    table(&headings, rows.to_vec())
}
