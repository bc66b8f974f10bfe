//! `run --deadline`, beside a plain pacer.

use std::time::Duration;

use anyhow::Result;
use jetgov::job::{Action, Experiment, JobRunner};
use jetgov::report::table::table;
use jetgov_core::governor::{LeaseSpec, Options};
use jetgov_core::outcome::Notice;
use jetgov_core::types::{Hertz, JobEvent, Setting};

use crate::cases::Cases;
use crate::common::{mean, percentile, share};
use crate::rigs::training::{KINDS, Training, Truth};

/// As multiples of the job's time at the top clock. The draw is uniform in the logarithm of the excess.
const SLACK: (f64, f64) = (1.02, 2.0);

/// Every few seconds, one clock up if the job is behind an even pace and one down if it is ahead.
struct Pacer {
    clocks: Vec<Hertz>,
    index: usize,
    deadline: Duration,
    total_steps: f64,
    steps: f64,
    /// The time and the lead at the last look.
    last: (Duration, f64),
}

impl Experiment for Pacer {
    fn spec(&self) -> LeaseSpec {
        LeaseSpec::Hold(Setting::gpu(Some(self.clocks[self.index])))
    }

    fn on_notice(&mut self, _: Notice) -> Result<Action> {
        Ok(Action::CarryOn)
    }

    fn on_job(&mut self, since_start: Duration, event: Option<&JobEvent>) -> Result<Action> {
        if !matches!(event, Some(JobEvent::Step { .. })) {
            return Ok(Action::CarryOn);
        }
        self.steps += 1.0;
        if since_start < self.last.0 + Duration::from_secs(5) {
            return Ok(Action::CarryOn);
        }
        // It keeps 2% in hand, and moves only while its lead moves the wrong way.
        let lead =
            self.steps / self.total_steps - since_start.div_duration_f64(self.deadline) - 0.02;
        let (_, last_lead) = std::mem::replace(&mut self.last, (since_start, lead));
        if lead < 0.0 && (lead <= last_lead || lead < -0.005) {
            self.index = (self.index + 1).min(self.clocks.len() - 1);
        } else if lead > 0.0 && lead >= last_lead {
            self.index = self.index.saturating_sub(1);
        }
        Ok(Action::Respecify)
    }
}

fn paced(job: &Training, deadline: Duration) -> Truth {
    let mut sim = job.simulator();
    let clocks = sim.capabilities().unwrap().clocks();
    let total_steps = sim.job.description.length.total_steps.unwrap() as f64;
    let (index, last) = (clocks.len() - 1, Default::default());
    sim.run(&mut Pacer { clocks, index, deadline, total_steps, steps: 0.0, last }).unwrap();
    Truth::of(&sim)
}

pub fn deadlines(cases: &Cases) -> String {
    let mut rows = Vec::new();
    for (batches, length_s) in KINDS.into_iter().flat_map(|kind| [(kind, 600.0), (kind, 1800.0)]) {
        for is_rival in [false, true].into_iter().filter(|it| !it || cases.has_rivals) {
            let runs = cases.each(batches, length_s, |case, job| {
                let draw = fastrand::Rng::with_seed(job.seed).f64();
                let excess = (SLACK.0 - 1.0) * ((SLACK.1 - 1.0) / (SLACK.0 - 1.0)).powf(draw);
                let deadline = job.deadline(1.0 + excess);
                let truth = match is_rival {
                    true => paced(&job, deadline),
                    false => job.run(Options { deadline: Some(deadline), ..case.options() }).1,
                };
                let (limit_s, top, spent) = (deadline.as_secs_f64(), truth.top(), truth.spent());
                let bound_pct = 100.0 * (limit_s / top.time_s - 1.0);
                let short = |least_j| 100.0 * ((spent.energy_j - least_j) / top.energy_j);
                let single = || short(truth.best(bound_pct).1.energy_j);
                (bound_pct >= 0.0).then(|| {
                    (spent.time_s <= limit_s, single(), short(truth.least_within(limit_s)))
                })
            });
            let mixed = || runs.iter().map(|run| run.2);
            let points =
                [mean(runs.iter().map(|run| run.1)), mean(mixed()), percentile(mixed(), 95.0)];
            let mut row = vec![
                format!("{}, {:.0} min", batches.name, length_s / 60.0),
                if is_rival { "pacer" } else { "jetgov" }.to_owned(),
                share(runs.iter().map(|run| run.0)),
            ];
            row.extend(points.map(|points| format!("{points:.2}")));
            row.push(share(mixed().map(|points| points <= 2.0)));
            rows.push(row);
        }
    }
    let headings =
        ["job", "policy", "met", "short of best clock", "of best mix", "p95", "within 2"];
    table(&headings, rows)
}
