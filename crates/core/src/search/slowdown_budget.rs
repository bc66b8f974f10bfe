//! Keeps all of a class's work within its bound, probes included.
//!
//! Work at a clock that is faster than the bound earns slack, and a slower clock spends it.

use super::tuning::TUNING;
use super::{Axes, Bound, Candidate, Ranking};
use crate::account::Books;
use crate::types::Setting;

pub struct SlowdownBudget {
    pub bound: Bound,
    slack_s: f64,
    /// The standard deviation of what the bound's reference would have taken, as a share.
    std_dev: f64,
}

impl SlowdownBudget {
    pub fn new(bound: Bound, books: &Books) -> Self {
        if let Some(slack_s) = bound.slack_s {
            return Self { bound, slack_s, std_dev: 0.0 };
        }
        let balance = books.balance(bound.reference);
        let sure_s = balance.baseline.time_s - TUNING.slack_std_devs * balance.std_dev().time_s;
        let spent_s = balance.spent.time_s;
        let overdraft_s = TUNING.overdraft_s * (1.0 - spent_s / TUNING.overdraft_lasts_s).max(0.0);
        Self {
            bound,
            slack_s: bound.limit * sure_s - spent_s + overdraft_s,
            std_dev: balance.fitted.time_s / balance.baseline.time_s.max(1e-9),
        }
    }

    /// Whether `length_s` at `candidate` would leave the job within its bound, or no further out.
    pub fn affords(&self, candidate: &Candidate, length_s: f64, axes: &Axes) -> bool {
        let Bound { limit, accepts_stock, .. } = self.bound;
        let likely = libm::exp(candidate.time.plus(TUNING.probe_time_std_devs));
        let ratio = likely.min(axes.worst_time_ratio(candidate.setting));
        ratio <= limit
            || length_s * (1.0 - limit / ratio) <= self.slack_s
            || (accepts_stock && candidate.setting == Setting::STOCK)
    }

    pub fn is_unsure(&self) -> bool {
        self.std_dev > TUNING.most_std_dev_of_reference
    }

    /// Where the job runs while nothing is probed: the incumbent, a faster setting that repays a
    /// debt, or a slower and cheaper one that the slack allows.
    pub fn spend(&self, ranking: &Ranking, length_s: f64, axes: &Axes) -> Setting {
        let Some(incumbent) = ranking.incumbent else { return self.bound.reference };
        let measured =
            ranking.challengers.iter().filter(|challenger| challenger.measured_at_s.is_some());
        let best = |score: &dyn Fn(&Candidate) -> f64| {
            let scores = measured.clone().map(|challenger| (score(challenger), challenger));
            scores
                .filter(|(score, _)| *score > 0.0)
                .max_by(|a, b| a.0.total_cmp(&b.0))
                .map(|it| it.1)
        };
        if self.slack_s < 0.0 {
            // No energy is spent to be faster than the stock governor.
            if self.bound.reference == Setting::STOCK {
                return Setting::STOCK;
            }
            let earns =
                |it: &Candidate| libm::log(self.bound.limit) - it.time.plus(TUNING.slack_std_devs);
            // The debt is to be repaid within a few trials, at the least energy for each second
            // that is won.
            let is_enough = |it: &Candidate| earns(it) * TUNING.repayment_s >= -self.slack_s;
            if is_enough(&incumbent) {
                return incumbent.setting;
            }
            let thrift =
                |it: &Candidate| f64::from(is_enough(it)) * earns(it) / it.cost.mean.max(1e-3);
            return best(&thrift).map_or(self.bound.reference, |challenger| challenger.setting);
        }
        let partner = best(&|challenger| ranking.saving_beside_incumbent(challenger))
            .filter(|partner| self.affords(partner, length_s, axes));
        partner.unwrap_or(&incumbent).setting
    }
}
