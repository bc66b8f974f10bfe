//! Where earlier jobs settled.

use serde::{Deserialize, Serialize};

use crate::capabilities::Platform;
use crate::goal::Goal;
use crate::job::Job;
use crate::measure::Measurement;
use crate::policy::CostPerWork;
use crate::prelude::*;
use crate::setting::{Knob, Setting};
use crate::units::Hertz;
use crate::workload::Features;

/// The oldest is forgotten first.
const MOST_JOBS: usize = 200;

/// Everything that a search's result depends on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    #[serde(flatten)]
    pub platform: Platform,
    pub floor_hz: Hertz,
    pub cap_hz: Hertz,
    #[serde(flatten)]
    pub goal: Goal,
    pub knobs: Vec<Knob>,
    pub features: Features,
    pub model: Option<String>,
    /// Tells jobs apart where the features don't give the model's size.
    pub command: Option<String>,
}

impl Case {
    pub fn is_same(&self, other: &Self) -> bool {
        self.features.resembles(other.features)
            && *self == Self { features: self.features, ..other.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settled {
    pub case: Case,
    pub setting: Setting,
    /// What the job cost there, by which a changed job is noticed.
    pub unit: CostPerWork,
}

/// The outcome of one undisturbed search.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SearchResult {
    pub settled: Settled,
    pub job: Job,
    pub windows: Vec<(Setting, Measurement)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ResultCache(Vec<Settled>);

impl ResultCache {
    pub fn recall(&self, case: &Case) -> Option<&Settled> {
        self.0.iter().rfind(|settled| settled.case.is_same(case))
    }

    pub fn keep(&mut self, settled: Settled) {
        self.0.retain(|old| !old.case.is_same(&settled.case));
        self.0.drain(..self.0.len().saturating_sub(MOST_JOBS - 1));
        self.0.push(settled);
    }
}
