//! Energy against clock for one workload.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Platform;
use crate::units::{Hertz, Joules};
use crate::workload::{Features, Labels};

/// The amount of work that a curve's figures are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    Token,
    Step,
    Run,
}

impl Basis {
    pub fn name(self) -> &'static str {
        match self {
            Self::Token => "token",
            Self::Step => "step",
            Self::Run => "run",
        }
    }
}

/// The mean over the repeats of one setting, per unit of the curve's [`Basis`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Point {
    pub energy_j: Joules,
    pub time_s: Option<f64>,
    pub repeats: usize,
}

impl Point {
    /// Negative where this takes more energy than `baseline`.
    pub fn saving_pct(&self, baseline: &Self) -> f64 {
        100.0 * (1.0 - self.energy_j / baseline.energy_j)
    }

    pub fn slowdown_pct(&self, baseline: &Self) -> Option<f64> {
        Some(100.0 * (self.time_s? / baseline.time_s? - 1.0))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Curve {
    pub workload: String,
    pub labels: Labels,
    pub features: Features,
    pub platform: Platform,
    pub basis: Basis,
    /// Never empty.
    pub points: BTreeMap<Hertz, Point>,
    /// The stock governor, where it was measured.
    pub stock: Option<Point>,
}

impl Curve {
    /// The clock with the least energy, and of equals the faster.
    pub fn best(&self) -> (Hertz, Point) {
        let least =
            self.points.iter().rev().min_by(|a, b| a.1.energy_j.0.total_cmp(&b.1.energy_j.0));
        least.map(|(clock, point)| (*clock, *point)).expect("a curve has a point")
    }

    /// The highest clock that was measured.
    pub fn top(&self) -> (Hertz, Point) {
        let highest = self.points.last_key_value();
        highest.map(|(clock, point)| (*clock, *point)).expect("a curve has a point")
    }
}
