//! What some work cost, beside what its baseline would have cost, and how sure that is.

use std::ops::AddAssign;

use crate::fit::Normal;
use crate::measure::Estimate;
use crate::types::{Cost, Joules, Watts};

#[derive(Clone, Copy, Debug, Default)]
pub struct Balance {
    pub spent: Cost,
    pub baseline: Cost,
    /// Standard deviations of the baseline: what more probes would lessen, and what they would not.
    pub fitted: Cost,
    pub(super) assumed: Cost,
}

fn hypot(a: Cost, b: Cost) -> Cost {
    let energy_j = Joules(libm::hypot(a.energy_j.0, b.energy_j.0));
    Cost { time_s: libm::hypot(a.time_s, b.time_s), energy_j }
}

impl Balance {
    /// Work that costs the same on both sides.
    pub(super) fn even(cost: Cost) -> Self {
        Self { spent: cost, baseline: cost, ..Self::default() }
    }

    /// The standard deviation of the baseline's time and energy.
    pub fn std_dev(&self) -> Cost {
        hypot(self.fitted, self.assumed)
    }

    pub(super) fn map(self, change: impl Fn(Cost) -> Cost) -> Self {
        let [spent, baseline, fitted, assumed] =
            [self.spent, self.baseline, self.fitted, self.assumed].map(change);
        Self { spent, baseline, fitted, assumed }
    }

    /// Adds the power `base` to each side, for as long as that side takes.
    pub(super) fn with_base(self, base: Watts) -> Self {
        self.map(|cost| cost.with_base(base))
    }

    /// By how many percent the work took longer than its baseline.
    pub fn slowdown_pct(&self) -> Estimate {
        excess_pct(self.spent.time_s, self.baseline.time_s, self.std_dev().time_s)
    }

    pub(super) fn excess_energy_pct(&self) -> Estimate {
        excess_pct(self.spent.energy_j.0, self.baseline.energy_j.0, self.std_dev().energy_j.0)
    }
}

fn excess_pct(spent: f64, baseline: f64, std_dev: f64) -> Estimate {
    Normal { mean: libm::log(spent / baseline), std_dev: std_dev / baseline }.percent()
}

/// The errors of different fits are independent. What is assumed of each errs alike, and adds up.
impl AddAssign for Balance {
    fn add_assign(&mut self, other: Self) {
        self.spent += other.spent;
        self.baseline += other.baseline;
        self.fitted = hypot(self.fitted, other.fitted);
        self.assumed += other.assumed;
    }
}
