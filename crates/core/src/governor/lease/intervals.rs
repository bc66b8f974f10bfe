//! Cuts a job's time into intervals, each with one class of work and the arm that was really in
//! force, and books them.

use std::collections::BTreeSet;
use std::mem;
use std::rc::Rc;

use super::state::JobState;
use super::{Lease, LeaseState};
use crate::account::Charged;
use crate::governor::Shared;
use crate::governor::tuning::TUNING;
use crate::measure::{Boundary, Cut, Heard, Interval, Pass, Reading, ShapeHistogram};
use crate::search::Event;
use crate::types::{Arm, Class, Setting, Shape, WorkKind};

/// The interval that has begun and not yet ended.
pub(super) struct OpenInterval {
    start: Cut,
    class: Class,
    arm: Arm,
    share: f64,
}

impl OpenInterval {
    pub fn new(start: Cut) -> Self {
        Self { start, class: Class::default(), arm: Arm::STOCK, share: 1.0 }
    }
}

impl Lease {
    /// The class of what the job is doing just now. Until its first pause, a job that is starting is
    /// taken to be about to train.
    pub(super) fn class(&self, shared: &Shared) -> Class {
        let kind = match self.job_state() {
            JobState::Serving => return self.traffic.class(),
            JobState::Dormant | JobState::AwaitingRequests | JobState::Stopped => WorkKind::Idle,
            _ if !self.progress.is_pausing() => self.progress.kind(),
            // Between frames, the load may be that of a model which has a rate of its own to keep.
            _ if self.progress.kind() == WorkKind::Frame => WorkKind::Pause,
            _ if shared.is_busy && !self.is_shared => WorkKind::Evaluation,
            _ => WorkKind::Pause,
        };
        Class { is_shared: self.is_shared && kind != WorkKind::Idle, ..Class::of(kind) }
    }

    /// From now on the board runs under `setting`, and the job has `share` of its energy.
    pub fn follow(&mut self, setting: Setting, share: f64, shared: &Shared) {
        let class = self.class(shared);
        let own_arm = self.bids.iter().find_map(|bid| bid.arm).filter(|_| !class.is_shared);
        let arm = own_arm.unwrap_or(Arm::Whole(setting));
        if (class, arm, share) == (self.open.class, self.open.arm, self.open.share) {
            return;
        }
        // A switch follows the event that caused it by a moment, which is not worth an interval.
        if shared.now - self.open.start.snapshot.at >= TUNING.shortest_interval {
            self.cut_short(Boundary::None, shared);
        }
        self.open = OpenInterval { class, arm, share, start: self.open.start.clone() };
        self.pace_traffic();
    }

    /// Ends an interval in which no work was timed.
    pub(super) fn cut_short(&mut self, boundary: Boundary, shared: &Shared) {
        let class = self.open.class;
        let is_pause = match class.kind {
            WorkKind::Pass | WorkKind::Frame => !self.progress.is_running(),
            // The load fell at some time since the last reading.
            WorkKind::Evaluation => true,
            _ => false,
        };
        let class = if is_pause { Class { kind: WorkKind::Pause, ..class } } else { class };
        self.cut(class, None, boundary, shared);
    }

    /// Ends an interval with a training pass or with frames. The time before one that has no time was a pause.
    pub(super) fn cut_at_pass(&mut self, pass: Pass, shared: &Shared) {
        // If jetgov itself was held up, it hears old passes as if they were new.
        let is_timed = pass.time_s.is_some()
            && !shared.meter.stalled_after(self.open.start.snapshot.at, shared.now);
        let kind = if is_timed { self.progress.kind() } else { WorkKind::Pause };
        let class = Class { is_shared: self.open.class.is_shared, ..Class::of(kind) };
        self.cut(class, is_timed.then_some(pass), Boundary::Pass, shared);
    }

    /// Books what a server's event has shown. Beside the job's own training, that has all the time.
    pub(super) fn cut_at_request(&mut self, heard: &Heard, shared: &Shared) {
        if self.progress.is_running() {
            return;
        }
        if let Some((class, pass)) = heard.work {
            self.cut(class, pass, Boundary::Pass, shared);
        }
        if let Some(prompt) = &heard.prompt {
            let cut = self.open.start.clone();
            let interval = Interval {
                class: prompt.class,
                arm: prompt.arm,
                share: self.open.share,
                start: cut.clone(),
                end: cut,
                reading: Reading { idle_s: prompt.load_s, ..Reading::default() },
                passes: histogram(prompt.pass),
                marks: BTreeSet::new(),
            };
            self.book(&interval, shared);
        }
    }

    /// Ends an interval that no event of the job will end soon.
    pub(super) fn cut_if_due(&mut self, shared: &Shared) {
        let class = self.open.class;
        let length = shared.now - self.open.start.snapshot.at;
        match (class.kind, &self.state) {
            (WorkKind::Evaluation, LeaseState::InForce(capabilities))
                if length >= TUNING.evaluation_interval && self.class(shared) == class =>
            {
                // Nothing tells how much an evaluation gets done. So its work is counted in the GPU's
                // busy cycles, as if all of those followed the clock. A setting that saves energy
                // even then can't cost any.
                let speed =
                    shared.gpu_hz().map_or(1.0, |clock| clock.mhz() / capabilities.cap.mhz());
                let load = self.open_reading(shared).load.mean().unwrap_or(1.0);
                let count =
                    (length.as_secs_f64() * load * speed / TUNING.evaluation_pass_s).round() as u32;
                let pass = Pass::new(Shape::default(), count.max(1), Some(length.as_secs_f64()));
                self.cut(class, Some(pass), Boundary::Pass, shared);
            }
            (WorkKind::Idle | WorkKind::Pause, _) if length >= TUNING.idle_interval => {
                self.cut_short(Boundary::None, shared);
            }
            _ => {}
        }
    }

    fn cut(&mut self, class: Class, pass: Option<Pass>, boundary: Boundary, shared: &Shared) {
        let snapshot =
            shared.meter.snapshot(shared.now, self.progress.work, self.phases.totals(shared.now));
        let end = Cut { snapshot: Rc::new(snapshot), boundary };
        let start = mem::replace(&mut self.open.start, end.clone());
        let mut reading = end.snapshot.reading_since(&start.snapshot, shared.rails());
        let work_s = self.traffic.take_work_s();
        if class.is_served() {
            reading.idle_s = (reading.time_s - work_s).max(0.0);
            let books = self.ledger.books(class);
            books.passed_on_share = self.traffic.crowding.passed_on_share();
            if class.kind == WorkKind::Decode {
                books.elasticity = self.traffic.decode_elasticity();
            }
        }
        let marks = end.snapshot.marks_since(&start.snapshot);
        let OpenInterval { arm, share, .. } = self.open;
        let passes = histogram(pass);
        self.book(&Interval { class, arm, share, start, end, reading, passes, marks }, shared);
    }

    fn book(&mut self, interval: &Interval, shared: &Shared) {
        let lag_s = shared.capabilities.as_ref().map_or(0.0, |board| board.sensor_lag.seconds());
        self.ledger.book(interval, lag_s);
        self.tell(Event::Booked(interval), shared);
        self.pace_traffic();
    }

    /// Tells the traffic how fast its work runs. Work that has not been timed is taken only to compute.
    fn pace_traffic(&mut self) {
        let OpenInterval { class, arm, .. } = self.open;
        let (LeaseState::InForce(board), true) = (&self.state, class.is_served()) else {
            return self.traffic.follow(arm, 1.0);
        };
        let observations = &self.ledger.books(class).observations;
        let at_worst = arm.setting().gpu_hz.map_or(1.0, |clock| board.cap.mhz() / clock.mhz());
        let slowdown = observations.slowdown(arm.setting(), board.top(&self.terms.knobs));
        self.traffic.follow(arm, slowdown.unwrap_or(at_worst).recip());
    }

    fn open_reading(&self, shared: &Shared) -> Reading {
        let now = shared.meter.snapshot(shared.now, self.progress.work, Vec::new());
        now.reading_since(&self.open.start.snapshot, shared.rails())
    }

    /// All that the job has been charged, up to now.
    pub(super) fn charged(&self, shared: &Shared) -> Charged {
        let mut charged = self.ledger.charged;
        charged.add(self.open_reading(shared), self.open.share);
        charged
    }
}

fn histogram(pass: Option<Pass>) -> ShapeHistogram {
    let mut passes = ShapeHistogram::default();
    if let Some(pass @ Pass { time_s: Some(time_s), .. }) = pass {
        passes.add(&pass, time_s.max(1e-6));
    }
    passes
}
