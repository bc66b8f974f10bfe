//! The limits on power that the leases and the defaults come to, and the over-current alarms.

use super::lease::Lease;
use super::tuning::TUNING;
use super::{Governor, Shared};
use crate::limit::Alarms;
use crate::measure::{Disturbance, Sample};
use crate::outcome::{BudgetState, Notice};
use crate::types::{LeaseId, Setting, Watts};

impl Governor {
    /// The tightest of all that apply just now.
    pub fn power_budget(&self) -> Option<Watts> {
        let without_job = self.defaults.options.power_budget_w.filter(|_| self.is_budget_always);
        Watts::least(
            self.leases
                .values()
                .map(|lease| lease.terms.power_budget_w)
                .chain([without_job, self.absent_budget]),
        )
    }

    /// The process of each job, with the budget that it runs under.
    pub fn job_budgets(&self) -> impl Iterator<Item = (u32, Option<Watts>)> {
        let entry =
            |lease: &Lease| Some((lease.process.as_ref()?.pid?, lease.terms.power_budget_w));
        self.leases.values().filter_map(entry)
    }

    /// The state of the budget that applies, or else of the one that a job would bring.
    pub fn budget_state(&self) -> Option<BudgetState> {
        let in_force = self.access.is_some() && self.budget.is_in_force();
        Some(BudgetState {
            budget_w: self.power_budget().or(self.defaults.options.power_budget_w)?,
            always: self.is_budget_always,
            in_force,
            holding_hz: self.budget.holding().filter(|_| in_force),
            over_s: self.budget.over_s,
        })
    }

    /// The lowest of all applies, while there is a job.
    pub fn power_limit(&self) -> Option<Watts> {
        Watts::least(self.leases.values().map(|lease| lease.terms.power_limit_w))
    }

    /// The leases that are told of the budget. With no job, that is the board's.
    pub(super) fn listeners(&self) -> impl Iterator<Item = LeaseId> {
        self.leases.keys().copied().chain(self.leases.is_empty().then_some(LeaseId::BOARD))
    }

    /// Alarms disturb only at a clock where they come faster than at lower ones.
    pub(super) fn count_alarms(&mut self, sample: &Sample) -> Alarms {
        let Shared { now, meter, alarms, capabilities, .. } = &mut self.shared;
        let (Some(total), Some(capabilities)) = (sample.overcurrent_events, capabilities) else {
            return Alarms::default();
        };
        let (before, read_at) = self.alarm_count.replace((total, *now)).unwrap_or((total, *now));
        let count = total.saturating_sub(before);
        meter.count_alarms(count);
        // An idle GPU raises no alarm at any clock, and a busy one is taken to the top.
        let clock = self.demand.setting.gpu_hz.unwrap_or(capabilities.cap);
        if count > 0 || sample.load.is_none_or(|load| load > TUNING.idle_load) {
            alarms.add(clock, count, (*now - read_at).as_secs_f64());
        }
        // A card's alarm is its power brake, which is never at work in normal use.
        let follow_clock = count > 0 && (capabilities.is_card || alarms.grows_at(clock));
        if follow_clock {
            meter.disturb(Disturbance::Overcurrent);
        }
        Alarms { count, follow_clock }
    }

    pub(super) fn enforce_budget(&mut self, agreed: Setting) -> Vec<(LeaseId, Notice)> {
        let (Some(budget), Some(capabilities)) = (self.power_budget(), &self.shared.capabilities)
        else {
            self.budget.lift();
            return Vec::new();
        };
        if self.access.is_none() {
            self.budget.stand_by(self.shared.now);
            return Vec::new();
        }
        let only_serves = self.leases.values().any(Lease::governs_requests)
            && !self.leases.values().any(Lease::governs_training);
        let Shared { now, alarms, .. } = &self.shared;
        self.budget.enforce(*now, budget, capabilities, agreed, only_serves, alarms);
        if self.budget.disturbs() {
            self.shared.meter.disturb(Disturbance::Budget);
        }
        let listeners = Vec::from_iter(self.listeners());
        self.budget.news(self.shared.now, &listeners)
    }
}
