//! The reasons to probe a setting between two trials: it may be better, it is the baseline of a
//! figure, or it has not been checked for long.

use super::slowdown_budget::SlowdownBudget;
use super::tuning::TUNING;
use super::{Axes, Candidate, Ranking};
use crate::fit::Observations;
use crate::types::{Arm, Setting, Tolerance};

pub struct ProbeScheduler<'a> {
    /// The time of all trials so far.
    pub worked_s: f64,
    /// The length of one visit, and the standard deviation of what it finds.
    pub visit_s: f64,
    pub visit_noise: Option<f64>,
    /// Probes have lost all that they may, so only a likely gain is tried.
    pub is_losing: bool,
    /// The setting of the trial that has just ended.
    pub last: Setting,
    pub slowdown_budget: Option<&'a SlowdownBudget>,
    /// What this work and all other work on the board can bear.
    pub tolerance: Tolerance,
    pub observations: &'a Observations,
}

impl ProbeScheduler<'_> {
    /// The challengers whose probe is expected to pay, each with what it is worth.
    pub fn promising<'a>(&self, ranking: &'a Ranking) -> Vec<(f64, &'a Candidate)> {
        let Some(noise) = self.visit_noise else { return Vec::new() };
        let visits = TUNING.horizon_visits + self.worked_s / self.visit_s;
        let gradients = ranking
            .challengers
            .iter()
            .map(|challenger| (ranking.knowledge_gradient(challenger, noise, visits), challenger));
        gradients.filter(|(knowledge_gradient, _)| *knowledge_gradient > 0.0).collect()
    }

    pub fn allows(&self, challenger: &Candidate, axes: &Axes) -> bool {
        challenger.setting != self.last
            && (!self.is_losing || challenger.cost.plus(-TUNING.likely_gain_std_devs) < 0.0)
            && self.tolerance.bears(challenger.setting)
            && self.slowdown_budget.is_none_or(|slowdown_budget| {
                slowdown_budget.affords(challenger, self.visit_s, axes)
            })
    }

    /// Whether a visit to `challenger` would teach nearly as much now as on usual passes. Batches
    /// that are sorted by length come in runs, and a setting may have seen enough of these.
    pub fn is_timely(&self, challenger: &Candidate, incumbent: Setting) -> bool {
        let [own, other] = [challenger.setting, incumbent].map(Arm::Whole);
        let Observations { usual, .. } = self.observations;
        let (Some(fit), Some(latest), Some(noise)) =
            (self.observations.fit(), self.observations.latest(), self.visit_noise)
        else {
            return true;
        };
        if usual.bins().len() == 1 || own == other || !fit.knows(own) {
            return true;
        }
        let taught = |passes| fit.variance_reduction(own, other, passes, usual, noise);
        taught(&latest.passes) >= TUNING.least_timeliness * taught(usual)
    }

    /// The reference of a bound, or the stock governor for the claim, if either is due.
    pub fn control<'a>(
        &self,
        ranking: &'a Ranking,
        axes: &Axes,
        saving_std_dev: f64,
    ) -> Option<&'a Candidate> {
        let incumbent = ranking.incumbent?.setting;
        let is_due = |challenger: &Candidate, wait_s: f64| {
            let overdue = self.age_s(challenger)
                / wait_s.max(self.least_wait_s().min(TUNING.least_control_wait_s));
            overdue >= TUNING.most_overdue
                || (overdue >= 1.0 && self.is_timely(challenger, incumbent))
        };
        let unsure = self.slowdown_budget.filter(|it| it.is_unsure());
        let reference = unsure.and_then(|it| ranking.challenger(it.bound.reference));
        reference.filter(|it| self.allows(it, axes) && is_due(it, 0.0)).or_else(|| {
            ranking.challenger(Setting::STOCK).filter(|stock| self.allows(stock, axes)).filter(
                |stock| {
                    let is_needed = saving_std_dev > TUNING.wanted_saving_std_dev;
                    let share =
                        if is_needed { TUNING.urgent_control_share } else { TUNING.control_share };
                    let least_s = if is_needed { 0.0 } else { self.least_wait_s() };
                    let grown_s = TUNING.most_growth * (self.worked_s - self.age_s(stock));
                    is_due(
                        stock,
                        (self.price_s(stock) / share)
                            .max(least_s)
                            .min(grown_s.max(TUNING.least_control_wait_s)),
                    )
                },
            )
        })
    }

    /// The stalest of the settings beside the best, for its price, if one is due.
    pub fn audit<'a>(
        &self,
        ranking: &'a Ranking,
        axes: &Axes,
        audited_at_s: f64,
    ) -> Option<&'a Candidate> {
        let waited_s = self.worked_s - audited_at_s;
        if waited_s < self.least_wait_s() {
            return None;
        }
        let is_near = |challenger: &&Candidate| {
            let is_close =
                challenger.measured_at_s.is_some() && challenger.cost.mean < TUNING.close_cost;
            is_close || axes.are_neighbours(challenger.setting, ranking.centre)
        };
        let urge = |challenger: &Candidate| self.age_s(challenger) / self.price_s(challenger);
        let near = ranking
            .challengers
            .iter()
            .filter(is_near)
            .filter(|challenger| self.allows(challenger, axes));
        near.max_by(|a, b| urge(a).total_cmp(&urge(b))).filter(|challenger| {
            waited_s
                >= (self.price_s(challenger) / TUNING.audit_cost_share)
                    .min(TUNING.most_growth * audited_at_s)
        })
    }

    fn least_wait_s(&self) -> f64 {
        let wait_s = (self.worked_s * TUNING.audit_share)
            .clamp(TUNING.shortest_audit_gap_s, TUNING.longest_audit_gap_s);
        wait_s.max(TUNING.least_visits_between_audits * self.visit_s)
    }

    /// The time since a challenger was measured. One that never was is older than any.
    fn age_s(&self, challenger: &Candidate) -> f64 {
        challenger.measured_at_s.map_or(1e9, |at_s| self.observations.now_s - at_s)
    }

    /// The excess cost of a visit, as seconds of the job at the incumbent.
    fn price_s(&self, challenger: &Candidate) -> f64 {
        self.visit_s * (libm::exp(challenger.cost.mean.max(0.0)) - 1.0 + TUNING.close_cost)
    }
}
