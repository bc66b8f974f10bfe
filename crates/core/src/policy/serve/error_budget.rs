//! How much slower each phase could run within one target.
//!
//! Recent requests give a first answer. A target at the 95th percentile also allows 5% of requests
//! to be late, and that allowance is kept as a balance, which holds the percentile where recent
//! requests mislead.

use std::collections::VecDeque;

use super::tuning::TUNING;
use crate::measure::{PerPhase, RunningTotals, ServingPhase};

const MOST_REQUESTS: f64 = 4000.0;
/// So that a quiet week can't be saved up for a bad morning, nor an overload be paid off for ever.
const MOST_RESERVE: f64 = 200.0;
const MOST_DEBT: f64 = 100.0;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// About as many requests have been late as the percentile allows, or more.
    Behind,
    Holding,
    /// None has been late, or a good part of the reserve is in hand and the stock governor has kept
    /// to the percentile.
    Ahead,
}

/// For one request, the share of the target that each phase would take at the top setting.
struct Shares {
    at_top: PerPhase<f32>,
    /// It ran under the stock governor, whose speed varies from one request to the next and is known
    /// only later. So its share is kept as it was.
    is_rough: bool,
}

#[derive(Default)]
pub struct ErrorBudget {
    shares: VecDeque<Shares>,
    /// Every request pays its tail in, and a late one takes one out.
    income: f64,
    credit: f64,
    has_missed: bool,
    /// The same balance, of the requests that were left to the stock governor.
    stock_credit: f64,
}

impl ErrorBudget {
    pub fn standing(&self) -> Standing {
        match self.reserve_left() {
            _ if !self.has_missed => Standing::Ahead,
            left if left < TUNING.reserve_for_probes => Standing::Behind,
            left if left < TUNING.reserve_for_stock => Standing::Holding,
            // The stock governor would spend the reserve that a cheaper clock could use.
            _ if self.stock_credit < -TUNING.least_reserve => Standing::Holding,
            _ => Standing::Ahead,
        }
    }

    /// A request took `share` of the target between `from` and `to`. Queueing makes that grow as
    /// the slowdown to the power of `amplification`.
    pub fn add(
        &mut self,
        tail: f64,
        share: f64,
        amplification: f64,
        [from, to]: [RunningTotals; 2],
        is_rough: bool,
    ) {
        let share = libm::pow(share, amplification.recip());
        let part = |phase| match phase {
            _ if !is_rough => {
                (to.top_s[phase] - from.top_s[phase]) / (to.at_s - from.at_s).max(1e-9)
            }
            ServingPhase::Prefill => 1.0,
            ServingPhase::Decode => 0.0,
        };
        let at_top = PerPhase::from_fn(|phase| (share * part(phase)) as f32);
        self.shares.push_back(Shares { at_top, is_rough });
        while self.shares.len() as f64 > (TUNING.tail_requests / tail).min(MOST_REQUESTS) {
            self.shares.pop_front();
        }
    }

    pub fn book(&mut self, tail: f64, requests: u64, late: u64, was_stock: bool) {
        let payment = tail * requests as f64;
        self.stock_credit = if was_stock && self.standing() == Standing::Ahead {
            (self.stock_credit + payment - late as f64).min(self.reserve())
        } else if self.stock_credit < 0.0 {
            self.stock_credit + TUNING.forgiven_share * payment
        } else {
            self.stock_credit
        };
        self.income += payment;
        self.has_missed |= late > 0;
        self.credit = (self.credit + payment - late as f64).clamp(-MOST_DEBT, 2.0 * self.reserve());
    }

    pub fn has_stock_failed(&self) -> bool {
        self.stock_credit < 0.0
    }

    fn reserve(&self) -> f64 {
        (TUNING.least_reserve + TUNING.reserve_share * self.income).min(MOST_RESERVE)
    }

    /// 1 with the reserve in hand, and at most 2.
    pub fn reserve_left(&self) -> f64 {
        self.credit / self.reserve()
    }

    /// The most that `phase` may take against the top setting, while the other takes `other`. With
    /// no `phase`, it is the most for both alike. The stock governor takes `stock`.
    pub fn limit(&self, tail: f64, phase: Option<ServingPhase>, other: f64, stock: f64) -> f64 {
        let limit = |Shares { at_top: shares, is_rough }: &Shares| {
            let (own, others) = match phase {
                Some(phase) => (shares[phase], shares[phase.other()]),
                None => (shares.prefill + shares.decode, 0.0),
            };
            let whole = if *is_rough { stock } else { 1.0 };
            (whole - other * f64::from(others)) / f64::from(own).max(1e-9)
        };
        let exact = self.shares.iter().filter(|shares| !shares.is_rough).count();
        let usable = self.shares.iter().filter(|it| !it.is_rough || (exact as f64) < tail.recip());
        let mut limits = Vec::from_iter(usable.map(limit));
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
