//! What a few live runs of each policy show, and what they leave open.

use std::collections::BTreeSet;

use jetgov_core::measure::{Disturbance, Estimate, Measurement};
use jetgov_core::model::Model;
use jetgov_core::types::{Gain, Hertz, Platform};
use jetgov_daemon::words::stock_name;
use serde::{Deserialize, Serialize};

use crate::dataset::WorkUnit;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Contender {
    Tree,
    Refined,
    Fixed,
    Top,
    Stock,
}

impl Contender {
    pub fn name(self, platform: &Platform) -> &'static str {
        match self {
            Self::Tree | Self::Refined => "jetgov",
            Self::Fixed => "fixed clock",
            Self::Top => "top clock",
            Self::Stock => stock_name(platform),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Entry {
    pub policy: Contender,
    pub gpu_hz: Option<Hertz>,
    pub energy_j: Estimate,
    pub time_s: Estimate,
    /// There is one run for each round.
    pub runs: Vec<Measurement>,
}

impl Entry {
    pub fn new(policy: Contender) -> Self {
        let unknown = Estimate::default();
        Self { policy, gpu_hz: None, energy_j: unknown, time_s: unknown, runs: Vec::new() }
    }
}

/// A job that runs for a set time does less work at a low clock, and must not look cheap for that.
fn work_unit(runs: &[&Measurement]) -> WorkUnit {
    if runs.iter().any(|run| run.steps == 0) {
        WorkUnit::Run
    } else if runs.iter().all(|run| run.steps == run.frames) {
        WorkUnit::Frame
    } else if runs.iter().any(|run| run.steps != runs[0].steps) {
        WorkUnit::Step
    } else {
        WorkUnit::Run
    }
}

/// jetgov against one baseline, from the runs of the same round.
#[derive(Debug, Serialize)]
pub struct Difference {
    pub against: Contender,
    pub saving_pct: Estimate,
    pub slowdown_pct: Estimate,
    /// The saving can't be told from none.
    pub is_noise: bool,
}

impl Difference {
    pub fn gain(&self) -> Gain {
        Gain { saving_pct: self.saving_pct.mean, slowdown_pct: Some(self.slowdown_pct.mean) }
    }
}

#[derive(Debug, Serialize)]
pub struct LiveComparison {
    #[serde(flatten)]
    pub platform: Platform,
    /// jetgov's comes first.
    pub policies: Vec<Entry>,
    pub differences: Vec<Difference>,
    /// What the differences are for.
    pub per: WorkUnit,
    /// What disturbed any of the runs.
    pub marks: BTreeSet<Disturbance>,
    /// The tree that gave the first clock, unless that was left to the stock governor.
    #[serde(skip)]
    pub model: Option<Model>,
}

impl LiveComparison {
    pub fn new(platform: Platform, mut policies: Vec<Entry>, model: Option<Model>) -> Self {
        let energy = |run: &Measurement| run.whole_energy().map_or(f64::NAN, |energy| energy.0);
        for entry in &mut policies {
            entry.energy_j = Estimate::of(entry.runs.iter().map(energy));
            entry.time_s = Estimate::of(entry.runs.iter().map(|run| run.time_s));
        }
        let runs = Vec::from_iter(policies.iter().flat_map(|entry| &entry.runs));
        let per = work_unit(&runs);
        let work = |run: &Measurement| if per == WorkUnit::Run { 1.0 } else { run.steps as f64 };
        let energy = |run: &Measurement| energy(run) / work(run);
        let time_s = |run: &Measurement| run.time_s / work(run);
        let difference = |baseline: &Entry| {
            let pairs = || policies[0].runs.iter().zip(&baseline.runs);
            let saving_pct =
                Estimate::of(pairs().map(|(a, b)| 100.0 * (1.0 - energy(a) / energy(b))));
            Difference {
                against: baseline.policy,
                saving_pct,
                slowdown_pct: Estimate::of(
                    pairs().map(|(a, b)| 100.0 * (time_s(a) / time_s(b) - 1.0)),
                ),
                is_noise: saving_pct.may_be_zero(),
            }
        };
        let differences = policies[1..].iter().map(difference).collect();
        let marks = runs.iter().flat_map(|run| run.marks.iter().copied()).collect();
        Self { platform, policies, differences, per, marks, model }
    }
}
