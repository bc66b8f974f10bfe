//! Keeps the leases, and turns their wishes into one setting for the board.
//!
//! A lease is one job's claim on the clock. [`Governor::handle`] takes each input in, and
//! [`Governor::advance`] then asks the leases, lets the arbiter settle their wishes, and lowers the
//! result to what the limits allow.

mod arbiter;
mod energy_share;
mod input;
mod lease;
mod options;
mod other_work;
mod power;
mod progress;
mod sensing;
mod spec;
mod tuning;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use self::arbiter::arbitrate;
pub use self::input::{Access, Input};
pub use self::lease::JobStatus;
use self::lease::Lease;
pub use self::options::Options;
use self::other_work::OtherWork;
pub use self::spec::LeaseSpec;
use self::spec::{Aims, Defaults, Terms};
use self::tuning::TUNING;
use crate::limit::Budget;
use crate::measure::{AlarmRates, Applied, Disturbance, Meter};
use crate::model::Model;
use crate::outcome::{Loss, Note, Notice, ResultCache, Warning};
use crate::types::{
    Capabilities, Demand, Hertz, JobEvent, Joules, Knob, LeaseId, Platform, ServerEvent, Setting,
    Watts, Wishes,
};

/// What every lease sees of the governor.
#[derive(Default)]
struct Shared {
    now: Duration,
    meter: Meter,
    alarms: AlarmRates,
    cache: ResultCache,
    /// Several jobs use the GPU, as far as jetgov knows.
    is_crowded: bool,
    applied: Applied,
    /// The sensors have been read since the first lease opened. The next two are from the last
    /// reading.
    has_sampled: bool,
    power_w: Option<Watts>,
    read_hz: Option<Hertz>,
    /// The applied clock is a pin, and the board is jetgov's.
    is_pinned: bool,
}

impl Shared {
    /// The driver's word lags a switch, so a pin that holds comes first.
    fn gpu_hz(&self) -> Option<Hertz> {
        self.applied.clock().filter(|_| self.is_pinned).map(|(pin, _)| pin).or(self.read_hz)
    }
}

pub struct Governor {
    defaults: Defaults,
    leases: BTreeMap<LeaseId, Lease>,
    shared: Shared,
    /// The board as it was last gained. Its rails are still read after it is lost.
    capabilities: Option<Capabilities>,
    access: Option<Access>,
    budget: Budget,
    is_budget_always: bool,
    absent_budget: Option<Watts>,
    other_work: OtherWork,
    /// The last one that [`LeaseId::BOARD`] was told of.
    told_loss: Option<Loss>,
    demand: Demand,
    idle_since: Option<Duration>,
    /// A job that another jetgov process runs ungoverned is on the GPU.
    has_guest: bool,
    neighbours: usize,
    /// The meter's total that has been shared out.
    charged_j: Joules,
    /// The last count of over-current events, and when it was read.
    alarm_count: Option<(u64, Duration)>,
    /// The notices that belong to no open lease.
    notices: Vec<(LeaseId, Notice)>,
}

impl Governor {
    pub fn new(defaults: Options) -> Self {
        Self {
            defaults: Defaults { options: defaults, built_in_model: Arc::new(Model::shipped()) },
            leases: BTreeMap::new(),
            shared: Shared::default(),
            capabilities: None,
            access: None,
            budget: Budget::default(),
            is_budget_always: false,
            absent_budget: None,
            other_work: OtherWork::default(),
            told_loss: None,
            demand: Demand::default(),
            idle_since: None,
            has_guest: false,
            neighbours: 0,
            charged_j: Joules(0.0),
            alarm_count: None,
            notices: Vec::new(),
        }
    }

    /// Takes an input in. Its consequences for the setting wait for [`Self::advance`].
    pub fn handle(&mut self, now: Duration, input: Input) {
        self.shared.now = now;
        match input {
            Input::Open(id, spec) => self.open(id, spec),
            Input::Job(id, event) => {
                if !self.leases.contains_key(&id) {
                    self.open(id, LeaseSpec::govern(Options::default()));
                }
                if event != JobEvent::Pause {
                    self.idle_since = None;
                }
                if let JobEvent::Server(ServerEvent::Request(completion)) = &event
                    && let Some(Ok(latency)) = completion.latency_s.map(Duration::try_from_secs_f64)
                {
                    self.other_work.forget_load_after(now.saturating_sub(latency));
                }
                if let Some(lease) = self.leases.get_mut(&id) {
                    lease.hear(event, &self.shared);
                }
            }
            Input::Remember(id, result) => self.notices.push((id, Notice::Learnt(result))),
            Input::Process(id, process) => {
                if let Some(lease) = self.leases.get_mut(&id) {
                    lease.process = Some(process);
                }
            }
            Input::Neighbours(count) => self.neighbours = count,
            Input::Surveyed(capabilities) => self.note_board(capabilities),
            Input::Stopped(id, is_stopped) => {
                if let Some(lease) = self.leases.get_mut(&id) {
                    lease.set_stopped(is_stopped, &self.shared);
                }
            }
            Input::Close(id) => self.close(id),
            Input::Sample(sample, disturbances) => self.record(sample, disturbances),
            Input::GpuProcesses(listed) => self.sort_processes(listed),
            Input::Gained(capabilities, access) => self.gain(capabilities, access),
            Input::Narrowed(capabilities) => {
                self.shared.meter.disturb(Disturbance::Pin);
                self.leases.values_mut().for_each(|lease| lease.narrow(&capabilities));
                self.capabilities = Some(capabilities);
            }
            Input::Warning(warning) => {
                self.leases.values_mut().for_each(|lease| lease.warn(&warning));
                if self.leases.is_empty() {
                    self.notices.push((LeaseId::BOARD, Notice::Warning(warning)));
                }
            }
            Input::Lost(loss) => self.lose(loss),
            Input::BudgetAlways(is_always) => self.is_budget_always = is_always,
            Input::AbsentBudget(budget) => self.absent_budget = budget,
            Input::Cache(cache) => self.shared.cache = cache,
            Input::Defaults(options) => {
                self.defaults.options = *options;
                self.leases.values_mut().for_each(|lease| lease.reload(&self.defaults));
            }
        }
    }

    /// What the board should be set to, as of the last [`Self::advance`].
    pub fn demand(&self) -> Demand {
        self.demand
    }

    /// Whether there is a job, or a budget without one.
    pub fn needs_board(&self) -> bool {
        !self.leases.is_empty() || self.power_budget().is_some()
    }

    /// Whether the clock may have to be set, and not only the sensors be read.
    pub fn needs_control(&self) -> bool {
        self.power_budget().is_some() || self.leases.values().any(|it| !it.only_watches())
    }

    /// The knobs besides the GPU's that some lease may ask for.
    pub fn knobs(&self) -> BTreeSet<Knob> {
        self.leases.values().flat_map(|lease| &lease.terms.knobs).copied().collect()
    }

    pub fn sample_period(&self) -> Duration {
        let is_measuring = self.leases.values().any(Lease::is_measuring);
        if self.is_settled() {
            TUNING.settled_sample_period
        } else if !is_measuring && self.budget.is_idle(self.shared.now) {
            TUNING.idle_sample_period
        } else if self.budget.is_in_force() || self.leases.values().any(Lease::is_measurement) {
            TUNING.measuring_sample_period
        } else {
            TUNING.probing_sample_period
        }
    }

    /// How late a sample may be.
    pub fn sample_slack(&self) -> Duration {
        if self.is_settled() { TUNING.settled_sample_slack } else { Duration::ZERO }
    }

    fn is_settled(&self) -> bool {
        !self.budget.is_in_force() && !self.leases.values().any(Lease::is_measuring)
    }

    /// The module's energy over all the time in which there were jobs.
    pub fn energy(&self) -> Option<Joules> {
        self.shared.meter.energy(module_rails(&self.capabilities))
    }

    pub fn has_lease(&self, id: LeaseId) -> bool {
        self.leases.contains_key(&id)
    }

    pub fn lease_ids(&self) -> impl Iterator<Item = LeaseId> {
        self.leases.keys().copied()
    }

    pub fn jobs(&self) -> usize {
        self.leases.len()
    }

    fn note_board(&mut self, capabilities: Capabilities) {
        // What the budget has learnt holds for one power mode.
        let is_other = |old: &Capabilities| {
            (old.cap, &old.platform) != (capabilities.cap, &capabilities.platform)
        };
        if self.capabilities.as_ref().is_some_and(is_other) {
            self.budget.lift();
        }
        let old = self.capabilities.as_ref().map(|old| &old.platform);
        if let Some(old) = old.filter(|old| old.power_mode != capabilities.platform.power_mode) {
            self.leases.values_mut().for_each(|lease| lease.end_period(old, &self.shared));
        }
        self.capabilities = Some(capabilities);
    }

    fn gain(&mut self, capabilities: Capabilities, access: Access) {
        self.note_board(capabilities);
        self.idle_since.take_if(|_| access == Access::Full && self.access != Some(access));
        if self.access.replace(access).is_none()
            && access == Access::BudgetOnly
            && let Some(budget) = self.power_budget()
        {
            let told = self.listeners().map(|id| (id, Notice::Note(Note::BudgetGoesOn(budget))));
            self.notices.extend(Vec::from_iter(told));
        }
        self.told_loss = None;
        self.alarm_count = None;
    }

    fn lose(&mut self, loss: Loss) {
        self.access = None;
        self.shared.meter.disturb(Disturbance::Pin);
        // A watcher loses nothing, unless the board was never found.
        let is_affected = |it: &&mut Lease| !it.only_watches() || self.capabilities.is_none();
        let lapsed = self.power_budget().filter(|_| !loss.gave_way());
        self.leases.values_mut().filter(is_affected).for_each(|lease| lease.lose(&loss, lapsed));
        if self.leases.is_empty() && self.told_loss.replace(loss.clone()).as_ref() != Some(&loss) {
            self.notices.push((LeaseId::BOARD, Notice::Lost(loss)));
            let warning = lapsed.map(|budget| Notice::Warning(Warning::BudgetOff(budget)));
            self.notices.extend(warning.map(|warning| (LeaseId::BOARD, warning)));
        }
    }

    fn open(&mut self, id: LeaseId, spec: LeaseSpec) {
        self.idle_since = None;
        if matches!(&spec, LeaseSpec::Govern { options, .. } if options.found_gpu_busy) {
            self.other_work.notice(self.shared.now);
        }
        let mut others = self.leases.iter().filter(|(other, _)| **other != id);
        let is_refused = spec.is_measurement() && others.any(|(_, lease)| lease.is_measurement());
        let lease = match self.leases.entry(id) {
            Entry::Vacant(entry) => entry.insert(Lease::new(spec, &self.defaults, &self.shared)),
            Entry::Occupied(entry) => {
                let lease = entry.into_mut();
                lease.respecify(spec, &self.defaults);
                lease
            }
        };
        if is_refused {
            lease.lose(&Loss::AnotherMeasurement, None);
        }
    }

    fn close(&mut self, id: LeaseId) {
        let Some(lease) = self.leases.remove(&id) else { return };
        let now = self.shared.now;
        let budget = self.budget.close(now, id, lease.age_s(now));
        if !lease.progress.has_worked() && lease.energy_share.requests() == 0 {
            // Only a later job can have found this one's load.
            self.other_work.forget_load_after(lease.opened.at + Duration::from_nanos(1));
        }
        let last = lease.close(budget, platform(&self.capabilities), &self.shared);
        self.notices.extend(last.into_iter().map(|notice| (id, notice)));
        if self.leases.is_empty() {
            self.shared.meter.stop();
            self.shared.has_sampled = false;
            self.idle_since = None;
            self.alarm_count = None;
            self.other_work = OtherWork::default();
        }
    }

    /// The status of each lease that has a job.
    pub fn job_statuses(&self, now: Duration) -> impl Iterator<Item = JobStatus> {
        self.leases.values().filter_map(move |lease| lease.job_status(now, &self.shared))
    }

    fn is_any_governed(&self) -> bool {
        self.leases.values().any(|lease| !lease.spec.is_passive())
    }

    /// Lets every lease see the state that the inputs left, and collects what they have to say.
    pub fn advance(&mut self, now: Duration) -> Vec<(LeaseId, Notice)> {
        self.shared.now = now;
        self.tick_leases();
        let mut notices = mem::take(&mut self.notices);
        for (id, lease) in &mut self.leases {
            notices.extend(lease.take_notices().map(|notice| (*id, notice)));
        }
        for (_, notice) in &notices {
            if let Notice::Learnt(result) = notice {
                self.shared.cache.keep(result.settled.clone());
            }
        }

        let agreed = self.arbitrate();
        notices.extend(self.enforce_budget(agreed));
        self.demand = self.demand_for(agreed);
        self.shared.applied.ceiling = self.budget.ceiling();
        self.shared.applied.record(now, self.demand.setting.gpu_hz);
        self.shared.is_pinned = self.access.is_some() && !self.demand.is_cap;
        for (id, lease) in &mut self.leases {
            lease.report(platform(&self.capabilities), &self.shared);
            notices.extend(lease.take_notices().map(|notice| (*id, notice)));
            let switch = lease.explain(agreed, self.demand);
            notices.extend(switch.map(|switch| (*id, Notice::Switched(switch))));
        }
        notices
    }

    /// A clock that nobody asked for, or that nothing uses, is only a cap.
    fn demand_for(&self, agreed: Setting) -> Demand {
        let limited = self.budget.limit(agreed);
        let is_idle =
            self.gpu_idle_for() >= TUNING.unpinning && !self.leases.values().any(Lease::keeps_pin);
        let is_cap = is_idle
            || agreed.gpu_hz.is_none()
            || self.leases.values().any(|lease| lease.terms.is_cap);
        Demand {
            setting: if is_idle { Setting::gpu(limited.gpu_hz) } else { limited },
            is_cap: is_cap && limited.gpu_hz.is_some(),
        }
    }

    fn gpu_idle_for(&self) -> Duration {
        self.idle_since.map_or(Duration::ZERO, |since| self.shared.now - since)
    }

    fn tick_leases(&mut self) {
        self.leases.values_mut().for_each(|lease| lease.note_silence(self.shared.now));
        let users =
            Vec::from_iter(self.leases.values().map(|lease| lease.active_policies().count()));
        let has_several_users = users.iter().sum::<usize>() > 1;
        let has_several_jobs = users.iter().filter(|count| **count > 0).count() > 1;
        if has_several_users {
            self.shared.meter.disturb(Disturbance::Shared);
        }
        self.shared.is_crowded = has_several_users || self.has_guest;
        let is_ungoverned_work =
            |lease: &Lease| lease.spec.is_passive() && lease.job_state().is_working();
        self.other_work.is_ungoverned_job_working =
            self.is_any_governed() && self.leases.values().any(is_ungoverned_work);
        if self.other_work.is_present() {
            self.shared.meter.disturb(Disturbance::Busy);
        }
        let is_any_working = self.leases.values().any(|lease| lease.job_state().is_working());
        // Then a busy GPU does not show that a silent job still works.
        let is_load_explained = is_any_working || self.gpu_idle_for() >= TUNING.idleness;
        for lease in self.leases.values_mut() {
            if (self.access == Some(Access::Full) || lease.only_watches())
                && let Some(capabilities) = &self.capabilities
            {
                lease.begin(capabilities, &self.shared);
            }
            lease.heed(&self.other_work);
            lease.tick(is_load_explained, &self.shared);
            if has_several_jobs {
                lease.mention_sharing();
            }
        }
    }

    fn arbitrate(&self) -> Setting {
        let Some(capabilities) = &self.capabilities else { return Setting::default() };
        let mut wishes = Vec::from_iter(self.leases.values().flat_map(Lease::wishes));
        if self.has_guest {
            wishes.push(Wishes::BYSTANDER);
        }
        arbitrate(&wishes, capabilities.cap)
    }
}

fn platform(capabilities: &Option<Capabilities>) -> &Platform {
    static UNKNOWN: Platform = Platform { board: None, power_mode: None, rails: Vec::new() };
    capabilities.as_ref().map_or(&UNKNOWN, |capabilities| &capabilities.platform)
}

fn module_rails(capabilities: &Option<Capabilities>) -> &[String] {
    &platform(capabilities).rails
}
