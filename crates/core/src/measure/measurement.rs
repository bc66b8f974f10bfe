//! What a stretch of time cost, and what disturbed it.

use alloc::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::PhaseTime;
use crate::prelude::*;
use crate::units::Joules;

/// What can spoil a measurement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Disturbance {
    Pin,
    Heat,
    Overcurrent,
    Sensor,
    Shared,
    Busy,
    Budget,
}

impl Disturbance {
    /// Its mark in a dataset.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pin => "pin",
            Self::Heat => "heat",
            Self::Overcurrent => "overcurrent",
            Self::Sensor => "sensor",
            Self::Shared => "shared",
            Self::Budget => "budget",
            Self::Busy => "busy",
        }
    }
}

/// The totals of a stretch of time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub time_s: f64,
    /// Of the module's rails.
    pub energy_j: Option<Joules>,
    pub rail_j: BTreeMap<String, Joules>,
    pub steps: u64,
    pub tokens: Option<u64>,
    /// At its end.
    pub temp_c: Option<f64>,
    pub marks: BTreeSet<Disturbance>,
    /// Of a window, in the order in which they last ran.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub phases: Vec<PhaseTime>,
}

impl Measurement {
    pub fn joined(self, later: Self) -> Self {
        let rails = self.rail_j.into_iter().filter_map(|(label, energy)| {
            let total = energy + *later.rail_j.get(&label)?;
            Some((label, total))
        });
        Self {
            time_s: self.time_s + later.time_s,
            energy_j: self.energy_j.zip(later.energy_j).map(|(a, b)| a + b),
            rail_j: rails.collect(),
            steps: self.steps + later.steps,
            tokens: self.tokens.zip(later.tokens).map(|(a, b)| a.saturating_add(b)),
            temp_c: later.temp_c,
            marks: &self.marks | &later.marks,
            phases: PhaseTime::joined(self.phases, later.phases),
        }
    }
}
