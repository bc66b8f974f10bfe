//! The account of late requests. It holds the percentile however wrong the predictions are.

use super::tuning::TUNING;
use crate::policy::LatencyTarget;

/// Every request pays a little in, and a late one takes one out.
#[derive(Default)]
pub struct ErrorBudget {
    credit: f64,
    /// What was paid in over the horizon, as of the time beside it.
    income: (f64, f64),
}

impl ErrorBudget {
    pub fn add(&mut self, now_s: f64, target: LatencyTarget, is_late: bool) {
        let payment = TUNING.spent_tails * target.percentile.tail();
        let (income, at_s) = self.income;
        self.income = (income * libm::exp((at_s - now_s) / TUNING.horizon_s) + payment, now_s);
        self.credit =
            (self.credit + payment - f64::from(is_late)).clamp(-self.limit(), self.limit());
    }

    fn limit(&self) -> f64 {
        TUNING.least_limit_requests + self.income.0
    }

    /// From 0 to 1.
    pub fn ease(&self) -> f64 {
        (self.credit / self.limit()).max(0.0)
    }

    /// The percentile has been missed for longer than chance explains.
    pub fn is_spent(&self) -> bool {
        self.credit < -TUNING.spent_at_share * self.limit()
    }

    pub fn price(&self) -> f64 {
        TUNING.price_share * libm::exp(-TUNING.price_steepness * self.credit / self.limit())
    }
}

/// The late requests at the top clock, since the percentile last held there.
#[derive(Default)]
pub struct Shortfall {
    since_s: f64,
    requests: f64,
    excess: f64,
}

impl Shortfall {
    /// Says whether they are too many for a passing queue.
    pub fn add(&mut self, now_s: f64, target: LatencyTarget, is_late: bool) -> bool {
        if self.excess <= 0.0 {
            *self = Self { since_s: now_s, ..Self::default() };
        }
        self.requests += 1.0;
        self.excess += f64::from(is_late) - target.percentile.tail();
        let is_mostly_late = self.excess >= (self.requests / 2.0).max(4.0);
        is_late && (self.excess >= 30.0 || is_mostly_late && now_s - self.since_s >= 2.0)
    }
}
