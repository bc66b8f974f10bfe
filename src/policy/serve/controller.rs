//! Chooses the clock for one server: the least power, with a price on each late request.

use std::time::Duration;

use super::LatencyTarget;
use super::error_budget::ErrorBudget;
use super::power_model::PowerModel;
use super::queue::{QueueModel, SATURATED};
use super::rate::ArrivalRate;
use super::seasonality::Seasonality;
use super::service_time::ServiceTimeModel;
use crate::policy::View;
use crate::units::Hertz;

const CHOICE_PERIOD: Duration = Duration::from_millis(900);
/// A clock is kept this long, so that its power can be measured, unless another is far better.
const DWELL: Duration = Duration::from_secs(7);
const FAR_BETTER: f64 = 0.05;
const BETTER: f64 = 0.002;
/// How many standard deviations of doubt count in an untried clock's favour.
const HOPE: f64 = 0.5;
/// Where the sensor can't tell clocks apart the lower one wins, by this much over the whole table.
const TILT: f64 = 0.04;
/// A longer table is thinned.
const MOST_CLOCKS: usize = 24;
/// The top clock comes at once for a latency of this many targets, seen or queued...
const FAR_TOO_LATE: f64 = 3.0;
/// ...or for a run of late requests this unlikely: 3 where none were expected, 14 where 5% were.
const SURPRISE: f64 = 19.0;
/// A late request makes the next one this many times likelier to be late.
const CLUSTERING: f64 = 5.0;
/// With this many times the late requests that are allowed, the top clock is all there is to do.
const HOPELESS: f64 = 4.0;
/// No saving is worth more late requests than the top clock has plus this many times the tail,
/// and with a full account this many more.
const LEEWAY: f64 = 1.0;
const BOLD_LEEWAY: f64 = 1.0;
const ALARM_TIME: Duration = Duration::from_secs(1);

pub struct LatencyController {
    service_time: ServiceTimeModel,
    power_model: PowerModel,
    queue: QueueModel,
    rate: ArrivalRate,
    seasonality: Seasonality,
    error_budget: ErrorBudget,
    finished_s: f64,
    surprise: f64,
    alarm_until: Duration,
    choose_at: Duration,
    /// None for the top clock.
    choice: Option<Hertz>,
    chosen_at: Duration,
    expected: Expected,
}

/// Of a request under the present choice.
#[derive(Clone, Copy, Default)]
struct Expected {
    time_s: f64,
    wait_s: f64,
    late_share: f64,
}

fn speed(clock: Hertz, view: &View) -> f64 {
    clock.mhz() / view.capabilities.table.last().unwrap_or(&clock).mhz()
}

impl LatencyController {
    pub fn new() -> Self {
        Self {
            service_time: ServiceTimeModel::new(),
            power_model: PowerModel::new(),
            queue: QueueModel::default(),
            rate: ArrivalRate::default(),
            seasonality: Seasonality::new(),
            error_budget: ErrorBudget::default(),
            finished_s: f64::NEG_INFINITY,
            surprise: 0.0,
            alarm_until: Duration::ZERO,
            choose_at: Duration::ZERO,
            choice: None,
            chosen_at: Duration::ZERO,
            expected: Expected::default(),
        }
    }

    pub fn clock(&self, view: &View) -> Hertz {
        self.choice.filter(|_| view.now >= self.alarm_until).unwrap_or(view.capabilities.cap)
    }

    pub fn arrive(&mut self, view: &View, arrived_s: f64) {
        self.seasonality.add(view.now.as_secs_f64(), arrived_s);
        if self.rate.add(arrived_s) {
            self.choose_at = view.now;
        }
    }

    pub fn see_backlog(&mut self, view: &View, target: LatencyTarget, in_flight: usize) {
        if in_flight as f64 * self.expected.time_s > FAR_TOO_LATE * target.latency_s {
            self.alarm(view);
        }
    }

    pub fn finish(&mut self, view: &View, target: LatencyTarget, latency_s: f64) {
        let now_s = view.now.as_secs_f64();
        // The GPU turned to this request when it came, or when the one before it left.
        let time_s = latency_s.min(now_s - std::mem::replace(&mut self.finished_s, now_s));
        if let Some((clock, since)) = view.applied.clock()
            && since.as_secs_f64() <= now_s - 0.9 * time_s
        {
            self.service_time.add(now_s, speed(clock, view), time_s);
        }
        self.power_model.count_request(now_s);
        let longest_s = 2.0 * target.latency_s;
        // The queue of an overload says nothing about ordinary times.
        if self.service_time.is_known() && view.now >= self.alarm_until {
            self.queue
                .add((latency_s - time_s).min(longest_s), self.expected.wait_s.min(longest_s));
        }

        let is_late = latency_s > target.latency_s;
        self.error_budget.add(now_s, target, is_late);
        let surprise =
            self.surprise - (CLUSTERING * self.expected.late_share).clamp(1e-3, 0.25).ln();
        self.surprise = if is_late { surprise } else { 0.0 };
        if self.surprise >= SURPRISE || latency_s > FAR_TOO_LATE * target.latency_s {
            self.alarm(view);
        }
    }

    fn alarm(&mut self, view: &View) {
        self.alarm_until = view.now + ALARM_TIME;
    }

    pub fn expects_requests(&mut self, view: &View) -> bool {
        self.seasonality.rise_per_s(view.now.as_secs_f64(), 0.0).is_some_and(|per_s| per_s >= 1.0)
    }

    pub fn tick(&mut self, view: &View, target: LatencyTarget) {
        if view.now < self.choose_at || !self.service_time.is_known() {
            return;
        }
        self.choose_at = view.now + CHOICE_PERIOD;
        let top_s = self.service_time.time_s(1.0, 0.0);
        match view.applied.clock().filter(|_| view.alone) {
            Some((clock, since)) => self.power_model.watch(view, speed(clock, view), since, top_s),
            None => self.power_model.interrupt(),
        }
        let per_s = self.rate.per_s();
        let coming_per_s =
            self.seasonality.rise_per_s(view.now.as_secs_f64(), per_s).unwrap_or(per_s);
        let clock = self.choose(view, target, coming_per_s, (coming_per_s * top_s).min(1.0));
        if self.choice.replace(clock) != Some(clock) {
            self.chosen_at = view.now;
        }
        let time_s = self.service_time.time_s(speed(clock, view), 0.0);
        self.expected = Expected {
            time_s,
            wait_s: QueueModel::mean_wait_s(&self.service_time, time_s, per_s),
            late_share: self.queue.late_share(
                &self.service_time,
                time_s,
                coming_per_s,
                target.latency_s,
            ),
        };
    }

    fn choose(&self, view: &View, target: LatencyTarget, per_s: f64, load: f64) -> Hertz {
        let present = view.capabilities.allow(self.choice.unwrap_or(view.capabilities.cap));
        let present_speed = speed(present, view);
        // Clients that wait for each answer keep the GPU busy at any clock, and slow down with it.
        let may_saturate = self.rate.per_s() * self.service_time.time_s(present_speed, 0.0) > 0.85;
        // The fuller the account, the bolder the choice.
        let (ease, price) = (self.error_budget.ease(), self.error_budget.price());
        // The late requests at a clock, as a multiple of what the percentile allows.
        let tails = |clock| {
            let time_s = self.service_time.time_s(speed(clock, view), 1.0 - 1.5 * ease);
            let late_share =
                self.queue.late_share(&self.service_time, time_s, per_s, target.latency_s);
            (may_saturate || per_s * time_s < SATURATED)
                .then(|| late_share / target.percentile.tail())
        };
        let hopeless = if self.error_budget.is_spent() { 1.0 } else { HOPELESS };
        let Some(least_tails) = tails(view.capabilities.cap).filter(|tails| *tails < hopeless)
        else {
            return view.capabilities.cap;
        };
        let cost = |clock| {
            let tails =
                tails(clock).filter(|tails| *tails <= least_tails + LEEWAY + BOLD_LEEWAY * ease)?;
            let speed = speed(clock, view);
            Some(
                self.power_model.ratio(speed, present_speed, load, HOPE)
                    + TILT * speed
                    + price * tails,
            )
        };
        let clocks = view.capabilities.clocks();
        let thinned = clocks.iter().rev().step_by(clocks.len().div_ceil(MOST_CLOCKS));
        let costs = thinned.filter_map(|clock| Some((*clock, cost(*clock)?)));
        let Some((best, least)) = costs.min_by(|a, b| a.1.total_cmp(&b.1)) else {
            return view.capabilities.cap;
        };
        let margin = if view.now < self.chosen_at + DWELL { FAR_BETTER } else { BETTER };
        if cost(present).is_some_and(|cost| cost < least + margin) { present } else { best }
    }
}
