//! The limits that the leases and the owner come to, and the over-current alarms.

use super::lease::Lease;
use super::tuning::TUNING;
use super::{Governor, Shared};
use crate::limit::{Alarms, Limiter};
use crate::measure::{Disturbance, Sample};
use crate::outcome::{BudgetState, LimitsState, Notice, Warning};
use crate::types::{BoardLimits, Ceiling, LeaseId, Limit, LimitKind, Setting, Watts};

impl Governor {
    /// The tightest of all that apply just now.
    pub fn limits(&self) -> BoardLimits {
        let of_jobs = self.leases.values().map(|lease| lease.terms.limits);
        of_jobs.fold(self.standing_limits.and(self.absent_limits), BoardLimits::and)
    }

    /// The process of each job, with the limits that it runs under.
    pub fn job_limits(&self) -> impl Iterator<Item = (u32, BoardLimits)> {
        let entry = |lease: &Lease| Some((lease.process.as_ref()?.pid?, lease.terms.limits));
        self.leases.values().filter_map(entry)
    }

    pub(super) fn holding(&self) -> Option<Ceiling> {
        self.limiter.as_ref()?.holding
    }

    pub(super) fn felt(&self) -> Option<Ceiling> {
        self.limiter.as_ref()?.felt
    }

    pub fn limits_state(&self) -> LimitsState {
        let limits = self.limits();
        let in_force = self.access.is_some() && !limits.is_empty();
        LimitsState { limits, in_force, binding: self.felt().filter(|_| in_force) }
    }

    /// Which limits can't be met or can't be watched just now.
    pub fn limit_warnings(&self) -> Vec<(Limit, Warning)> {
        self.limiter.as_ref().map(Limiter::warnings).unwrap_or_default()
    }

    /// The state of the budget that applies, or else of the one that a job would bring.
    pub fn budget_state(&self) -> Option<BudgetState> {
        let LimitsState { limits, in_force, binding } = self.limits_state();
        let own = binding.filter(|ceiling| ceiling.cause.kind() == LimitKind::PowerBudget);
        Some(BudgetState {
            budget_w: limits.power_budget_w.or(self.defaults.options.limits.power_budget_w)?,
            always: self.standing_limits.power_budget_w.is_some(),
            in_force: in_force && limits.power_budget_w.is_some(),
            holding_hz: own.map(|ceiling| ceiling.gpu_hz),
            over_s: self.limiter.as_ref().map_or(0.0, |limiter| limiter.over_s),
        })
    }

    /// The lowest of all applies, while there is a job.
    pub fn power_limit(&self) -> Option<Watts> {
        Watts::least(self.leases.values().map(|lease| lease.terms.power_limit_w))
    }

    /// The leases that are told of the limits. With no job, that is the board's.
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

    /// Offers the jobs only the clocks under the limit on the clock, as a power mode does. So they still
    /// have a top clock and a stock governor to measure.
    pub(super) fn offer_board(&mut self) {
        let Some(limiter) = &self.limiter else { return };
        let (board, max_clock) = (limiter.board(), self.limits().max_clock_hz);
        let cap = max_clock.map_or(board.cap, |clock| board.at_most(clock));
        if self.shared.capabilities.as_ref().is_some_and(|offered| offered.cap != cap) {
            let offered = self.shared.capabilities.insert(board.under(max_clock));
            self.leases.values_mut().for_each(|lease| lease.narrow(offered));
        }
    }

    pub(super) fn enforce_limits(&mut self, agreed: Setting) -> Vec<(LeaseId, Notice)> {
        let (limits, listeners) = (self.limits(), Vec::from_iter(self.listeners()));
        let Some(limiter) = &mut self.limiter else { return Vec::new() };
        let Shared { now, alarms, meter, applied, .. } = &mut self.shared;
        limiter.set_limits(*now, limits);
        applied.ceiling = limiter.ceiling(*now);
        if self.access.is_none() {
            limiter.stand_by();
            return Vec::new();
        }
        let only_serves = self.leases.values().any(Lease::governs_requests)
            && !self.leases.values().any(Lease::governs_training);
        let is_held_back = self.leases.values().flat_map(|it| &it.bids).any(|bid| bid.is_held_back);
        limiter.enforce(*now, agreed.gpu_hz, is_held_back, !only_serves, alarms);
        // To a job, the stock governor under a limit on the clock is the baseline. A dataset's row has
        // no such context.
        let is_baseline =
            agreed.gpu_hz.is_none() && !self.leases.values().any(Lease::is_measurement);
        if let Some(kind) =
            limiter.disturbing().filter(|it| *it != LimitKind::MaxClock || !is_baseline)
        {
            meter.disturb(kind.into());
        }
        limiter.news(&listeners)
    }
}
