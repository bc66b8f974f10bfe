//! Keeps the leases, and turns their wishes into one setting for the board.
//!
//! A lease is one job's claim on the clock. [`Governor::handle`] takes each input in, and
//! [`Governor::advance`] then asks the leases, lets the arbiter settle their wishes, and lowers the
//! result to what the limits allow.

mod arbiter;
mod company;
mod input;
mod lease;
mod limits;
mod options;
mod other_work;
mod periods;
mod progress;
mod sensing;
mod spec;
mod tuning;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use self::arbiter::{arbitrate, hurried};
use self::company::Agreement;
pub use self::input::{Access, Input, Neighbours};
pub use self::lease::JobStatus;
use self::lease::Lease;
pub use self::options::Options;
use self::other_work::OtherWork;
pub use self::spec::LeaseSpec;
use self::spec::{Aims, Defaults, Terms};
use self::tuning::TUNING;
use crate::account::BoardMeter;
use crate::limit::Limiter;
use crate::measure::{AlarmRates, Applied, Disturbance, Meter};
use crate::model::Model;
use crate::outcome::{BoardUse, Loss, Note, Notice, ResultCache, Warning};
use crate::policy::Grip;
use crate::types::{
    BoardLimits, Capabilities, Demand, Hertz, JobEvent, Joules, Knob, LeaseId, Platform,
    ServerEvent, Setting, Watts, Wish, WorkKind,
};

/// What every lease sees of the governor.
#[derive(Default)]
struct Shared {
    now: Duration,
    meter: Meter,
    alarms: AlarmRates,
    cache: ResultCache,
    /// The board as it was last gained, under any limit on its clock. Its rails are still read after it is lost.
    capabilities: Option<Capabilities>,
    /// Since when the GPU's load has shown no work, and whether it last showed much.
    idle_since: Option<Duration>,
    is_busy: bool,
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
    fn platform(&self) -> &Platform {
        static UNKNOWN: Platform = Platform { board: None, power_mode: None, rails: Vec::new() };
        self.capabilities.as_ref().map_or(&UNKNOWN, |capabilities| &capabilities.platform)
    }

    /// The rails that make up module power.
    fn rails(&self) -> &[String] {
        &self.platform().rails
    }

    fn gpu_idle_for(&self) -> Duration {
        self.idle_since.map_or(Duration::ZERO, |since| self.now - since)
    }

    /// The driver's word lags a switch, so a pin that holds comes first.
    fn gpu_hz(&self) -> Option<Hertz> {
        self.applied.clock().filter(|_| self.is_pinned).map(|(pin, _)| pin).or(self.read_hz)
    }
}

pub struct Governor {
    defaults: Defaults,
    leases: BTreeMap<LeaseId, Lease>,
    shared: Shared,
    access: Option<Access>,
    /// There is one once the board has been seen.
    limiter: Option<Limiter>,
    standing_limits: BoardLimits,
    absent_limits: BoardLimits,
    board_meter: Option<BoardMeter>,
    other_work: OtherWork,
    /// The last one that [`LeaseId::BOARD`] was told of.
    told_loss: Option<Loss>,
    demand: Demand,
    /// A job that another jetgov process runs ungoverned is on the GPU.
    has_guest: bool,
    neighbours: Neighbours,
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
            access: None,
            limiter: None,
            standing_limits: BoardLimits::default(),
            absent_limits: BoardLimits::default(),
            board_meter: None,
            other_work: OtherWork::default(),
            told_loss: None,
            demand: Demand::default(),
            has_guest: false,
            neighbours: Neighbours::default(),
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
                    self.shared.idle_since = None;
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
            Input::Resume(id, earlier) => {
                if let Some(lease) = self.leases.get_mut(&id) {
                    lease.earlier = Some(*earlier);
                }
            }
            Input::Neighbours(neighbours) => self.neighbours = neighbours,
            Input::Surveyed(capabilities) => self.note_board(capabilities),
            Input::Stopped(id, is_stopped) => {
                if let Some(lease) = self.leases.get_mut(&id) {
                    lease.set_stopped(is_stopped);
                }
            }
            Input::Close(id) => self.close(id),
            Input::Sample(sample, disturbances) => self.record(sample, disturbances),
            Input::GpuProcesses(listed) => self.sort_processes(listed),
            Input::Gained(capabilities, access) => self.gain(capabilities, access),
            Input::Narrowed(capabilities) => {
                self.shared.meter.disturb(Disturbance::Pin);
                let offered = capabilities.under(self.limits().max_clock_hz);
                self.leases.values_mut().for_each(|lease| lease.narrow(&offered));
                self.note_board(capabilities);
            }
            Input::Warning(warning) => {
                self.leases.values_mut().for_each(|lease| lease.warn(&warning));
                if self.leases.is_empty() {
                    self.notices.push((LeaseId::BOARD, Notice::Warning(warning)));
                }
            }
            Input::Lost(loss) => self.lose(loss),
            Input::StandingLimits(limits) => self.standing_limits = limits,
            Input::AbsentLimits(limits) => self.absent_limits = limits,
            Input::RecordBoard(is_on) => {
                self.board_meter = is_on.then(|| self.board_meter.take().unwrap_or_default());
            }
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

    /// Whether the sensors are to be read.
    pub fn needs_board(&self) -> bool {
        !self.leases.is_empty() || !self.limits().is_empty() || self.board_meter.is_some()
    }

    /// Whether the clock may have to be set, and not only the sensors be read.
    pub fn needs_control(&self) -> bool {
        !self.limits().is_empty() || self.leases.values().any(|it| !it.only_watches())
    }

    /// The knobs besides the GPU's that some lease or limit may ask for.
    pub fn knobs(&self) -> BTreeSet<Knob> {
        let of_leases = self.leases.values().flat_map(|lease| &lease.terms.knobs).copied();
        of_leases.chain(self.has_feedback().then_some(Knob::Cpu)).collect()
    }

    /// Whether a limit follows the readings.
    fn has_feedback(&self) -> bool {
        !BoardLimits { max_clock_hz: None, ..self.limits() }.is_empty()
    }

    pub fn sample_period(&self) -> Duration {
        let is_alert = self.limiter.as_ref().is_some_and(|it| it.is_alert(self.shared.now));
        let has_budget = self.limits().power_budget_w.is_some();
        if self.leases.is_empty() && self.limits().is_empty() {
            TUNING.recording_sample_period
        } else if self.is_settled() {
            TUNING.settled_sample_period
        } else if !is_alert && !self.leases.values().any(Lease::is_measuring) {
            TUNING.idle_sample_period
        } else if has_budget || self.leases.values().any(Lease::is_measurement) {
            TUNING.measuring_sample_period
        } else if self.leases.values().any(|lease| lease.progress.kind() == WorkKind::Frame) {
            TUNING.frames_sample_period
        } else {
            TUNING.probing_sample_period
        }
    }

    /// How late a sample may be.
    pub fn sample_slack(&self) -> Duration {
        if self.is_settled() { TUNING.settled_sample_slack } else { Duration::ZERO }
    }

    fn is_settled(&self) -> bool {
        !self.has_feedback() && !self.leases.values().any(Lease::is_measuring)
    }

    /// The module's energy over all the time in which there were jobs.
    pub fn energy(&self) -> Option<Joules> {
        self.shared.meter.energy(self.shared.rails())
    }

    /// What the whole board has used since the last call, if that is recorded.
    pub fn take_board_use(&mut self) -> Option<BoardUse> {
        self.board_meter.as_mut().map(|meter| mem::take(&mut meter.used))
    }

    pub fn has_lease(&self, id: LeaseId) -> bool {
        self.leases.contains_key(&id)
    }

    pub fn lease_ids(&self) -> impl Iterator<Item = LeaseId> {
        self.leases.keys().copied()
    }

    /// Whether work that holds no lease uses the GPU.
    pub fn sees_other_work(&self) -> bool {
        self.other_work.is_present()
    }

    pub fn jobs(&self) -> usize {
        self.leases.len()
    }

    fn note_board(&mut self, capabilities: Capabilities) {
        let now = self.shared.now;
        self.limiter
            .get_or_insert_with(|| Limiter::new(now, &capabilities))
            .note_board(&capabilities);
        if self.shared.capabilities.is_some()
            && self.shared.platform().power_mode != capabilities.platform.power_mode
        {
            self.leases.values_mut().for_each(|lease| lease.end_period(&self.shared));
        }
        self.shared.capabilities = Some(capabilities.under(self.limits().max_clock_hz));
    }

    fn gain(&mut self, capabilities: Capabilities, access: Access) {
        self.note_board(capabilities);
        self.shared.idle_since.take_if(|_| access == Access::Full && self.access != Some(access));
        if self.access.replace(access).is_none() && access == Access::LimitsOnly {
            for limit in self.limits().each() {
                let told = self.listeners().map(|id| (id, Notice::Note(Note::LimitGoesOn(limit))));
                self.notices.extend(Vec::from_iter(told));
            }
        }
        self.told_loss = None;
        self.alarm_count = None;
    }

    fn lose(&mut self, loss: Loss) {
        self.access = None;
        self.shared.meter.disturb(Disturbance::Pin);
        // A watcher loses nothing, unless the board was never found.
        let is_affected =
            |it: &&mut Lease| !it.only_watches() || self.shared.capabilities.is_none();
        let lapsed = if loss.gave_way() { BoardLimits::default() } else { self.limits() };
        self.leases.values_mut().filter(is_affected).for_each(|lease| lease.lose(&loss, lapsed));
        if self.leases.is_empty() && self.told_loss.replace(loss.clone()).as_ref() != Some(&loss) {
            self.notices.push((LeaseId::BOARD, Notice::Lost(loss)));
            let warnings = lapsed.each().map(Warning::LimitOff).map(Notice::Warning);
            self.notices.extend(warnings.map(|warning| (LeaseId::BOARD, warning)));
        }
    }

    fn open(&mut self, id: LeaseId, spec: LeaseSpec) {
        self.shared.idle_since = None;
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
            lease.lose(&Loss::AnotherMeasurement, BoardLimits::default());
        }
    }

    fn close(&mut self, id: LeaseId) {
        let Some(lease) = self.leases.remove(&id) else { return };
        let now = self.shared.now;
        let limits = self.limiter.as_mut().map(|it| it.close(now, id, lease.age_s(now)));
        if !lease.has_worked() {
            // Only a later job can have found this one's load.
            self.other_work.forget_load_after(lease.opened.at + Duration::from_nanos(1));
        }
        let last = lease.close(limits.unwrap_or_default(), &self.shared);
        self.notices.extend(last.into_iter().map(|notice| (id, notice)));
        if self.leases.is_empty() {
            self.shared.meter.stop();
            self.shared.has_sampled = false;
            self.shared.idle_since = None;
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
        self.offer_board();
        self.tick_leases();
        let mut notices = mem::take(&mut self.notices);
        for (id, lease) in &mut self.leases {
            notices.extend(lease.take_notices().map(|notice| (*id, notice)));
        }
        for (_, notice) in &notices {
            match notice {
                Notice::Learnt(result) => self.shared.cache.keep(result.settled.clone()),
                // A job that reports nothing may be why another's passes have changed.
                Notice::Note(Note::SearchRestarts) => self.suspect_newcomers(),
                _ => {}
            }
        }

        let Agreement { booked, agreed } = self.agree();
        notices.extend(self.enforce_limits(agreed));
        self.demand = self.demand_for(agreed);
        self.shared.applied.record(now, self.demand.setting.gpu_hz);
        self.shared.is_pinned = self.access.is_some() && !self.demand.is_cap;
        // Without the board jetgov changes nothing, so the time is the stock governor's.
        let booked = if self.access == Some(Access::Full) { booked } else { Setting::STOCK };
        let users = self.users();
        let all = self.leases.len();
        let limited_by = self.felt().map(|ceiling| ceiling.cause.kind());
        for (id, lease) in &mut self.leases {
            // The jobs that use the GPU share its energy, and else all jobs do.
            let share = match users {
                0 => 1.0 / all as f64,
                _ => f64::from(lease.job_state().uses_gpu()) / users as f64,
            };
            lease.follow(booked, share, &self.shared);
            lease.report(&self.shared);
            notices.extend(lease.take_notices().map(|notice| (*id, notice)));
            let switch = lease.explain(agreed, self.demand, limited_by);
            notices.extend(switch.map(|switch| (*id, Notice::Switched(switch))));
        }
        notices
    }

    /// A clock that nobody asked for, or that nothing uses, is only a cap.
    fn demand_for(&self, agreed: Setting) -> Demand {
        let bids = self.leases.values().flat_map(|lease| &lease.bids);
        let grip = bids.filter(|bid| bid.wishes.gpu != Wish::NoOpinion).map(|bid| bid.grip).max();
        let is_idle = match grip {
            Some(Grip::Pin) => false,
            Some(Grip::Cap) => true,
            Some(Grip::WhileBusy) | None => self.shared.gpu_idle_for() >= TUNING.unpinning,
        };
        let is_cap = is_idle
            || agreed.gpu_hz.is_none()
            || self.leases.values().any(|lease| lease.terms.is_cap);
        let wanted = if is_idle { Setting::gpu(agreed.gpu_hz) } else { agreed };
        let ceiling = self.holding();
        let cpu_cap = ceiling.and_then(|ceiling| ceiling.cpu_hz);
        let setting = Setting {
            gpu_hz: ceiling.map(|ceiling| ceiling.gpu_hz).or(wanted.gpu_hz),
            cpu_hz: wanted.cpu_hz.into_iter().chain(cpu_cap).min(),
            ..wanted
        };
        Demand {
            setting,
            is_cap: is_cap && setting.gpu_hz.is_some(),
            is_cpu_cap: cpu_cap.is_some() && wanted.cpu_hz.is_none(),
        }
    }
}
