//! Takes in what the sensors read: the energy, the load, and the signs of work that nobody reports.

use std::collections::BTreeMap;

use super::lease::Lease;
use super::tuning::TUNING;
use super::{Governor, Input};
use crate::limit::Limiter;
use crate::measure::{CounterCheck, Disturbance, Sample};
use crate::outcome::Warning;
use crate::types::GpuProcess;

impl Governor {
    pub(super) fn record(&mut self, sample: &Sample, disturbances: &[Disturbance]) {
        let now = self.shared.now;
        let has_idled = self.shared.gpu_idle_for() >= TUNING.unpinning;
        self.limiter.iter_mut().for_each(|limiter| limiter.check_sensor(now, sample, has_idled));
        let without_power;
        let sample = if self.limiter.as_ref().is_some_and(Limiter::is_sensor_frozen) {
            without_power = Sample { rail_w: BTreeMap::new(), ..sample.clone() };
            &without_power
        } else {
            sample
        };
        if !self.leases.is_empty() {
            let are_jobs_idle = !self.leases.values().any(Lease::may_cause_load);
            self.other_work.see_load(now, sample.load, are_jobs_idle);
            self.shared.meter.record(now, sample);
            self.shared.has_sampled = true;
        }
        if let CounterCheck::Disagrees(ratio) = sample.counter_check {
            self.handle(now, Input::Warning(Warning::CounterDisagrees(ratio)));
        }
        disturbances.iter().for_each(|disturbance| self.shared.meter.disturb(*disturbance));
        let power = sample.power(self.shared.rails());
        self.shared.power_w = power;
        self.shared.read_hz = sample.gpu_hz.filter(|clock| clock.0 > 0);
        if let Some(clock) = self.shared.read_hz {
            self.shared.applied.see(now, clock);
        }
        let alarms = self.count_alarms(sample);
        let is_busy = sample.load.map(|load| load > TUNING.idle_load);
        self.limiter.iter_mut().for_each(|limiter| limiter.record(now, sample, is_busy, alarms));
        if let Some(meter) = &mut self.board_meter {
            let is_at_work = |lease: &Lease| {
                let state = lease.job_state();
                state.is_working() || (state.uses_gpu() && is_busy == Some(true))
            };
            let binding = self.limiter.as_ref().and_then(Limiter::biting).map(|it| it.cause.kind());
            let has_job_at_work = self.leases.values().any(is_at_work);
            meter.record(now, power, has_job_at_work, is_busy == Some(true), binding);
        }
        self.shared.applied.is_throttled = sample.throttled;
        self.has_guest = disturbances.contains(&Disturbance::Shared);
        if sample.load.is_some_and(|load| load <= TUNING.idle_load) {
            self.shared.idle_since.get_or_insert(now);
        } else {
            self.shared.idle_since = None;
        }
        if self.shared.gpu_idle_for() >= TUNING.idleness {
            self.other_work.see_idling();
        }
        self.shared.is_busy = sample.load.is_some_and(|load| load >= TUNING.busy_load);
        self.see_unreported_work(sample.load);
    }

    /// A job that reports nothing shows that it works by a load that no other job can have caused.
    fn see_unreported_work(&mut self, load: Option<f64>) {
        let has_idled = self.shared.gpu_idle_for() >= TUNING.unpinning;
        let suspects = self.leases.values().filter(|lease| lease.may_cause_load()).count();
        let is_proven = suspects + self.neighbours.count == 1
            && load.is_some_and(|load| load >= TUNING.other_work_load);
        for lease in self.leases.values_mut() {
            lease.works_unseen = is_proven || (lease.works_unseen && !has_idled);
            lease.has_seen_idling |= has_idled;
        }
    }

    /// Tells the jobs' own processes on the GPU from the others.
    pub(super) fn sort_processes(&mut self, listed: Vec<GpuProcess>) {
        // To a governed job, one that is merely measured is other work.
        let is_any_governed = self.is_any_governed();
        let is_ours = |lease: &Lease| !is_any_governed || !lease.spec.is_passive();
        let is_owned = |process: &GpuProcess| {
            self.leases.values().any(|lease| is_ours(lease) && lease.owns(process))
        };
        let (owned, others): (Vec<_>, Vec<_>) = listed.into_iter().partition(is_owned);
        self.other_work.see_processes(others, self.shared.idle_since.is_some());
        let has_strangers = self.other_work.has_strangers();
        let excused = self.leases.values_mut().filter(|lease| is_ours(lease)).map(|lease| {
            let owns_any = owned.iter().any(|process| lease.owns(process));
            usize::from(lease.may_own_a_stranger(owns_any, has_strangers))
        });
        self.other_work.excuse(excused.sum());
    }
}
