//! What a choice of clock is to achieve.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{BadValue, Joules, Percent, Watts};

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

/// An objective minimises the product of energy and time, each raised to its power.
#[derive(Clone, Copy, Debug)]
pub struct Exponents {
    pub energy: f64,
    pub time: f64,
}

impl Objective {
    pub fn exponents(self) -> Exponents {
        match self {
            Self::Energy => Exponents { energy: 1.0, time: 0.0 },
            Self::Edp => Exponents { energy: 1.0, time: 1.0 },
            Self::Speed => Exponents { energy: 0.0, time: 1.0 },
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
    /// How much slower than at the top clock the job may be.
    pub max_slowdown: Option<Percent>,
    /// What the sensors miss. It counts as the job's for as long as that runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base_power_w: Option<Watts>,
}

impl Goal {
    pub fn overridden(self, objective: Option<Objective>, max_slowdown: Option<Percent>) -> Self {
        Self {
            objective: objective.unwrap_or(self.objective),
            max_slowdown: max_slowdown.or(self.max_slowdown),
            ..self
        }
    }

    /// Sets the base power. A base of 0 W takes the goal's own away.
    pub fn with_base(self, base: Option<BasePower>) -> Self {
        let base_power_w = base.map(|base| base.0).or(self.base_power_w);
        Self { base_power_w: base_power_w.filter(|power| power.0 > 0.0), ..self }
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

/// A power as a flag gives it, which may be none.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BasePower(pub Watts);

impl FromStr for BasePower {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let is_zero = text.trim().trim_end_matches(['W', 'w']).trim().parse() == Ok(0.0);
        if is_zero { Ok(Self(Watts(0.0))) } else { text.parse().map(Self) }
    }
}
