//! Turns what a job reports into its progress, and passes that on to its policies.

use super::subject::Subject;
use super::{Lease, LeaseState};
use crate::account::Ledger;
use crate::governor::Shared;
use crate::governor::periods::Periods;
use crate::measure::{Boundary, Pass, Traffic};
use crate::outcome::{JobKind, Note, Notice};
use crate::policy::{Policy, Serving};
use crate::search::{Event, View};
use crate::types::{Class, Job, JobEvent, ServerEvent, WorkKind};

impl Lease {
    pub fn hear(&mut self, event: JobEvent, shared: &Shared) {
        match event {
            JobEvent::Start(job) => {
                if self.terms.flags.length.total_steps.is_none() {
                    self.progress.set_steps_done(job.length);
                }
                self.reported = Some(job);
                self.progress.forget_last();
                (self.is_silent, self.is_dormant) = (false, false);
                self.describe(shared);
            }
            JobEvent::Pass { shape, time_s } => {
                let role = self.role();
                let pass = self.progress.pass(shared.now, shape, time_s, self.speed(shared));
                self.wake(role, shared);
                self.cut_at_pass(pass, shared);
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
            // A server's inference is its requests' work.
            JobEvent::Frames(_) if self.requests > 0 => {}
            JobEvent::Frames(frames) => {
                let role = self.role();
                let pass = self.progress.frames(shared.now, frames, self.speed(shared));
                self.periods.count(shared.now, pass.count.into());
                self.wake(role, shared);
                self.cut_at_pass(pass, shared);
                self.tell(Event::Pass(pass), shared);
            }
            // A command has named the job already.
            JobEvent::Name { .. } if self.terms.flags.command.is_some() => {}
            JobEvent::Name { given, script } => {
                self.name = given.or(script);
                self.describe(shared);
            }
            JobEvent::Pause => {
                self.phases.pause();
                self.progress.pause();
            }
            JobEvent::Phase(name) => self.phases.mark(shared.now, name),
            JobEvent::Server(event) => self.hear_server(event, shared),
            JobEvent::Subscribe => self.gauges_due = Some(shared.now),
        }
    }

    fn hear_server(&mut self, event: ServerEvent, shared: &Shared) {
        let Some(serving) = &mut self.serving else { return };
        serving.hear(event);
        self.traffic.advance(shared.now.as_secs_f64());
        if matches!(event, ServerEvent::Arrival { .. })
            && self.traffic.phase().is_none()
            && !self.progress.is_running()
        {
            self.cut_short(Boundary::None, shared);
        }
        let heard = self.traffic.hear(event);
        self.cut_at_request(&heard, shared);
        let Some(finished) = heard.finished else { return };
        if self.requests == 0 && self.kind() == JobKind::Frames {
            // Those frames were a server's warm-up.
            self.progress.forget_last();
            self.progress.pause();
            self.periods = Periods::open(self.opened.at);
        }
        self.requests += 1;
        self.periods.count(shared.now, 1);
        self.with_view(shared, |parts| {
            let Parts { serving, traffic, view, ledger, notices, .. } = parts;
            serving.iter_mut().for_each(|it| it.finish(&finished, traffic, view, ledger, notices));
        });
    }

    /// `count` gives the pass that the step stands for.
    fn step(&mut self, shared: &Shared, count: impl FnOnce(&mut Self) -> Option<Pass>) {
        let role = self.role();
        let pass = count(self);
        self.phases.step(shared.now);
        self.wake(role, shared);
        if let Some(pass) = pass {
            self.cut_at_pass(pass, shared);
            self.tell(Event::Pass(pass), shared);
        }
        if self.policy.times_whole_steps() {
            self.cut_short(Boundary::Step, shared);
        }
        self.tell(Event::Step, shared);
    }

    /// Whether the job only serves, and what its loop does. The policies are told when either changes.
    fn role(&self) -> (bool, WorkKind) {
        (self.only_serves(), self.progress.kind())
    }

    fn wake(&mut self, role_before: (bool, WorkKind), shared: &Shared) {
        (self.is_silent, self.is_dormant) = (false, false);
        // The tree knows only fine-tuning, so frames do not count as a description.
        let is_first_pass = self.reported.is_none() && self.progress.kind() == WorkKind::Pass;
        self.reported = self.reported.take().or(is_first_pass.then(Job::default));
        if is_first_pass || self.role() != role_before {
            self.describe(shared);
        }
    }

    fn speed(&self, shared: &Shared) -> f64 {
        match &self.state {
            LeaseState::InForce(capabilities) => shared.applied.speed(capabilities.cap),
            LeaseState::Waiting | LeaseState::Cancelled => 1.0,
        }
    }

    pub fn set_stopped(&mut self, is_stopped: bool) {
        if is_stopped {
            self.progress.pause();
        }
        self.is_stopped = is_stopped;
    }

    /// Lets time pass: a job may have become overdue or silent, and a request may have been lost.
    pub fn note_time(&mut self, shared: &Shared) {
        self.is_silent = self.progress.is_silent(shared.now);
        self.progress.note_stall(shared.now, self.speed(shared));
        self.traffic.advance(shared.now.as_secs_f64());
        if let Some(serving) = &self.serving {
            self.traffic.forget_lost(serving.lost_after_s());
        }
    }

    /// `is_load_explained` says that the GPU idles, or that another job's work accounts for its load.
    pub fn tick(&mut self, is_load_explained: bool, shared: &Shared) {
        // A server's requests keep the GPU busy whether or not it trains.
        let is_server = self.server().is_some_and(Serving::steers);
        let has_stopped = self.is_silent && (is_load_explained || is_server);
        if has_stopped && !self.is_dormant && !self.spec.is_measurement() {
            self.is_dormant = true;
            self.notices.extend((!is_server).then_some(Notice::Note(Note::Dormant)));
            self.progress.pause();
        }
        self.cut_if_due(shared);
        self.tell(Event::Tick, shared);
        self.renew_bids(shared);
    }

    pub(super) fn describe(&mut self, shared: &Shared) {
        self.job = self.terms.flags.or(&self.reported.clone().unwrap_or_default());
        self.job.command = self.job.command.take().or(self.name.clone());
        let LeaseState::InForce(capabilities) = &self.state else { return };
        let subject = Subject::of(self.job.features, capabilities, &self.terms.knobs);
        let old = self.subject.replace(subject.clone());
        if let Some(old) = old.filter(|old| !old.is_compatible(&subject)) {
            self.cut_short(Boundary::None, shared);
            self.ledger.begin_anew(old.top);
            self.tell(Event::Changed, shared);
        }
        self.tell(Event::Described, shared);
    }

    /// Tells each policy of `event`. It does nothing while the lease is out of force.
    pub(super) fn tell(&mut self, event: Event, shared: &Shared) {
        self.with_view(shared, |Parts { policy, serving, view, ledger, notices, .. }| {
            let Some(view) = view else { return };
            policy.into_iter().for_each(|policy| policy.on(event, view, ledger, notices));
            serving.iter_mut().for_each(|serving| serving.on(event, view, ledger, notices));
        });
    }

    /// Lends `act` the policies, with what they may look at.
    pub(super) fn with_view<T>(&mut self, shared: &Shared, act: impl FnOnce(Parts) -> T) -> T {
        let (only_serves, class, base_w) = (self.only_serves(), self.class(shared), self.base_w());
        let view = match &self.state {
            LeaseState::InForce(capabilities) => Some(View {
                now: shared.now,
                age: shared.now - self.opened.at,
                base_w,
                capabilities,
                meter: &shared.meter,
                alarms: &shared.alarms,
                cache: &shared.cache,
                job: &self.job,
                phases: &self.phases,
                traffic: &self.traffic,
                has_reported: self.reported.is_some(),
                work: self.progress.work,
                steps_left: self.progress.steps_left(self.job.length),
                class,
                looped: Class::of(self.progress.kind()),
                fps: self.terms.aims.fps.or(self.progress.fps),
                others: self.others,
                applied: shared.applied,
                gpu_idle_for: shared.gpu_idle_for(),
            }),
            LeaseState::Waiting | LeaseState::Cancelled => None,
        };
        act(Parts {
            policy: (!only_serves).then_some(self.policy.as_mut()),
            serving: &mut self.serving,
            traffic: &self.traffic,
            view: view.as_ref(),
            ledger: &mut self.ledger,
            notices: &mut self.notices,
        })
    }
}

/// The parts of a lease that its policies work with.
pub(super) struct Parts<'a> {
    /// The policy for training is kept out until a server takes a step.
    pub policy: Option<&'a mut dyn Policy>,
    pub serving: &'a mut Option<Serving>,
    pub traffic: &'a Traffic,
    /// There is none while the lease is out of force.
    pub view: Option<&'a View<'a>>,
    pub ledger: &'a mut Ledger,
    pub notices: &'a mut Vec<Notice>,
}
