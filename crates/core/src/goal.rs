//! What a choice of clock is to achieve.

use serde::{Deserialize, Serialize};

use crate::percent::Percent;
use crate::units::Joules;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Objective {
    /// Least energy
    #[default]
    Energy,
    /// Least energy times time
    Edp,
    /// Least time
    Speed,
}

impl Objective {
    /// The powers of energy and of time whose product is to be least.
    pub fn exponents(self) -> (f64, f64) {
        match self {
            Self::Energy => (1.0, 0.0),
            Self::Edp => (1.0, 1.0),
            Self::Speed => (0.0, 1.0),
        }
    }

    pub fn cost(self, energy_j: Joules, time_s: f64) -> f64 {
        match self {
            Self::Energy => energy_j.0,
            Self::Edp => energy_j.0 * time_s,
            Self::Speed => time_s,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Goal {
    pub objective: Objective,
    /// Against the top clock.
    pub max_slowdown: Option<Percent>,
}

impl Goal {
    pub fn overridden(self, objective: Option<Objective>, max_slowdown: Option<Percent>) -> Self {
        Self {
            objective: objective.unwrap_or(self.objective),
            max_slowdown: max_slowdown.or(self.max_slowdown),
        }
    }

    /// Least energy at any speed: the only goal that needs no times.
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    /// The most that time may be, as a multiple of the top clock's.
    pub fn time_limit(self) -> Option<f64> {
        self.max_slowdown.map(|bound| 1.0 + bound.pct() / 100.0)
    }
}
