//! Holds a server's targets at the least energy, and lets go of the GPU when no one asks.

mod controller;
mod headroom;
mod latencies;
mod learner;
mod miss_causes;
mod observer;
mod phase;
mod shortfall;
mod tally;
mod telling;
mod token_energy;
mod traffic;
mod tuning;
mod unseen;
mod window;

use std::time::Duration;

use self::controller::Controller;
use self::phase::Phase;
use self::tally::Tally;
use self::telling::Telling;
use self::token_energy::TokenEnergy;
use self::traffic::{Progress, Traffic};
use self::tuning::TUNING;
use super::Policy;
use crate::outcome::{
    AgainstStock, Choice, MissCause, Motive, NoClaim, Notice, Reason, RunSummary, Served,
};
use crate::search::{Event, View};
use crate::types::{Answer, Knob, Percent, ServerEvent, Setting, Targets, Wishes};

#[derive(Clone)]
pub(crate) struct ServingSpec {
    pub aim: ServingAim,
    pub targets: Targets,
    pub max_slowdown: Option<Percent>,
    /// Those besides the GPU's.
    pub knobs: Vec<Knob>,
    /// The job's own flags named a target, so it is a server before its first request.
    pub is_declared: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ServingAim {
    Save,
    /// The options rule out trying clocks, and no target asks for it.
    Stock,
    /// A fixed clock applies, or none may be set, so the requests are only counted.
    Count,
}

pub(crate) struct Serving {
    spec: ServingSpec,
    traffic: Traffic,
    tally: Tally,
    controller: Option<Box<Controller>>,
    telling: Telling,
    has_reported: bool,
    /// Of the last request.
    heard_s: Option<f64>,
    doublings: u32,
    is_resting: bool,
    is_queue_hidden: bool,
    energy: TokenEnergy,
    work_j: Option<f64>,
    claim: Result<AgainstStock, NoClaim>,
}

impl Serving {
    pub fn new(spec: ServingSpec) -> Self {
        Self {
            spec,
            traffic: Traffic::default(),
            tally: Tally::default(),
            controller: None,
            telling: Telling::default(),
            has_reported: false,
            heard_s: None,
            doublings: 0,
            is_resting: true,
            is_queue_hidden: false,
            energy: TokenEnergy::default(),
            work_j: None,
            claim: Err(NoClaim::NotCompared),
        }
    }

    /// Carries on under a new spec, so that what took days to learn outlives a reload.
    pub fn respecify(&mut self, spec: &ServingSpec) {
        let targets = Targets { fps: self.spec.targets.fps, ..spec.targets };
        self.spec = ServingSpec { targets, ..spec.clone() };
        self.telling = Telling::default();
    }

    pub fn is_server(&self) -> bool {
        self.spec.is_declared || self.has_reported
    }

    /// Whether it chooses the clock for requests, rather than only counting them.
    pub fn steers(&self) -> bool {
        self.spec.aim != ServingAim::Count
    }

    /// Whether a request is in flight, or one has lately ended.
    pub fn has_requests(&self) -> bool {
        !self.is_resting
    }

    /// Counts an event that comes while the governor lacks the board.
    pub fn count(&mut self, now: Duration, event: Event) {
        self.hear(now, event, None, &mut Vec::new());
    }

    /// Without a `view`, the governor lacks the board, and the requests are only counted.
    fn hear(
        &mut self,
        now: Duration,
        event: Event,
        view: Option<&View>,
        notices: &mut Vec<Notice>,
    ) {
        let Self { traffic, controller, .. } = self;
        let now_s = now.as_secs_f64();
        let mut steering = controller.as_deref_mut().zip(view);
        let passed_s = now_s - std::mem::replace(&mut traffic.odometer.at_s, now_s);
        if let (Some((controller, view)), Some(phase)) = (&mut steering, traffic.phase()) {
            controller.work(phase, passed_s, traffic, view);
        }
        self.energy.pass(now_s, view);
        let Event::Server(event) = event else { return };
        self.has_reported = true;
        match event {
            ServerEvent::Ready => {}
            ServerEvent::Retraction => self.tally = Tally::default(),
            ServerEvent::Arrival { id } => {
                self.tally.crowding.arrive(now_s);
                traffic.arrive(id);
            }
            ServerEvent::Withdrawal { id } => drop(traffic.remove(id)),
            ServerEvent::Tokens { id, count } => match (traffic.flow(id, count), steering) {
                (Some(Progress::FirstToken(flight)), Some((controller, view))) => {
                    controller.first_token(&flight, traffic, view);
                }
                (Some(Progress::Rounds(rounds)), Some((controller, view))) => {
                    controller.rounds(&rounds, traffic, view);
                }
                _ => {}
            },
            ServerEvent::Request(answer) => self.finish(now_s, &answer, view, notices),
        }
    }

    fn finish(
        &mut self,
        now_s: f64,
        answer: &Answer,
        view: Option<&View>,
        notices: &mut Vec<Notice>,
    ) {
        let Self { spec, traffic, tally, controller, .. } = self;
        let is_retargeted = answer.fps.is_some() && spec.targets.fps.is_none();
        spec.targets.fps = answer.fps.or(spec.targets.fps);
        let latency_s = answer.latency_s.unwrap_or(0.0);
        let interval_s = traffic.ended_s.map_or(latency_s, |ended_s| now_s - ended_s);
        let announced = traffic.remove(answer.id);
        if announced.is_none() {
            tally.crowding.arrive(now_s - latency_s);
        }
        let seen_s = announced.map_or(0.0, |flight| now_s - flight.arrived.at_s);
        self.energy.finish(now_s, answer, seen_s, traffic.phase().is_none(), view);
        let judged = tally.add(now_s, interval_s, answer, &spec.targets);
        self.is_queue_hidden = judged.is_queue_hidden() && spec.targets.is_any_set();
        if let Some((controller, view)) = controller.as_deref_mut().zip(view) {
            if is_retargeted {
                controller.retarget(spec, view);
            }
            controller.spec.targets.fps = spec.targets.fps;
            let flight = announced.unwrap_or_else(|| {
                // The GPU turned to it when it came, or when the one before it left.
                if traffic.phase().is_none() {
                    controller.work(Phase::Prefill, latency_s.min(interval_s), traffic, view);
                }
                traffic.unannounced(answer, controller.speed(Phase::Prefill, view))
            });
            let late = judged.late(&spec.targets);
            let cause =
                MissCause::of(view, controller.setting().gpu_hz, controller.is_at_its_fastest());
            if late.is_some() {
                tally.miss_causes.add(cause);
                self.doublings =
                    TUNING.most_doublings.min(self.doublings + u32::from(self.is_resting));
            }
            let warnings =
                self.telling.warnings(late, cause, self.is_queue_hidden, spec.targets, view);
            notices.extend(warnings.map(Notice::Warning));
            controller.judge(&flight, &judged, traffic, view);
            if answer.latency_s.is_some() && !self.is_resting {
                controller.finish(&flight, answer, traffic, view);
            }
        }
        traffic.ended_s = Some(now_s);
        self.heard_s = Some(now_s);
    }

    fn is_silent(&self, now_s: f64) -> bool {
        // An unannounced request may be running for as long as the target allows.
        let unseen_s = 2.0 * self.spec.targets.latency_s.unwrap_or(0.0);
        let patience_s = if self.traffic.announces {
            TUNING.announced_patience_s
        } else {
            TUNING.unannounced_patience_s.max(unseen_s)
        };
        let is_over = |heard_s| now_s - heard_s >= patience_s * f64::from(1 << self.doublings);
        self.traffic.phase().is_none() && self.heard_s.is_none_or(is_over)
    }

    fn choice(&self, view: &View) -> Option<Choice> {
        let controller = self.controller.as_ref()?;
        let [prefill, decode] = Phase::BOTH.map(|phase| controller.home(phase));
        let streams = self.traffic.streams;
        let apart = Some(prefill).filter(|_| streams && prefill != decode);
        let reason = Reason::Serving { targets: self.spec.targets, prefill: apart };
        Some(Choice::new(if streams { decode } else { prefill }, reason, view.capabilities))
    }

    fn settle_account(&mut self, view: &View) {
        if let Some(controller) = &mut self.controller {
            (self.work_j, self.claim) = controller.account(view);
        }
    }

    pub fn served(&self) -> Served {
        let against_stock = self.claim.as_ref().ok().copied();
        let joules_per_token = self.energy.per_token(self.work_j);
        Served { against_stock, ..self.tally.served(&self.spec.targets, joules_per_token) }
    }
}

impl Policy for Serving {
    fn on(&mut self, event: Event, view: &View, notices: &mut Vec<Notice>) {
        if !self.is_server() && !matches!(event, Event::Server(_)) {
            return;
        }
        match &mut self.controller {
            _ if self.spec.aim != ServingAim::Save => self.controller = None,
            None => self.controller = Some(Box::new(Controller::new(&self.spec, view))),
            Some(controller) if event == Event::Described => controller.retarget(&self.spec, view),
            Some(_) => {}
        }
        self.hear(view.now, event, Some(view), notices);
        self.traffic.forget_lost(self.spec.targets.latency_s);
        self.is_resting = self.is_silent(view.now.as_secs_f64());
        self.energy.follow(self.traffic.phase().is_some(), view);
        if let Some(controller) = &mut self.controller {
            controller.steer(self.is_resting, self.is_queue_hidden, &self.traffic, view);
        }
        if event == Event::End {
            self.controller.iter_mut().for_each(|controller| controller.close(view));
            self.settle_account(view);
        } else if event == Event::Tick {
            if !self.is_resting {
                notices.extend(self.telling.news(self.choice(view), view.now).map(Notice::Chose));
            }
            if self.telling.is_report_due(self.tally.requests, view.now) {
                self.settle_account(view);
                notices.push(Notice::ServedSoFar(Box::new(self.served())));
            }
        }
    }

    fn summarize(&mut self, view: &View, summary: &mut RunSummary) {
        if self.tally.requests > 0 && view.work.passes == 0 && self.controller.is_some() {
            summary.choice = self.choice(view);
            summary.against_stock = Some(self.claim.clone());
        }
    }

    fn wishes(&self) -> Wishes {
        Wishes::of(self.controller.as_ref().map_or(Setting::STOCK, |it| it.setting()))
    }

    fn motive(&self) -> Motive {
        if self.controller.is_some() { Motive::Latency } else { Motive::Requests }
    }

    fn is_measuring(&self) -> bool {
        self.controller.is_some()
    }
}
