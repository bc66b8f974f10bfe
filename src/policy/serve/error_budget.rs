//! The account of late requests. It holds the percentile however wrong the predictions are.

use super::LatencyTarget;

/// The share of the percentile's tail that may be spent. The rest is for surprises.
const SHARE: f64 = 0.75;
/// The account, and its debt, is limited to what this long pays in, so that a quiet night can't be
/// saved up for a bad morning...
const HORIZON_S: f64 = 600.0;
/// ...but it always has room for a long queue's worth of late requests.
const LEAST_LIMIT: f64 = 100.0;
/// With an empty account, using the whole tail must save this share of the power.
const PRICE: f64 = 0.25;
/// A full account makes the price e to the power of this times lower.
const STEEPNESS: f64 = 3.0;
/// As a share of the limit.
const SPENT_AT: f64 = 0.9;

/// Every request pays a little in, and a late one takes one out.
#[derive(Default)]
pub struct ErrorBudget {
    credit: f64,
    /// What was paid in over the horizon, as of the time beside it.
    income: (f64, f64),
}

impl ErrorBudget {
    pub fn add(&mut self, now_s: f64, target: LatencyTarget, is_late: bool) {
        let payment = SHARE * target.percentile.tail();
        let (income, at_s) = self.income;
        self.income = (income * ((at_s - now_s) / HORIZON_S).exp() + payment, now_s);
        self.credit =
            (self.credit + payment - f64::from(is_late)).clamp(-self.limit(), self.limit());
    }

    fn limit(&self) -> f64 {
        LEAST_LIMIT + self.income.0
    }

    /// From 0 to 1.
    pub fn ease(&self) -> f64 {
        (self.credit / self.limit()).max(0.0)
    }

    /// The percentile has been missed for longer than chance explains.
    pub fn is_spent(&self) -> bool {
        self.credit < -SPENT_AT * self.limit()
    }

    pub fn price(&self) -> f64 {
        PRICE * (-STEEPNESS * self.credit / self.limit()).exp()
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
