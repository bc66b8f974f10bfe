//! What a run cost, beside what its baseline would have cost, and how sure that is.

use crate::types::{Cost, Joules, Watts};

#[derive(Clone, Copy, Debug, Default)]
pub struct Balance {
    pub spent: Cost,
    pub baseline: Cost,
    /// Standard deviations of the baseline: what more probes would lessen, and what they would not.
    pub fitted: Cost,
    pub(super) assumed: Cost,
}

/// Standard deviations, as shares of a time and of an energy.
#[derive(Clone, Copy, Debug)]
pub struct RelativeError {
    pub time: f64,
    pub energy: f64,
}

impl RelativeError {
    pub fn both(share: f64) -> Self {
        Self { time: share, energy: share }
    }
}

impl Balance {
    /// The standard deviation of the baseline's time and energy.
    pub fn std_dev(&self) -> Cost {
        Cost {
            time_s: libm::hypot(self.fitted.time_s, self.assumed.time_s),
            energy_j: Joules(libm::hypot(self.fitted.energy_j.0, self.assumed.energy_j.0)),
        }
    }

    pub fn add(&mut self, spent: Cost, baseline: Cost) {
        self.spent += spent;
        self.baseline += baseline;
    }

    /// Adds the power `base` to each side, for as long as that side takes.
    pub fn with_base(self, base: Watts) -> Self {
        let [spent, baseline, fitted, assumed] =
            [self.spent, self.baseline, self.fitted, self.assumed].map(|it| it.with_base(base));
        Self { spent, baseline, fitted, assumed }
    }

    /// Uncertainties these shares of the time and the energy of `cost`. Such errors are alike, and
    /// add up.
    pub fn assume(&mut self, cost: Cost, RelativeError { time, energy }: RelativeError) {
        self.assumed +=
            Cost { time_s: time * cost.time_s, energy_j: Joules(energy * cost.energy_j.0) };
    }
}
