//! Takes in what the sensors read: the energy that each job is charged, and the signs of other work.

use std::collections::BTreeMap;

use super::lease::Lease;
use super::tuning::TUNING;
use super::{Governor, Input, module_rails};
use crate::measure::{CounterCheck, Disturbance, Sample};
use crate::outcome::Warning;
use crate::types::GpuProcess;

impl Governor {
    pub(super) fn record(&mut self, sample: &Sample, disturbances: &[Disturbance]) {
        let now = self.shared.now;
        let has_idled = self.gpu_idle_for() >= TUNING.unpinning;
        self.budget.check_sensor(now, sample, module_rails(&self.capabilities), has_idled);
        let without_power;
        let sample = if self.budget.is_sensor_frozen() {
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
            self.charge();
        }
        if let CounterCheck::Disagrees(ratio) = sample.counter_check {
            self.handle(now, Input::Warning(Warning::CounterDisagrees(ratio)));
        }
        disturbances.iter().for_each(|disturbance| self.shared.meter.disturb(*disturbance));
        let power = sample.power(module_rails(&self.capabilities));
        self.shared.power_w = power;
        self.shared.read_hz = sample.gpu_hz.filter(|clock| clock.0 > 0);
        let alarms = self.count_alarms(sample);
        let is_busy = sample.load.is_some_and(|load| load > TUNING.idle_load);
        self.budget.record(now, power, is_busy, alarms);
        self.shared.applied.is_throttled = sample.throttled;
        self.has_guest = disturbances.contains(&Disturbance::Shared);
        if sample.load.is_some_and(|load| load <= TUNING.idle_load) {
            self.idle_since.get_or_insert(now);
        } else {
            self.idle_since = None;
        }
        if self.gpu_idle_for() >= TUNING.idleness {
            self.other_work.see_idling();
        }
    }

    /// Shares the energy since the last time among the jobs that use the GPU, or else among all.
    fn charge(&mut self) {
        let total_j = self.shared.meter.energy(module_rails(&self.capabilities));
        let drawn_j = total_j.unwrap_or(self.charged_j) - self.charged_j;
        self.charged_j += drawn_j;
        let users =
            self.leases.values().filter(|it| it.job_state().uses_gpu()).count() + self.neighbours;
        let all = self.leases.len();
        for lease in self.leases.values_mut() {
            let share = match users {
                0 => 1.0 / all as f64,
                _ => f64::from(lease.job_state().uses_gpu()) / users as f64,
            };
            lease.energy_share.charge(self.shared.now, drawn_j, share);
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
        self.other_work.see_processes(others, self.idle_since.is_some());
        let has_strangers = self.other_work.has_strangers();
        let excused = self.leases.values_mut().filter(|lease| is_ours(lease)).map(|lease| {
            let owns_any = owned.iter().any(|process| lease.owns(process));
            usize::from(lease.may_own_a_stranger(owns_any, has_strangers))
        });
        self.other_work.excuse(excused.sum());
    }
}
