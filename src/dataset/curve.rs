//! Energy against clock for one workload.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Platform;
use crate::units::{Hertz, Joules, Setting};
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

/// How one point stands to a baseline.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gain {
    /// Negative where the point takes more energy.
    pub saving_pct: f64,
    pub slowdown_pct: Option<f64>,
}

impl std::fmt::Display for Gain {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let sized = |pct: f64, above, below| {
            format!("{:.1}% {}", pct.abs(), if pct < 0.0 { below } else { above })
        };
        let time = self.slowdown_pct.map(|pct| sized(pct, "slower", "faster"));
        let energy = sized(self.saving_pct, "less energy", "more energy");
        write!(f, "{energy}, {}", time.as_deref().unwrap_or("no times in the data"))
    }
}

impl Point {
    pub fn against(&self, baseline: &Self) -> Gain {
        let times = self.time_s.zip(baseline.time_s);
        Gain {
            saving_pct: 100.0 * (1.0 - self.energy_j / baseline.energy_j),
            slowdown_pct: times.map(|(ours, theirs)| 100.0 * (ours / theirs - 1.0)),
        }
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
    /// The settings that pin the CPU's or the memory's clock as well as the GPU's.
    pub grid: BTreeMap<Setting, Point>,
}

impl Curve {
    /// The clock with the least energy, and of equals the faster.
    pub fn best(&self) -> (Hertz, Point) {
        let least =
            self.points.iter().rev().min_by(|a, b| a.1.energy_j.0.total_cmp(&b.1.energy_j.0));
        least.map(|(clock, point)| (*clock, *point)).expect("a curve has a point")
    }

    pub fn is_timed(&self) -> bool {
        self.points.values().chain(self.grid.values()).all(|point| point.time_s.is_some())
    }

    /// The highest clock that was measured.
    pub fn top(&self) -> (Hertz, Point) {
        let highest = self.points.last_key_value();
        highest.map(|(clock, point)| (*clock, *point)).expect("a curve has a point")
    }
}
