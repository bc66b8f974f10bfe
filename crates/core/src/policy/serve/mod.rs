//! Holds a server's targets at the least energy, and lets go of the GPU when no one asks.

mod controller;
mod error_budget;
mod latencies;
mod learner;
mod miss_causes;
mod observer;
mod phase;
mod shortfall;
mod tally;
mod throttle;
mod token_energy;
mod traffic;
mod tuning;
mod unseen;
mod window;

use std::time::Duration;

use self::controller::Controller;
use self::phase::ServingPhase;
use self::tally::Tally;
use self::throttle::NoticeThrottle;
use self::token_energy::TokenEnergy;
use self::traffic::{TokenProgress, Traffic};
use self::tuning::TUNING;
use super::Policy;
use crate::outcome::{
    AgainstStock, Choice, MissCause, Motive, NoClaim, Notice, Reason, RunSummary, Served,
};
use crate::search::{Event, View};
use crate::types::{Completion, Knob, Percent, ServerEvent, Setting, Targets, Wishes};

#[derive(Clone)]
pub(crate) struct ServingSpec {
    pub aim: ServingAim,
    pub targets: Targets,
    pub max_slowdown: Option<Percent>,
    /// The clocks besides the GPU's that may be set.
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
    throttle: NoticeThrottle,
    has_reported: bool,
    /// When the last request ended.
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
            throttle: NoticeThrottle::default(),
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
        self.throttle = NoticeThrottle::default();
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
        let passed_s = now_s - std::mem::replace(&mut traffic.totals.at_s, now_s);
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
                (Some(TokenProgress::FirstToken(request)), Some((controller, view))) => {
                    controller.first_token(&request, traffic, view);
                }
                (Some(TokenProgress::Rounds(rounds)), Some((controller, view))) => {
                    controller.rounds(&rounds, traffic, view);
                }
                _ => {}
            },
            ServerEvent::Request(completion) => self.finish(now_s, &completion, view, notices),
        }
    }

    fn finish(
        &mut self,
        now_s: f64,
        completion: &Completion,
        view: Option<&View>,
        notices: &mut Vec<Notice>,
    ) {
        let Self { spec, traffic, tally, controller, .. } = self;
        let is_retargeted = completion.fps.is_some() && spec.targets.fps.is_none();
        spec.targets.fps = completion.fps.or(spec.targets.fps);
        let latency_s = completion.latency_s.unwrap_or(0.0);
        let interval_s = traffic.ended_s.map_or(latency_s, |ended_s| now_s - ended_s);
        let announced = traffic.remove(completion.id);
        if announced.is_none() {
            tally.crowding.arrive(now_s - latency_s);
        }
        let seen_s = announced.map_or(0.0, |request| now_s - request.arrived.at_s);
        self.energy.finish(now_s, completion, seen_s, traffic.phase().is_none(), view);
        let judged = tally.add(now_s, interval_s, completion, &spec.targets);
        self.is_queue_hidden = judged.is_queue_hidden() && spec.targets.is_any_set();
        if let Some((controller, view)) = controller.as_deref_mut().zip(view) {
            if is_retargeted {
                controller.retarget(spec, view);
            }
            controller.spec.targets.fps = spec.targets.fps;
            let request = announced.unwrap_or_else(|| {
                // The GPU turned to it when it came, or when the one before it left.
                if traffic.phase().is_none() {
                    controller.work(
                        ServingPhase::Prefill,
                        latency_s.min(interval_s),
                        traffic,
                        view,
                    );
                }
                traffic.unannounced(completion, controller.speed(ServingPhase::Prefill, view))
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
                self.throttle.warnings(late, cause, self.is_queue_hidden, spec.targets, view);
            notices.extend(warnings.map(Notice::Warning));
            controller.judge(&request, &judged, traffic, view);
            if completion.latency_s.is_some() && !self.is_resting {
                controller.finish(&request, completion, traffic, view);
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
        let [prefill, decode] = ServingPhase::BOTH.map(|phase| controller.incumbent(phase));
        let streams = self.traffic.streams;
        let apart = Some(prefill).filter(|_| streams && prefill != decode);
        let reason = Reason::Serving { targets: self.spec.targets, prefill: apart };
        Some(Choice::new(if streams { decode } else { prefill }, reason, view.capabilities))
    }

    fn update_claim(&mut self, view: &View) {
        if let Some(controller) = &mut self.controller {
            (self.work_j, self.claim) = controller.against_stock(view);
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
            self.update_claim(view);
        } else if event == Event::Tick {
            if !self.is_resting {
                notices.extend(self.throttle.news(self.choice(view), view.now).map(Notice::Chose));
            }
            if self.throttle.is_report_due(self.tally.requests, view.now) {
                self.update_claim(view);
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
