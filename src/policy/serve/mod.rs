//! Holds a server's latency target at the least energy, and lets go of the GPU when no one asks.
//!
//! It sits beside a lease's policy and not in its place: one job may both train and serve, and
//! what took days to learn outlives a reload.

mod controller;
mod error_budget;
mod fit;
mod latencies;
mod miss_causes;
mod power_model;
mod queue;
mod rate;
mod seasonality;
mod service_time;
mod target;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::time::Duration;

pub use self::latencies::Served;
pub use self::target::{Latency, Percentile};

use self::controller::LatencyController;
use self::error_budget::Shortfall;
use self::latencies::Latencies;
use self::miss_causes::{MissCause, MissCauses};
use self::target::LatencyTarget;
use super::{Choice, JobEvent, Notice, Options, View};
use crate::units::{Hertz, Setting};

/// How long the clock is kept after a request. A server that announces arrivals gets it back
/// within milliseconds, and another only once a request has finished without it.
const ANNOUNCED_PATIENCE: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(5);
/// Patience doubles each time that letting go makes a request late, up to this many times.
const MOST_DOUBLINGS: u32 = 5;
/// An arrival whose end is never reported is forgotten after this many targets, or this long.
const LOST_AFTER: (f64, f64) = (10.0, 10.0);
const MOST_IN_FLIGHT: usize = 1024;
/// Changes of clock are told less and less often, and warnings repeated, at most this far apart.
const QUIET_TIME: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct Serving {
    target: Option<LatencyTarget>,
    percentile: Percentile,
    /// The job's own order named a target, so it is a server before its first request.
    is_declared: bool,
    /// A fixed clock applies, and no target outranks it.
    is_fixed: bool,
    controller: Option<Box<LatencyController>>,
    requests: u64,
    latencies: Latencies,
    miss_causes: MissCauses,
    has_reported: bool,
    announces: bool,
    /// When the requests in flight were announced.
    in_flight_s: VecDeque<f64>,
    heard_at: Option<Duration>,
    doublings: u32,
    is_resting: bool,
    clock: Option<Hertz>,
    shortfall: Shortfall,
    /// The clock last told, when the next may be, and the wait before that.
    told: (Option<Hertz>, Duration, Duration),
    warned_at: Option<Duration>,
}

impl Serving {
    pub fn configure(&mut self, own: &Options, defaults: &Options) {
        let options = own.or(defaults);
        self.percentile = options.latency_percentile.unwrap_or_default();
        self.is_declared = own.latency_target.is_some();
        let latency = options.latency_target.filter(|_| self.is_declared || own.fixed_hz.is_none());
        self.target = latency.map(|latency| LatencyTarget {
            latency_s: latency.seconds(),
            percentile: self.percentile,
        });
        self.is_fixed = self.target.is_none() && options.fixed_hz.is_some();
        self.told = Default::default();
    }

    /// Whether the job is a server, whose clock is chosen here.
    pub fn is_in_charge(&self) -> bool {
        (self.is_declared || self.has_reported) && !self.is_fixed
    }

    pub fn is_resting(&self) -> bool {
        self.is_resting
    }

    pub fn wants(&self) -> Option<Hertz> {
        self.clock
    }

    /// `view` is None while the governor lacks the board.
    pub fn hear(&mut self, now: Duration, event: &JobEvent, view: Option<&View>) -> Option<Notice> {
        (self.has_reported, self.heard_at) = (true, Some(now));
        let was_resting = std::mem::take(&mut self.is_resting);
        let JobEvent::Request { latency_s } = *event else {
            self.arrive(now, view);
            return None;
        };
        let was_announced = self.in_flight_s.pop_front().is_some();
        self.requests += 1;
        let latency_s = latency_s?;
        self.latencies.add(latency_s);
        let (view, target) = view.zip(self.target)?;
        let controller = self.controller.get_or_insert_with(|| Box::new(LatencyController::new()));
        if !was_announced {
            controller.arrive(view, now.as_secs_f64() - latency_s);
        }
        controller.finish(view, target, latency_s);
        let is_late = latency_s > target.latency_s;
        if is_late {
            self.miss_causes.add(MissCause::of(view, self.clock));
        }
        if was_resting && is_late {
            self.doublings = MOST_DOUBLINGS.min(self.doublings + 1);
        }
        if self.clock != Some(view.capabilities.cap) {
            self.shortfall = Shortfall::default();
        }
        let is_missed = self.shortfall.add(now.as_secs_f64(), target, is_late);
        (is_missed && self.may_warn(now, QUIET_TIME)).then(|| Notice::Warning(missed(view, target)))
    }

    fn arrive(&mut self, now: Duration, view: Option<&View>) {
        self.announces = true;
        if self.in_flight_s.len() < MOST_IN_FLIGHT {
            self.in_flight_s.push_back(now.as_secs_f64());
        }
        if let Some((view, target)) = view.zip(self.target) {
            let controller =
                self.controller.get_or_insert_with(|| Box::new(LatencyController::new()));
            controller.arrive(view, now.as_secs_f64());
            controller.see_backlog(view, target, self.in_flight_s.len());
        }
    }

    pub fn tick(&mut self, view: &View) -> Option<Notice> {
        self.is_resting = self.is_silent(view.now)
            && !self
                .controller
                .as_mut()
                .is_some_and(|controller| controller.expects_requests(view));
        let Some(target) = self.target else {
            // Another job's pin would shut the stock governor out.
            self.clock = (!view.alone).then_some(view.capabilities.cap);
            return self.may_warn(view.now, Duration::MAX).then(|| Notice::Warning(aimless(view)));
        };
        if self.is_resting {
            return None;
        }
        self.controller.iter_mut().for_each(|controller| controller.tick(view, target));
        self.clock = Some(
            self.controller
                .as_ref()
                .map_or(view.capabilities.cap, |controller| controller.clock(view)),
        );
        let (told, next_at, wait) = self.told;
        (self.clock != told && view.now >= next_at).then(|| {
            let wait = (wait * 2).clamp(Duration::from_secs(1), QUIET_TIME);
            self.told = (self.clock, view.now + wait, wait);
            Notice::Chose(Choice::new(
                Setting::gpu(self.clock),
                format!("to hold {target}"),
                view.capabilities,
            ))
        })
    }

    fn is_silent(&mut self, now: Duration) -> bool {
        let target_s = self.target.map_or(0.0, |target| target.latency_s);
        let lost_s = now.as_secs_f64() - (LOST_AFTER.0 * target_s).max(LOST_AFTER.1);
        while self.in_flight_s.front().is_some_and(|at_s| *at_s < lost_s) {
            self.in_flight_s.pop_front();
        }
        // An unannounced request may be running for as long as the target allows.
        let unseen = Duration::from_secs_f64(2.0 * target_s);
        let patience = if self.announces { ANNOUNCED_PATIENCE } else { PATIENCE.max(unseen) };
        self.in_flight_s.is_empty()
            && now - *self.heard_at.get_or_insert(now) >= patience * (1 << self.doublings)
    }

    fn may_warn(&mut self, now: Duration, period: Duration) -> bool {
        let is_due = self.warned_at.is_none_or(|at| now - at >= period);
        self.warned_at = if is_due { Some(now) } else { self.warned_at };
        is_due
    }

    /// None for a job that is no server.
    pub fn served(&self) -> Option<Served> {
        let served = Served {
            requests: self.requests,
            latency_percentile: self.percentile,
            latency_s: self.latencies.at(self.percentile),
            latency_target_s: self.target.map(|target| target.latency_s),
            missed_because: None,
        };
        let missed_because = self.miss_causes.chief().filter(|_| served.is_missed());
        (self.is_declared || self.has_reported).then_some(Served { missed_because, ..served })
    }
}

fn aimless(view: &View) -> String {
    let beside = if view.alone { "" } else { " (or to the top, while another job runs)" };
    format!(
        "the job reports requests but has no latency target, so the clock went back to the stock \
         governor{beside} and no energy is saved on them; give one, as in --latency-target 200ms"
    )
}

fn missed(view: &View, target: LatencyTarget) -> String {
    let cap = view.capabilities.cap;
    let why = match view.applied.clock() {
        Some((clock, _)) if clock < cap => {
            format!(
                "while the power budget holds the GPU at {clock}; raise the budget or the target"
            )
        }
        Some(_) => format!("even at the top clock, {cap}; raise the target or lighten the load"),
        None => "while heat throttles the GPU; cool the board or raise the target".to_owned(),
    };
    let cap_reason = view.capabilities.cap_reason.as_ref().map(|reason| format!(" ({reason})"));
    format!("the latency target, {target}, cannot be met {why}{}", cap_reason.unwrap_or_default())
}
