//! What a stretch of time cost, and what disturbed it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::PhaseTime;
use crate::types::{Cost, Joules, LimitKind, Watts};

/// What can spoil a measurement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Disturbance {
    Pin,
    Heat,
    Overcurrent,
    Sensor,
    Shared,
    Busy,
    Budget,
    MaxTemp,
    MaxClock,
}

impl From<LimitKind> for Disturbance {
    fn from(kind: LimitKind) -> Self {
        match kind {
            LimitKind::PowerBudget => Self::Budget,
            LimitKind::MaxTemp => Self::MaxTemp,
            LimitKind::MaxClock => Self::MaxClock,
        }
    }
}

impl Disturbance {
    /// Whether it says that one of the owner's limits lowered the clock.
    pub fn is_limit(self) -> bool {
        matches!(self, Self::Budget | Self::MaxTemp | Self::MaxClock)
    }

    /// The name that marks a row of a dataset.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pin => "pin",
            Self::Heat => "heat",
            Self::Overcurrent => "overcurrent",
            Self::Sensor => "sensor",
            Self::Shared => "shared",
            Self::Budget => "budget",
            Self::MaxTemp => "max_temp",
            Self::MaxClock => "max_clock",
            Self::Busy => "busy",
        }
    }
}

/// The totals of a stretch of time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub time_s: f64,
    /// The energy of the module's rails.
    pub energy_j: Option<Joules>,
    pub rail_j: BTreeMap<String, Joules>,
    /// The job's base power, which `energy_j` leaves out. Only a whole run has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base_power_w: Option<Watts>,
    /// A whole run's share of the board's energy, if other jobs had the rest. The energies are that
    /// share already.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share: Option<f64>,
    /// A job that takes no training step has its frames here too.
    pub steps: u64,
    #[serde(default)]
    pub frames: u64,
    /// A step of a job that reports no passes counts as one.
    pub passes: u64,
    pub tokens: Option<u64>,
    /// For a sweep's window, how many of the job's average tokens, or else passes, take as much
    /// energy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work: Option<f64>,
    /// How many of them take as much time, where that differs. A short batch that waits for the CPU
    /// draws less power.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_work: Option<f64>,
    pub overcurrent_events: u64,
    /// These two are as of its end. Without an energy counter, energy is the integral of power.
    pub temp_c: Option<f64>,
    pub uses_counter: bool,
    pub marks: BTreeSet<Disturbance>,
    /// A window's phases, in the order in which they last ran.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub phases: Vec<PhaseTime>,
}

impl Measurement {
    pub fn cost(&self) -> Cost {
        Cost { time_s: self.time_s, energy_j: self.energy_j.unwrap_or_default() }
    }

    /// The energy with the base power added.
    pub fn whole_energy(&self) -> Option<Joules> {
        let base_w = self.base_power_w.unwrap_or_default().0 * self.share.unwrap_or(1.0);
        Some(self.energy_j? + Joules(base_w * self.time_s))
    }

    /// Multiplies the module's energy and each rail's.
    pub fn scale_energy(&mut self, factor: f64) {
        for energy in self.energy_j.iter_mut().chain(self.rail_j.values_mut()) {
            energy.0 *= factor;
        }
    }

    pub fn joined(self, later: Self) -> Self {
        let rails = self.rail_j.into_iter().filter_map(|(label, energy)| {
            let total = energy + *later.rail_j.get(&label)?;
            Some((label, total))
        });
        Self {
            time_s: self.time_s + later.time_s,
            energy_j: self.energy_j.zip(later.energy_j).map(|(a, b)| a + b),
            rail_j: rails.collect(),
            base_power_w: None,
            share: None,
            steps: self.steps + later.steps,
            frames: self.frames + later.frames,
            passes: self.passes + later.passes,
            work: None,
            time_work: None,
            overcurrent_events: self.overcurrent_events.saturating_add(later.overcurrent_events),
            tokens: self.tokens.zip(later.tokens).map(|(a, b)| a.saturating_add(b)),
            temp_c: later.temp_c,
            uses_counter: later.uses_counter,
            marks: &self.marks | &later.marks,
            phases: PhaseTime::joined(self.phases, later.phases),
        }
    }
}
