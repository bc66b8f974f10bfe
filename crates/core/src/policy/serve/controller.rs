//! Chooses the clock for one server: the least power, with a price on each late request.

use core::time::Duration;

use super::error_budget::ErrorBudget;
use super::power_model::PowerModel;
use super::queue::QueueModel;
use super::rate::ArrivalRate;
use super::seasonality::Seasonality;
use super::service_time::ServiceTimeModel;
use super::tuning::TUNING;
use crate::measure::SensorLag;
use crate::policy::{LatencyTarget, View};
use crate::units::Hertz;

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
    expected: Forecast,
}

/// Of a request under the present choice.
#[derive(Clone, Copy, Default)]
struct Forecast {
    time_s: f64,
    wait_s: f64,
    late_share: f64,
}

fn speed(clock: Hertz, view: &View) -> f64 {
    clock.mhz() / view.capabilities.table.last().unwrap_or(&clock).mhz()
}

impl LatencyController {
    pub fn new(sensor_lag: SensorLag) -> Self {
        Self {
            service_time: ServiceTimeModel::new(),
            power_model: PowerModel::new(sensor_lag),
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
            expected: Forecast::default(),
        }
    }

    pub fn clock(&self, view: &View) -> Hertz {
        match self.choice {
            Some(clock) if view.now >= self.alarm_until => clock,
            _ => view.capabilities.cap,
        }
    }

    pub fn arrive(&mut self, view: &View, arrived_s: f64) {
        self.seasonality.add(view.now.as_secs_f64(), arrived_s);
        if self.rate.add(arrived_s) {
            self.choose_at = view.now;
        }
    }

    pub fn see_backlog(&mut self, view: &View, target: LatencyTarget, in_flight: usize) {
        if in_flight as f64 * self.expected.time_s > TUNING.far_too_late_targets * target.latency_s
        {
            self.alarm(view);
        }
    }

    pub fn finish(&mut self, view: &View, target: LatencyTarget, latency_s: f64) {
        let now_s = view.now.as_secs_f64();
        // The GPU turned to this request when it came, or when the one before it left.
        let time_s = latency_s.min(now_s - core::mem::replace(&mut self.finished_s, now_s));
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
        let surprise = self.surprise
            - libm::log((TUNING.clustering_factor * self.expected.late_share).clamp(1e-3, 0.25));
        self.surprise = if is_late { surprise } else { 0.0 };
        if self.surprise >= TUNING.surprise_nats
            || latency_s > TUNING.far_too_late_targets * target.latency_s
        {
            self.alarm(view);
        }
    }

    fn alarm(&mut self, view: &View) {
        self.alarm_until = view.now + TUNING.alarm_time;
    }

    pub fn expects_requests(&mut self, view: &View) -> bool {
        self.seasonality.rise_per_s(view.now.as_secs_f64(), 0.0).is_some_and(|per_s| per_s >= 1.0)
    }

    pub fn tick(&mut self, view: &View, target: LatencyTarget) {
        if view.now < self.choose_at || !self.service_time.is_known() {
            return;
        }
        self.choose_at = view.now + TUNING.choice_period;
        let top_s = self.service_time.time_s(1.0, 0.0);
        match view.applied.clock() {
            Some((clock, since)) if view.alone => {
                self.power_model.watch(view, speed(clock, view), since, top_s)
            }
            _ => self.power_model.interrupt(),
        }
        let per_s = self.rate.per_s();
        let coming_per_s =
            self.seasonality.rise_per_s(view.now.as_secs_f64(), per_s).unwrap_or(per_s);
        let clock = self.choose(view, target, coming_per_s, (coming_per_s * top_s).min(1.0));
        if self.choice.replace(clock) != Some(clock) {
            self.chosen_at = view.now;
        }
        let time_s = self.service_time.time_s(speed(clock, view), 0.0);
        self.expected = Forecast {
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
        let may_saturate =
            self.rate.per_s() * self.service_time.time_s(present_speed, 0.0) > TUNING.busy_share;
        // The fuller the account, the bolder the choice.
        let (ease, price) = (self.error_budget.ease(), self.error_budget.price());
        // The late requests at a clock, as a multiple of what the percentile allows.
        let tails = |clock| {
            let time_s = self.service_time.time_s(speed(clock, view), 1.0 - 1.5 * ease);
            let late_share =
                self.queue.late_share(&self.service_time, time_s, per_s, target.latency_s);
            (may_saturate || per_s * time_s < TUNING.saturated_share)
                .then(|| late_share / target.percentile.tail())
        };
        let hopeless = if self.error_budget.is_spent() { 1.0 } else { TUNING.hopeless_tails };
        let Some(least_tails) = tails(view.capabilities.cap).filter(|tails| *tails < hopeless)
        else {
            return view.capabilities.cap;
        };
        let cost = |clock| {
            let tails = tails(clock).filter(|tails| {
                *tails <= least_tails + TUNING.leeway_tails + TUNING.bold_leeway_tails * ease
            })?;
            let speed = speed(clock, view);
            Some(
                self.power_model.ratio(speed, present_speed, load, TUNING.hope_std_devs)
                    + TUNING.tilt_share * speed
                    + price * tails,
            )
        };
        let clocks = view.capabilities.clocks();
        let thinned = clocks.iter().rev().step_by(clocks.len().div_ceil(TUNING.most_clocks));
        let costs = thinned.filter_map(|clock| Some((*clock, cost(*clock)?)));
        let Some((best, least)) = costs.min_by(|a, b| a.1.total_cmp(&b.1)) else {
            return view.capabilities.cap;
        };
        let margin = if view.now < self.chosen_at + TUNING.dwell {
            TUNING.far_better_share
        } else {
            TUNING.better_share
        };
        if cost(present).is_some_and(|cost| cost < least + margin) { present } else { best }
    }
}
