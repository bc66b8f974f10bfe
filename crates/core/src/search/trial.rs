//! What one visit to an arm measured.

use std::collections::BTreeMap;

use crate::fit::Arm;
use crate::measure::{Disturbance, Measurement, ShapeHistogram, without_lag};
use crate::types::{Joules, Watts};

#[derive(Clone, Debug)]
pub struct Trial {
    pub arm: Arm,
    pub passes: ShapeHistogram,
    /// The totals as the sensor read them, with its lag.
    pub read: Measurement,
    /// How far each rail's readings rose in that time.
    pub(super) rise_w: BTreeMap<String, Watts>,
}

impl Trial {
    /// A thermal cap above the pin leaves a measurement as true as any, and over-current is part
    /// of what its clock costs.
    pub fn is_spoiled(&self) -> bool {
        let is_harmless = |mark| matches!(mark, Disturbance::Heat | Disturbance::Overcurrent);
        !self.read.marks.iter().copied().all(is_harmless)
    }

    /// Whether the board would not run this clock, and so would not run a higher one.
    pub fn refusal(&self) -> Option<Disturbance> {
        let has = |mark| self.read.marks.contains(&mark);
        let by_heat =
            (has(Disturbance::Heat) && has(Disturbance::Pin)).then_some(Disturbance::Heat);
        [Disturbance::Budget, Disturbance::Overcurrent]
            .into_iter()
            .find(|mark| has(*mark))
            .or(by_heat)
    }

    pub(super) fn module_rise_w(&self, rails: &[String]) -> f64 {
        rails.iter().filter_map(|label| self.rise_w.get(label)).map(|rise| rise.0).sum()
    }

    /// What was really drawn, if the sensor of `rails` lags by `lag_s`.
    pub fn measurement(&self, lag_s: f64, rails: &[String]) -> Measurement {
        let undone = |read: Joules, rise_w: f64| Joules(without_lag(read.0, rise_w, lag_s));
        let mut measurement = self.read.clone();
        measurement.energy_j =
            self.read.energy_j.map(|read| undone(read, self.module_rise_w(rails)));
        for (label, energy) in &mut measurement.rail_j {
            *energy = undone(*energy, self.rise_w.get(label).map_or(0.0, |rise| rise.0));
        }
        measurement
    }

    pub(super) fn joined(mut self, later: Self) -> Self {
        self.passes.merge(&later.passes);
        for (label, rise) in later.rise_w {
            *self.rise_w.entry(label).or_default() += rise;
        }
        Self { read: self.read.joined(later.read), ..self }
    }
}
