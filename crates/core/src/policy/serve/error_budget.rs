//! How much slower each phase could run within one target.
//!
//! Recent requests give a first answer. A target at the 95th percentile also allows 5% of requests
//! to be late, and that allowance is kept as a balance, which holds the percentile where recent
//! requests mislead.

use std::collections::VecDeque;

use super::phase::{PerPhase, ServingPhase};
use super::traffic::RunningTotals;
use super::tuning::TUNING;

const MOST_REQUESTS: f64 = 4000.0;
/// So that a quiet week can't be saved up for a bad morning, nor an overload be paid off for ever.
const MOST_RESERVE: f64 = 200.0;
const MOST_DEBT: f64 = 100.0;

#[derive(Default)]
pub struct ErrorBudget {
    /// For each request, the share of the target that each phase would take at the top setting.
    shares: VecDeque<PerPhase<f32>>,
    /// Every request pays its tail in, and a late one takes one out.
    income: f64,
    credit: f64,
}

impl ErrorBudget {
    pub fn is_empty(&self) -> bool {
        self.shares.is_empty()
    }

    /// A request took `share` of the target between `from` and `to`. Queueing makes that grow as
    /// the slowdown to the power of `amplification`.
    pub fn add(
        &mut self,
        tail: f64,
        share: f64,
        amplification: f64,
        from: RunningTotals,
        to: RunningTotals,
    ) {
        let scale = libm::pow(share, amplification.recip()) / (to.at_s - from.at_s).max(1e-9);
        self.shares
            .push_back(PerPhase::from_fn(|it| (scale * (to.top_s[it] - from.top_s[it])) as f32));
        while self.shares.len() as f64 > (TUNING.tail_requests / tail).min(MOST_REQUESTS) {
            self.shares.pop_front();
        }
    }

    pub fn book(&mut self, tail: f64, requests: u64, late: u64) {
        let payment = tail * requests as f64;
        self.income += payment;
        self.credit = (self.credit + payment - late as f64).clamp(-MOST_DEBT, 2.0 * self.reserve());
    }

    fn reserve(&self) -> f64 {
        (TUNING.least_reserve + TUNING.reserve_share * self.income).min(MOST_RESERVE)
    }

    /// 1 with the reserve in hand, and at most 2.
    pub fn reserve_left(&self) -> f64 {
        self.credit / self.reserve()
    }

    /// The most that `phase` may take against the top setting, while the other takes `other`.
    pub fn limit(&self, tail: f64, phase: ServingPhase, other: f64) -> f64 {
        let limit = |shares: &PerPhase<f32>| {
            (1.0 - other * f64::from(shares[phase.other()])) / f64::from(shares[phase]).max(1e-9)
        };
        let mut limits = Vec::from_iter(self.shares.iter().map(limit));
        limits.sort_unstable_by(f64::total_cmp);
        let count = limits.len() as f64;
        let spared = (count * tail * self.reserve_left()) as usize;
        // No clock would have helped these.
        let hopeless = limits.partition_point(|limit| *limit < 1.0);
        let limit = limits.get(spared.max(hopeless)).copied().unwrap_or(1.0);
        // A few requests have yet to show their tail.
        1.0 + (limit - 1.0) * count / (count + 0.5 / tail.max(0.05))
    }
}
