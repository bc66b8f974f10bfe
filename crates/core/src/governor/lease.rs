//! One job's claim on the clock.

use std::mem;
use std::time::Duration;

use super::other_work::OtherWork;
use super::progress::Progress;
use super::tab::Tab;
use super::{Defaults, LeaseSpec, Shared, Terms, arbitrate};
use crate::measure::{Pass, Snapshot, Timeline, Work};
use crate::outcome::{Choice, Loss, Motive, Note, Notice, Reason, Switch, Warning};
use crate::policy::{Activity, Policy, PolicySpec};
use crate::search::{Event, View};
use crate::types::{
    Capabilities, Demand, Job, JobEvent, Knob, Limits, Platform, Process, ServerEvent, Setting,
    Watts, Wish, Wishes,
};

pub(super) struct Lease {
    pub spec: LeaseSpec,
    pub terms: Terms,
    pub policies: Vec<Box<dyn Policy>>,
    pub state: LeaseState,
    /// None until a job runs under it.
    pub process: Option<Process>,
    reported: Option<Job>,
    /// What the job reported, under its flags.
    pub job: Job,
    pub progress: Progress,
    phases: Timeline,
    pub opened: Snapshot,
    pub tab: Tab,
    /// None unless the job has subscribed.
    pub gauges_due: Option<Duration>,
    is_dormant: bool,
    pub is_stopped: bool,
    /// Its work on the GPU is done by its own process, or by one that this started.
    pub works_in_view: bool,
    /// It gets no less than the stock governor, for the sake of work that holds no lease.
    spares_other_work: bool,
    /// The last choice of its policies, which is not told while it spares other work.
    own_choice: Option<Choice>,
    pub was_lost: bool,
    pub told: Told,
    pub notices: Vec<Notice>,
}

pub(super) enum LeaseState {
    /// For the board. The policies start afresh when it comes.
    Waiting,
    /// With the clocks that this job may have.
    InForce(Box<Capabilities>),
    /// A measurement that has lost the board, until it is asked for again.
    Cancelled,
}

/// What need not be said again.
#[derive(Default)]
pub(super) struct Told {
    sharing: bool,
    other_work: bool,
    pub loss: Option<Loss>,
    warnings: Vec<Warning>,
    pub choice: Option<Choice>,
    pub switch: Option<Switch>,
}

impl Lease {
    pub fn new(spec: LeaseSpec, defaults: &Defaults, shared: &Shared) -> Self {
        let terms = spec.resolve(defaults);
        let job = terms.flags.clone();
        let mut progress = Progress::default();
        progress.set_steps_done(terms.flags.course);
        Self {
            policies: terms.policies.iter().map(PolicySpec::build).collect(),
            spec,
            terms,
            state: LeaseState::Waiting,
            process: None,
            reported: None,
            job,
            progress,
            phases: Timeline::default(),
            opened: shared.meter.snapshot(shared.now, Work::default(), Vec::new()),
            tab: Tab::open(shared.now),
            gauges_due: None,
            is_dormant: false,
            is_stopped: false,
            works_in_view: false,
            spares_other_work: false,
            own_choice: None,
            was_lost: false,
            told: Told::default(),
            notices: Vec::new(),
        }
    }

    pub fn age_s(&self, now: Duration) -> f64 {
        (now - self.opened.at).as_secs_f64()
    }

    pub fn respecify(&mut self, spec: LeaseSpec, defaults: &Defaults) {
        self.terms = spec.resolve(defaults);
        self.spec = spec;
        self.told.loss = None;
        self.is_dormant = false;
        self.restart();
    }

    /// A governed job chooses again under the new defaults; a measurement goes on.
    pub fn reload(&mut self, defaults: &Defaults) {
        self.terms = self.spec.resolve(defaults);
        if !self.spec.is_measurement() {
            self.restart();
        }
    }

    fn restart(&mut self) {
        self.state = LeaseState::Waiting;
        let mut old = mem::take(&mut self.policies);
        for spec in &self.terms.policies {
            let kept = old.iter_mut().position(|policy| policy.adopt(spec));
            self.policies.push(kept.map_or_else(|| spec.build(), |index| old.remove(index)));
        }
    }

    /// Puts the lease in force, if it is waiting for that.
    pub fn begin(&mut self, board: &Capabilities, shared: &Shared) {
        if !matches!(self.state, LeaseState::Waiting) {
            return;
        }
        let capabilities = Box::new(board.above(self.terms.min_clock_hz));
        self.state = LeaseState::InForce(capabilities.clone());
        if self.told.loss.take().is_some() {
            self.notices.push(Notice::Note(Note::GovernsAgain {
                limits: Limits { min: capabilities.floor, max: capabilities.cap },
                power_mode: board.platform.power_mode.clone(),
            }));
        }
        self.describe(shared);
        if let Some(min_clock) = self.terms.min_clock_hz
            && min_clock > board.cap
            && !min_clock.means(board.cap)
        {
            let warning = Warning::MinClockAboveCap { min_clock, cap: board.cap };
            self.notices.push(Notice::Warning(warning));
        }
        board.quirks.iter().for_each(|quirk| self.warn(&Warning::Quirk(quirk.clone())));
        self.notices.push(Notice::Ready(capabilities));
    }

    /// `lapsed` is the budget that can't be kept without the board.
    pub fn lose(&mut self, loss: &Loss, lapsed: Option<Watts>) {
        if matches!(self.state, LeaseState::Cancelled) {
            return;
        }
        self.was_lost = true;
        if self.told.loss.as_ref() != Some(loss) {
            self.notices.push(Notice::Lost(loss.clone()));
            self.notices.extend(lapsed.map(|budget| Notice::Warning(Warning::BudgetOff(budget))));
            self.told.loss = Some(loss.clone());
        }
        self.told.switch = None;
        if self.spec.is_measurement() {
            self.state = LeaseState::Cancelled;
        } else {
            self.restart();
        }
    }

    /// Says it once, though each try at taking the board may bring it up.
    pub fn warn(&mut self, warning: &Warning) {
        if !self.told.warnings.contains(warning) {
            self.notices.push(Notice::Warning(warning.clone()));
            self.told.warnings.push(warning.clone());
        }
    }

    /// A measurement goes on asking for a knob that has failed, so that its rows are marked.
    pub fn narrow(&mut self, narrowed: &Capabilities) {
        let LeaseState::InForce(capabilities) = &self.state else { return };
        let is_stale = !capabilities.others.keys().eq(narrowed.others.keys());
        let is_used = |knob: &Knob| self.wishes().any(|wishes| wishes.pins().get(*knob).is_some());
        let used = Vec::from_iter([Knob::Cpu, Knob::Mem].into_iter().filter(is_used));
        self.notices.extend(Warning::of_missing_knobs(narrowed, &used).map(Notice::Warning));
        if is_stale && !self.spec.is_measurement() {
            self.restart();
        }
    }

    pub fn hear(&mut self, event: JobEvent, shared: &Shared) {
        match event {
            JobEvent::Start(job) => {
                if self.terms.flags.course.total_steps.is_none() {
                    self.progress.set_steps_done(job.course);
                }
                self.reported = Some(job);
                self.progress.forget_last();
                self.is_dormant = false;
                self.describe(shared);
            }
            JobEvent::Pass { shape, time_s } => {
                let only_served = self.only_serves();
                let pass = self.progress.pass(shared.now, shape, time_s, self.speed(shared));
                self.wake(only_served, shared);
                self.tell(Event::Pass(pass), shared);
            }
            JobEvent::Step { tokens } => {
                let speed = self.speed(shared);
                self.step(shared, |lease| {
                    lease.progress.step(shared.now, tokens, lease.job.features, speed)
                });
            }
            JobEvent::Steps(count) => {
                let speed = self.speed(shared);
                self.step(shared, |lease| {
                    Some(lease.progress.steps(shared.now, count.max(1), speed))
                });
            }
            JobEvent::Pause => {
                self.phases.pause();
                self.pause(shared);
            }
            JobEvent::Phase(name) => self.phases.mark(shared.now, name),
            JobEvent::Server(event) => {
                if matches!(event, ServerEvent::Request(_)) {
                    self.tab.count_request(shared.now);
                }
                self.tell(Event::Server(event), shared);
            }
            JobEvent::Subscribe => self.gauges_due = Some(shared.now),
        }
    }

    /// `count` gives the pass that the step stands for.
    fn step(&mut self, shared: &Shared, count: impl FnOnce(&mut Self) -> Option<Pass>) {
        let only_served = self.only_serves();
        let pass = count(self);
        self.phases.step(shared.now);
        self.wake(only_served, shared);
        if let Some(pass) = pass {
            self.tell(Event::Pass(pass), shared);
        }
        self.tell(Event::Step, shared);
    }

    fn wake(&mut self, only_served: bool, shared: &Shared) {
        self.is_dormant = false;
        if self.reported.is_none() || (only_served && !self.only_serves()) {
            self.reported.get_or_insert_default();
            self.describe(shared);
        }
    }

    fn pause(&mut self, shared: &Shared) {
        self.progress.pause();
        self.tell(Event::Pause, shared);
    }

    fn speed(&self, shared: &Shared) -> f64 {
        match &self.state {
            LeaseState::InForce(capabilities) => shared.applied.speed(capabilities.cap),
            LeaseState::Waiting | LeaseState::Cancelled => 1.0,
        }
    }

    pub fn set_stopped(&mut self, is_stopped: bool, shared: &Shared) {
        if is_stopped && !self.is_stopped {
            self.pause(shared);
        }
        self.is_stopped = is_stopped;
    }

    fn is_serving(&self) -> bool {
        self.activities().any(|activity| activity == Activity::Serving)
    }

    pub fn is_working(&self, now: Duration) -> bool {
        self.is_serving()
            || (!self.is_stopped && self.progress.has_worked() && !self.progress.is_silent(now))
    }

    /// Whether a pin stays though the GPU reads as idle. One reading may fall between two kernels,
    /// a measurement wants just what it asked for, and a latency target lets go by itself.
    pub fn keeps_pin(&self) -> bool {
        self.is_measurement() || self.progress.is_running() || self.is_serving()
    }

    pub fn tick(&mut self, is_load_explained: bool, shared: &Shared) {
        if self.progress.stalls(shared.now, self.speed(shared)) {
            self.tell(Event::Pause, shared);
        }
        // A server's requests keep the GPU busy whether or not it trains.
        let has_stopped =
            self.progress.is_silent(shared.now) && (is_load_explained || self.is_server());
        if has_stopped && !self.is_dormant && !self.spec.is_measurement() {
            self.is_dormant = true;
            if !self.is_server() {
                self.notices.push(Notice::Note(Note::Dormant));
            }
            self.pause(shared);
        }
        self.tell(Event::Tick, shared);
    }

    /// Only a clock that the user named may slow work that holds no lease.
    pub fn heed(&mut self, other_work: &OtherWork) {
        let LeaseState::InForce(capabilities) = &self.state else { return };
        let stock = Choice::new(Setting::STOCK, Reason::OtherWork, capabilities);
        let is_affected = other_work.is_present() && !self.spec.is_passive();
        // A server's target takes the place of a fixed clock.
        let is_slowed = self.terms.has_named_clock && !self.only_serves();
        let spares = is_affected && !is_slowed;
        if spares != mem::replace(&mut self.spares_other_work, spares) {
            self.notices.extend((!spares).then_some(Notice::Note(Note::OtherWorkEnded)));
            let choice = if spares { Some(stock) } else { self.own_choice.clone() };
            self.notices.extend(choice.map(Notice::Chose));
        }
        if is_affected && !mem::replace(&mut self.told.other_work, true) {
            let warning = Warning::OtherWork { process: other_work.process(), is_slowed };
            self.notices.push(Notice::Warning(warning));
        }
    }

    pub fn mention_sharing(&mut self) {
        if !self.spec.is_measurement() && !self.spec.is_passive() && !self.told.sharing {
            self.told.sharing = true;
            self.notices.push(Notice::Note(Note::Sharing));
        }
    }

    /// How the board came by `demand`, if that is news.
    pub fn explain(&mut self, agreed: Setting, demand: Demand) -> Option<Switch> {
        let LeaseState::InForce(capabilities) = &self.state else { return None };
        let own = arbitrate(&Vec::from_iter(self.wishes()), capabilities.cap);
        let leading = self.active_policies().max_by_key(|policy| match policy.wishes().gpu {
            Wish::NoOpinion => None,
            Wish::Pin(clock) => Some(clock),
            Wish::Stock => Some(capabilities.cap),
        });
        let motive = match leading {
            Some(_) if self.spares_other_work && own == Setting::STOCK => Motive::OtherWork,
            leading => leading.map_or(Motive::Idle, Policy::motive),
        };
        let switch = Switch { motive, own, agreed, demand };
        (self.told.switch.replace(switch) != Some(switch)).then_some(switch)
    }

    pub fn take_notices(&mut self) -> impl Iterator<Item = Notice> {
        self.notices.drain(..).filter(|notice| {
            let Notice::Chose(choice) = notice else { return true };
            if choice.reason != Reason::OtherWork {
                self.own_choice = Some(choice.clone());
                if self.spares_other_work {
                    return false;
                }
            }
            self.told.choice = Some(choice.clone());
            true
        })
    }

    /// Whether the sensors are all that it needs of the board, so that it takes no root.
    pub fn only_watches(&self) -> bool {
        self.spec.is_passive() && self.terms.power_budget_w.or(self.terms.power_limit_w).is_none()
    }

    pub fn is_measurement(&self) -> bool {
        self.spec.is_measurement() && !matches!(self.state, LeaseState::Cancelled)
    }

    fn is_server(&self) -> bool {
        let mut activities = self.policies.iter().map(|policy| policy.activity());
        activities
            .any(|activity| matches!(activity, Activity::Serving | Activity::AwaitingRequests))
    }

    /// Until a server takes a step, the policy for training is kept out of it.
    fn only_serves(&self) -> bool {
        self.is_server() && !self.progress.has_worked()
    }

    fn active_policies(&self) -> impl Iterator<Item = &dyn Policy> {
        let is_training = !self.is_dormant && !self.only_serves();
        self.policies.iter().map(Box::as_ref).filter(move |policy| match policy.activity() {
            _ if self.is_stopped => false,
            Activity::Training => is_training,
            Activity::Serving => true,
            Activity::AwaitingRequests | Activity::Unused => false,
        })
    }

    /// Each counts as one user of the GPU.
    pub fn activities(&self) -> impl Iterator<Item = Activity> {
        self.active_policies().map(Policy::activity)
    }

    pub fn is_measuring(&self) -> bool {
        matches!(self.state, LeaseState::InForce(_))
            && (self.active_policies().any(Policy::is_measuring)
                || self.policies.iter().any(|policy| policy.has_requests() == Some(true)))
    }

    /// Whatever a policy asks for, only clocks that this job may have come out.
    pub fn wishes(&self) -> impl Iterator<Item = Wishes> {
        self.active_policies().map(|policy| match &self.state {
            LeaseState::InForce(capabilities) if self.spares_other_work => {
                policy.wishes().within(capabilities).no_slower_than_stock(capabilities.cap)
            }
            LeaseState::InForce(capabilities) => policy.wishes().within(capabilities),
            LeaseState::Waiting | LeaseState::Cancelled => Wishes::BYSTANDER,
        })
    }

    pub fn close(mut self, platform: &Platform, shared: &Shared) -> Vec<Notice> {
        self.tell(Event::End, shared);
        let only_serves = self.only_serves();
        let used =
            self.policies.iter().filter(|it| !only_serves || it.activity() != Activity::Training);
        self.notices.extend(used.filter_map(|policy| policy.summary()));
        let totals = self.totals(platform, shared);
        self.share_saving(&totals);
        self.record(&totals, platform);
        self.notices.push(Notice::Closed(totals));
        self.notices
    }

    fn describe(&mut self, shared: &Shared) {
        self.job = self.terms.flags.or(&self.reported.clone().unwrap_or_default());
        self.tell(Event::Described, shared);
    }

    fn tell(&mut self, event: Event, shared: &Shared) {
        let only_serves = self.only_serves();
        let LeaseState::InForce(capabilities) = &self.state else {
            return self.policies.iter_mut().for_each(|policy| policy.overhear(shared.now, event));
        };
        let view = View {
            now: shared.now,
            age: shared.now - self.opened.at,
            base_w: self.base_w(),
            capabilities,
            meter: &shared.meter,
            alarms: &shared.alarms,
            cache: &shared.cache,
            job: &self.job,
            phases: &self.phases,
            has_reported: self.reported.is_some(),
            work: self.progress.work,
            steps_left: self.progress.steps_left(self.job.course),
            alone: !shared.is_crowded && !self.spares_other_work,
            applied: shared.applied,
        };
        for policy in &mut self.policies {
            if !(only_serves && policy.activity() == Activity::Training) {
                policy.on(event, &view, &mut self.notices);
            }
        }
    }
}
