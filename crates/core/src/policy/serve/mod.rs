//! Holds a server's targets at the least energy, and lets go of the GPU when no one asks.

mod controller;
mod dropped_frames;
mod error_budget;
mod latencies;
mod miss_causes;
mod shortfall;
mod tally;
mod throttle;
mod tuning;

use self::controller::Controller;
use self::tally::{Judged, Tally};
use self::throttle::NoticeThrottle;
use self::tuning::TUNING;
use super::{Bid, Grip, Policy};
use crate::account::Ledger;
use crate::measure::{Finished, Traffic};
use crate::outcome::{Choice, MissCause, Motive, NoClaim, Notice, Reason, RunSummary, Served};
use crate::search::{Event, View};
use crate::types::{Knob, Metric, Percent, ServerEvent, Setting, Targets};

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
    tally: Tally,
    controller: Option<Box<Controller>>,
    throttle: NoticeThrottle,
    has_reported: bool,
    /// How often the patience has doubled.
    doublings: u32,
    /// Holding a pin until the next request is expected to pay.
    does_pin_pay: bool,
    is_queue_hidden: bool,
}

impl Serving {
    pub fn new(spec: ServingSpec) -> Self {
        Self {
            spec,
            tally: Tally::default(),
            controller: None,
            throttle: NoticeThrottle::default(),
            has_reported: false,
            doublings: 0,
            does_pin_pay: false,
            is_queue_hidden: false,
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

    /// Whether it sets clocks against the stock governor.
    pub fn compares(&self) -> bool {
        self.spec.aim == ServingAim::Save
    }

    /// How long after a request the server still counts as working.
    fn patience_s(&self, traffic: &Traffic) -> f64 {
        if traffic.announces {
            return TUNING.announced_patience_s;
        }
        // An unannounced request may be running for as long as the target allows.
        let unseen_s = 2.0 * self.spec.targets.latency_s.unwrap_or(0.0);
        TUNING.unannounced_patience_s.max(unseen_s) * f64::from(1 << self.doublings)
    }

    /// Whether a request is in flight, or one has lately ended.
    pub fn has_requests(&self, traffic: &Traffic) -> bool {
        let is_recent = |ended_s| traffic.totals.at_s - ended_s < self.patience_s(traffic);
        traffic.phase().is_some() || traffic.ended_s.is_some_and(is_recent)
    }

    /// A request that is silent for this long has been lost.
    pub fn lost_after_s(&self) -> f64 {
        self.spec.targets.latency_s.map_or(TUNING.untargeted_lost_after_s, |target_s| {
            TUNING.least_lost_after_s.max(TUNING.lost_after_targets * target_s)
        })
    }

    pub fn hear(&mut self, event: ServerEvent) {
        self.has_reported = true;
        if event == ServerEvent::Retraction {
            self.tally = Tally::default();
        }
    }

    /// Counts a request that has ended. Without a `view`, the governor lacks the board.
    pub fn finish(
        &mut self,
        finished: &Finished,
        traffic: &Traffic,
        view: Option<&View>,
        ledger: &mut Ledger,
        notices: &mut Vec<Notice>,
    ) {
        self.spec.targets.fps = finished.completion.fps.or(self.spec.targets.fps);
        let targets = self.spec.targets;
        let judged = self.tally.add(finished, traffic.crowding.following_share, &targets);
        self.is_queue_hidden = judged.is_queue_hidden() && targets.is_any_set();
        self.review_pin(finished, &judged, traffic);
        let Some((controller, view)) = self.controller.as_deref_mut().zip(view) else { return };
        controller.spec.targets.fps = targets.fps;
        let late = judged.late(&targets);
        let cause = MissCause::of(finished, &judged, &targets, controller.bid(false, view), view);
        late.into_iter().for_each(|_| self.tally.miss_causes.add(cause));
        let warnings = self.throttle.warnings(late, cause, self.is_queue_hidden, targets, view);
        notices.extend(warnings.map(Notice::Warning));
        controller.judge(finished, &judged, view, ledger);
    }

    /// A pin that is held through idling gains only the moment that the stock governor takes to speed
    /// up. So it pays if the next request comes soon, and is not late by more than that anyway.
    fn review_pin(&mut self, finished: &Finished, judged: &Judged, traffic: &Traffic) {
        let targets = &self.spec.targets;
        let late_by_s =
            |metric| Some((judged.share(metric, targets)? - 1.0) * targets.limit_s(metric)?);
        let late_by_s = Metric::ALL.into_iter().filter_map(late_by_s).fold(0.0, f64::max);
        let is_hopeless = late_by_s > TUNING.ramp_s;
        if finished.interval_s > self.patience_s(traffic) && late_by_s > 0.0 && !is_hopeless {
            self.doublings = TUNING.most_doublings.min(self.doublings + 1);
        }
        self.does_pin_pay = finished.interval_s <= self.patience_s(traffic) && !is_hopeless;
    }

    fn grip(&self, is_tight: bool, view: &View) -> Grip {
        let traffic = view.traffic;
        let has_just_ended = |ended_s| traffic.totals.at_s - ended_s < TUNING.ramp_s / 2.0;
        let holds = match traffic.phase() {
            // With no sensor to go by, the targets come first.
            Some(_) if !view.meter.has_moved() => true,
            None if !view.meter.has_moved() && !traffic.announces => true,
            // The GPU idles while a model loads.
            Some(_) => view.gpu_idle_for.as_secs_f64() < TUNING.ramp_s,
            // A switch takes a moment too, which only a tight target can feel.
            None if traffic.announces && !(is_tight && self.does_pin_pay) => {
                traffic.ended_s.is_some_and(has_just_ended)
            }
            None => self.does_pin_pay,
        };
        if holds { Grip::Pin } else { Grip::Cap }
    }

    fn choice(&self, view: &View) -> Option<Choice> {
        let controller = self.controller.as_ref()?;
        let waiting = controller.chosen(view.traffic.waiting_class(), view);
        let decoding = view.traffic.decoding.filter(|_| !view.class.is_shared);
        let setting = decoding.map_or(waiting, |class| controller.chosen(class, view));
        let prefill = Some(waiting).filter(|waiting| *waiting != setting);
        let reason = Reason::Serving { targets: self.spec.targets, prefill };
        Some(Choice::new(setting, reason, view.capabilities))
    }

    /// What the requests have come to. The lease adds the saving.
    pub fn served(&self, ledger: &Ledger) -> Served {
        self.tally.served(&self.spec.targets, ledger)
    }
}

impl Policy for Serving {
    fn on(&mut self, event: Event, view: &View, ledger: &mut Ledger, notices: &mut Vec<Notice>) {
        if !self.is_server() || self.spec.aim != ServingAim::Save {
            self.controller = None;
            return;
        }
        let controller =
            self.controller.get_or_insert_with(|| Box::new(Controller::new(&self.spec)));
        match event {
            Event::Described | Event::Changed => controller.retarget(&self.spec),
            Event::Booked(interval) if interval.class.is_served() => {
                controller.take(interval, view, ledger)
            }
            Event::End => {
                controller.finish(view, ledger);
                notices.extend(controller.results(view, ledger));
            }
            Event::Tick => {
                controller.steer(view, ledger);
                if self.throttle.is_memory_due(self.tally.requests, view.now) {
                    notices.extend(controller.results(view, ledger));
                }
                if self.has_requests(view.traffic) {
                    notices
                        .extend(self.throttle.news(self.choice(view), view.now).map(Notice::Chose));
                }
            }
            _ => {}
        }
    }

    fn bid(&self, view: &View) -> Bid {
        match &self.controller {
            Some(controller) => Bid {
                grip: self.grip(controller.is_tight(view), view),
                ..controller.bid(self.is_queue_hidden, view)
            },
            None => Bid::of(Setting::STOCK, Motive::Requests),
        }
    }

    fn summarize(&self, view: &View, _: &Ledger, summary: &mut RunSummary) {
        if self.tally.requests > 0 && view.work.passes == view.work.frames {
            summary.choice = self.choice(view);
        }
        if let Some(Err(why @ (NoClaim::Unmeasured | NoClaim::TooUnsure))) =
            &mut summary.against_stock
            && self.controller.as_ref().is_some_and(|controller| controller.has_stock_failed())
        {
            *why = NoClaim::StockTooSlow;
        }
    }
}
