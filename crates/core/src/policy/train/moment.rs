//! The reasons to probe a setting between two slices: it may be better, it is the baseline of a
//! figure, or it has not been checked for long.

use std::time::Duration;

use super::account::Account;
use super::tuning::TUNING;
use crate::fit::Arm;
use crate::search::{Axes, Outlook, Prober, Prospect};
use crate::types::Setting;

pub struct Moment<'a> {
    pub now: Duration,
    pub trained_s: f64,
    pub visit_s: f64,
    /// Of the slice that has just ended.
    pub last: Setting,
    pub account: Option<&'a Account>,
    pub prober: &'a Prober,
}

impl Moment<'_> {
    /// The rivals whose probe is expected to pay, each with what it is worth.
    pub fn worthy<'a>(&self, outlook: &'a Outlook) -> Vec<(f64, &'a Prospect)> {
        let Some(noise) = self.prober.visit_noise() else { return Vec::new() };
        let visits = TUNING.horizon_visits + self.trained_s / self.visit_s;
        let worths =
            outlook.rivals.iter().map(|rival| (outlook.worth(rival, noise, visits), rival));
        worths.filter(|(worth, _)| *worth > 0.0).collect()
    }

    pub fn allows(&self, rival: &Prospect, axes: &Axes) -> bool {
        rival.setting != self.last
            && self.account.is_none_or(|account| account.affords(rival, self.visit_s, axes))
    }

    pub fn is_timely(&self, rival: &Prospect, home: Setting) -> bool {
        let timeliness = self.prober.timeliness(Arm::Whole(rival.setting), Arm::Whole(home));
        timeliness >= TUNING.least_timeliness
    }

    /// The top clock for a bound, or the stock governor for the claim, if either is due.
    pub fn control<'a>(
        &self,
        outlook: &'a Outlook,
        axes: &Axes,
        claim_std_dev: f64,
    ) -> Option<&'a Prospect> {
        let home = outlook.home?.setting;
        let is_due = |rival: &Prospect, wait_s: f64| {
            let overdue = self.age_s(rival)
                / wait_s.max(self.least_wait_s().min(TUNING.least_control_wait_s));
            overdue >= TUNING.most_overdue || (overdue >= 1.0 && self.is_timely(rival, home))
        };
        let is_unsure = self.account.is_some_and(Account::is_unsure);
        let top = outlook.rival(axes.top).filter(|top| is_unsure && is_due(top, 0.0));
        top.or_else(|| {
            outlook.rival(Setting::STOCK).filter(|stock| self.allows(stock, axes)).filter(|stock| {
                let is_needed = claim_std_dev > TUNING.wanted_claim_std_dev;
                let share =
                    if is_needed { TUNING.urgent_control_share } else { TUNING.control_share };
                let least_s = if is_needed { 0.0 } else { self.least_wait_s() };
                let grown_s = TUNING.most_growth * (self.trained_s - self.age_s(stock));
                is_due(
                    stock,
                    (self.price_s(stock) / share)
                        .max(least_s)
                        .min(grown_s.max(TUNING.least_control_wait_s)),
                )
            })
        })
    }

    /// The stalest of the settings beside the best, for its price, if one is due.
    pub fn audit<'a>(
        &self,
        outlook: &'a Outlook,
        axes: &Axes,
        audited_at_s: f64,
    ) -> Option<&'a Prospect> {
        let waited_s = self.trained_s - audited_at_s;
        if waited_s < self.least_wait_s() {
            return None;
        }
        let is_near = |rival: &&Prospect| {
            let is_close = rival.measured_at_s.is_some() && rival.cost.mean < TUNING.close_cost;
            is_close || axes.are_neighbours(rival.setting, outlook.centre)
        };
        let urge = |rival: &Prospect| self.age_s(rival) / self.price_s(rival);
        let near = outlook.rivals.iter().filter(is_near).filter(|rival| self.allows(rival, axes));
        near.max_by(|a, b| urge(a).total_cmp(&urge(b))).filter(|rival| {
            waited_s
                >= (self.price_s(rival) / TUNING.audit_cost_share)
                    .min(TUNING.most_growth * audited_at_s)
        })
    }

    fn least_wait_s(&self) -> f64 {
        let wait_s = (self.trained_s * TUNING.audit_share)
            .clamp(TUNING.shortest_audit_gap_s, TUNING.longest_audit_gap_s);
        wait_s.max(TUNING.least_visits_between_audits * self.visit_s)
    }

    /// One that was never measured is older than any.
    fn age_s(&self, rival: &Prospect) -> f64 {
        rival.measured_at_s.map_or(1e9, |at_s| self.now.as_secs_f64() - at_s)
    }

    /// The excess cost of a visit, as seconds of the job at home.
    fn price_s(&self, rival: &Prospect) -> f64 {
        self.visit_s * (libm::exp(rival.cost.mean.max(0.0)) - 1.0 + TUNING.close_cost)
    }
}
