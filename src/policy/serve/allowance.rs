//! The account of late requests. It holds the percentile however wrong the predictions are.

use super::Target;

/// The share of the percentile's tail that may be spent. The rest is for surprises.
const SPENT: f64 = 0.85;
/// In late requests. A quiet night can't be saved up for a bad morning.
const MOST_CREDIT: f64 = 60.0;
const MOST_DEBT: f64 = 100.0;
/// With an empty account, using the whole tail must save this share of the power...
const PRICE: f64 = 0.1;
/// ...and each time the account grows by this much, e times less.
const PRICE_SCALE: f64 = 20.0;

/// Every request pays a little in, and a late one takes one out.
#[derive(Default)]
pub struct Allowance(f64);

impl Allowance {
    pub fn add(&mut self, target: Target, is_late: bool) {
        let change = SPENT * target.percentile.tail() - f64::from(is_late);
        self.0 = (self.0 + change).clamp(-MOST_DEBT, MOST_CREDIT);
    }

    /// From 0 to 1.
    pub fn ease(&self) -> f64 {
        self.0.max(0.0) / MOST_CREDIT
    }

    pub fn price(&self) -> f64 {
        PRICE * (-self.0 / PRICE_SCALE).exp()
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
    pub fn add(&mut self, now_s: f64, target: Target, is_late: bool) -> bool {
        if self.excess <= 0.0 {
            *self = Self { since_s: now_s, ..Self::default() };
        }
        self.requests += 1.0;
        self.excess += f64::from(is_late) - target.percentile.tail();
        let is_mostly_late = self.excess >= (self.requests / 2.0).max(4.0);
        is_late && (self.excess >= 30.0 || is_mostly_late && now_s - self.since_s >= 2.0)
    }
}
