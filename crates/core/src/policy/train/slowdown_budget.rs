//! Keeps a whole job within its slowdown bound, probes included.
//!
//! Work at a clock that is faster than the bound earns slack, and a slower clock spends it.

use super::deadline::Allowance;
use super::tuning::TUNING;
use crate::account::Balance;
use crate::search::{Axes, Candidate, Ranking};
use crate::types::Setting;

pub struct SlowdownBudget {
    /// The most that time may be, as a multiple of the top clock's.
    limit: f64,
    slack_s: f64,
    /// The standard deviation of what the top clock would have taken, as a share.
    std_dev: f64,
}

impl SlowdownBudget {
    /// `balance` is against the top clock.
    pub fn new(balance: Balance, limit: f64) -> Self {
        let sure_s = balance.baseline.time_s - TUNING.slack_std_devs * balance.std_dev().time_s;
        let spent_s = balance.spent.time_s;
        let overdraft_s = TUNING.overdraft_s * (1.0 - spent_s / TUNING.overdraft_lasts_s).max(0.0);
        Self {
            limit,
            slack_s: limit * sure_s - spent_s + overdraft_s,
            std_dev: balance.fitted.time_s / balance.baseline.time_s.max(1e-9),
        }
    }

    /// What has been spent is in the allowance already.
    pub fn of_rest(allowance: Allowance) -> Self {
        let slack_s = TUNING.probe_share_of_slack * allowance.slack_s;
        Self { limit: allowance.limit, slack_s, std_dev: 0.0 }
    }

    /// Whether `length_s` at `candidate` would leave the job within its bound, or no further out.
    pub fn affords(&self, candidate: &Candidate, length_s: f64, axes: &Axes) -> bool {
        let likely = libm::exp(candidate.time.plus(TUNING.probe_time_std_devs));
        let ratio = likely.min(axes.worst_time_ratio(candidate.setting));
        ratio <= self.limit || length_s * (1.0 - self.limit / ratio) <= self.slack_s
    }

    pub fn is_unsure(&self) -> bool {
        self.std_dev > TUNING.most_std_dev_of_top
    }

    /// Where the job runs while nothing is probed: the incumbent, a faster setting that repays a
    /// debt, or a slower and cheaper one that the slack allows.
    pub fn spend(&self, ranking: &Ranking, length_s: f64, axes: &Axes) -> Setting {
        let Some(incumbent) = ranking.incumbent else { return axes.top };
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
            let earns =
                |it: &Candidate| libm::log(self.limit) - it.time.plus(TUNING.slack_std_devs);
            // The debt is to be repaid within a few trials, at the least energy for each second
            // that is won.
            let is_enough = |it: &Candidate| earns(it) * TUNING.repayment_s >= -self.slack_s;
            if is_enough(&incumbent) {
                return incumbent.setting;
            }
            let thrift =
                |it: &Candidate| f64::from(is_enough(it)) * earns(it) / it.cost.mean.max(1e-3);
            return best(&thrift).map_or(axes.top, |challenger| challenger.setting);
        }
        let partner = best(&|challenger| ranking.saving_beside_incumbent(challenger))
            .filter(|partner| self.affords(partner, length_s, axes));
        partner.unwrap_or(&incumbent).setting
    }
}
