//! Turns what a job reports into its progress, and passes that on to its policies.

use std::time::Duration;

use super::{Lease, LeaseState};
use crate::governor::Shared;
use crate::measure::Pass;
use crate::outcome::{Note, Notice};
use crate::policy::{Policy, Serving};
use crate::search::{Event, View};
use crate::types::{JobEvent, ServerEvent};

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
                    self.energy_share.count_request(shared.now);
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
        (self.is_silent, self.is_dormant) = (false, false);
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

    pub fn note_silence(&mut self, now: Duration) {
        self.is_silent = self.progress.is_silent(now);
    }

    /// `is_load_explained` says that the GPU idles, or that another job's work accounts for its load.
    pub fn tick(&mut self, is_load_explained: bool, shared: &Shared) {
        if self.progress.stalls(shared.now, self.speed(shared)) {
            self.tell(Event::Pause, shared);
        }
        // A server's requests keep the GPU busy whether or not it trains.
        let is_server = self.server().is_some_and(Serving::steers);
        let has_stopped = self.is_silent && (is_load_explained || is_server);
        if has_stopped && !self.is_dormant && !self.spec.is_measurement() {
            self.is_dormant = true;
            if !is_server {
                self.notices.push(Notice::Note(Note::Dormant));
            }
            self.pause(shared);
        }
        self.tell(Event::Tick, shared);
    }

    pub(super) fn describe(&mut self, shared: &Shared) {
        self.job = self.terms.flags.or(&self.reported.clone().unwrap_or_default());
        self.tell(Event::Described, shared);
    }

    pub(super) fn tell(&mut self, event: Event, shared: &Shared) {
        if let LeaseState::InForce(_) = self.state {
            self.for_each_policy(shared, |policy, view, notices| policy.on(event, view, notices));
        } else if let Some(serving) = &mut self.serving {
            serving.count(shared.now, event);
        }
    }

    /// Shows each policy the job and the board. It does nothing while the lease is out of force.
    pub(super) fn for_each_policy(
        &mut self,
        shared: &Shared,
        mut act: impl FnMut(&mut dyn Policy, &View, &mut Vec<Notice>),
    ) {
        let only_serves = self.only_serves();
        let LeaseState::InForce(capabilities) = &self.state else { return };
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
            steps_left: self.progress.steps_left(self.job.length),
            alone: !shared.is_crowded && !self.spares_other_work,
            applied: shared.applied,
        };
        if !only_serves {
            act(self.policy.as_mut(), &view, &mut self.notices);
        }
        if let Some(serving) = &mut self.serving {
            act(serving, &view, &mut self.notices);
        }
    }
}
