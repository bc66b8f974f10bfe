//! Keeps the mean power of every second under a budget.

mod idle_detector;
mod overcurrent;
mod sensor_check;
mod window;

use std::time::Duration;

use self::idle_detector::IdleDetector;
pub(crate) use self::overcurrent::Alarms;
use self::overcurrent::Overcurrent;
use self::sensor_check::{SensorCheck, SensorReading};
use self::window::Window;
use super::feedback::{Feedback, Scene};
use super::ladder::Ladder;
use super::tuning::TUNING;
use crate::measure::{AlarmRates, Sample};
use crate::outcome::Warning;
use crate::types::{Capabilities, Ceiling, Hertz, Limit, Watts};

pub struct Budget {
    pub limit: Watts,
    pub feedback: Feedback,
    window: Window,
    /// The estimated mean power of the last second.
    pub mean_w: Option<f64>,
    lag_s: f64,
    /// The controller looks ahead for a Jetson's lag, and would swing on a quicker sensor. So this much
    /// is added to a card's, with the last reading that this gave.
    added_lag_s: f64,
    lagged: Option<(Duration, f64)>,
    pub idle_detector: IdleDetector,
    /// The check for a frozen sensor. It runs only while the readings are under the budget.
    sensor_check: Option<SensorCheck>,
    overcurrent: Overcurrent,
}

impl Budget {
    pub fn new(now: Duration, limit: Watts, board: &Capabilities, ladder: &Ladder) -> Self {
        let mut feedback = Feedback::new(&TUNING.power, now);
        if board.platform.rails.is_empty() {
            feedback.go_blind(ladder);
        }
        let lag_s = board.sensor_lag.seconds().max(TUNING.least_lag_s);
        Self {
            limit,
            feedback,
            window: Window::default(),
            mean_w: None,
            lag_s,
            added_lag_s: lag_s - board.sensor_lag.seconds(),
            lagged: None,
            idle_detector: IdleDetector::new(now),
            sensor_check: None,
            overcurrent: Overcurrent::default(),
        }
    }

    /// The ceiling, without the dips that only test something.
    pub fn ceiling(&self, now: Duration, ladder: &Ladder) -> Ceiling {
        let own = ladder.ceiling(self.feedback.rung, Limit::PowerBudget(self.limit));
        Ceiling {
            gpu_hz: self.overcurrent.bar(now).map_or(own.gpu_hz, |bar| bar.min(own.gpu_hz)),
            ..own
        }
    }

    pub fn dip(&self) -> Option<Hertz> {
        self.overcurrent
            .dip()
            .into_iter()
            .chain(self.sensor_check.as_ref().and_then(SensorCheck::dip))
            .min()
    }

    pub fn consider_dip(&mut self, from: Option<Hertz>, board: &Capabilities, alarms: &AlarmRates) {
        self.overcurrent.consider_dip(from, board, alarms);
    }

    pub fn frozen_since(&self) -> Option<Duration> {
        self.sensor_check.as_ref()?.frozen_since()
    }

    pub fn doubted_since(&self) -> Option<Duration> {
        self.sensor_check.as_ref()?.doubted_since()
    }

    pub fn blindness(&self) -> Option<Warning> {
        let is_frozen = self.frozen_since().is_some();
        self.feedback.is_blind.then_some(Warning::BudgetBlind { budget: self.limit, is_frozen })
    }

    /// Gives since when the sensor has been frozen, if that is news. A reading that is frozen above the
    /// budget needs no check, as it brings the lowest clock.
    pub fn check_sensor(
        &mut self,
        now: Duration,
        sample: &Sample,
        rails: &[String],
        has_idled: bool,
        ladder: &Ladder,
    ) -> Option<Duration> {
        // The other rails may well move while the GPU's is frozen.
        let gpu_rail = rails.iter().find(|label| label.contains("GPU")).map(std::slice::from_ref);
        let (power, clock) = (sample.power(rails)?, sample.gpu_hz?);
        let Watts(reading_w) = sample.power(gpu_rail.unwrap_or(rails))?;
        let was_frozen = self.frozen_since().is_some();
        if power > self.limit && !was_frozen {
            self.sensor_check = None;
            return None;
        }
        let check = self
            .sensor_check
            .get_or_insert_with(|| SensorCheck::new(now, reading_w, ladder.gpu_clocks()));
        let is_near_budget = power.0 > TUNING.idle_power_share * self.limit.0;
        check.see(
            now,
            SensorReading { reading_w, clock, load: sample.load, is_near_budget, has_idled },
        );
        check.frozen_since().filter(|_| !was_frozen).inspect(|_| self.feedback.go_blind(ladder))
    }

    fn lag(&mut self, now: Duration, power_w: f64) -> f64 {
        let last = self.lagged.filter(|_| self.added_lag_s > 0.0);
        let lagged_w = last.map_or(power_w, |(at, last_w)| {
            power_w + (last_w - power_w) * libm::exp(-(now - at).as_secs_f64() / self.added_lag_s)
        });
        self.lagged = Some((now, lagged_w));
        lagged_w
    }

    /// Takes a reading of module power.
    pub fn record(&mut self, scene: Scene, power: Option<Watts>, is_busy: bool, alarms: Alarms) {
        let Scene { now, ladder, running, .. } = scene;
        self.idle_detector.see(now, power, is_busy, self.limit);
        if alarms.follow_clock {
            let clocks = ladder.gpu_clocks();
            let lower = clocks.iter().rfind(|clock| ladder.height_of(**clock) < running);
            self.overcurrent.alarm(now, *lower.unwrap_or(&clocks[0]));
        }
        // A running module never draws nothing.
        let power_w = power.map(|power| power.0).filter(|power_w| *power_w > 0.0);
        let power_w = power_w.map(|power_w| self.lag(now, power_w));
        let Some((outlook, power_w)) = self.feedback.read(scene, power_w).zip(power_w) else {
            self.mean_w.take_if(|_| self.feedback.is_blind);
            return;
        };
        let room = TUNING.aim_share - outlook.expected / self.limit.0;
        let reach = (libm::log(self.limit.0 / outlook.level) / TUNING.power_slope).max(TUNING.rise);
        self.feedback.steer(scene, outlook, room, running + reach);
        self.window.add(now, power_w, outlook.level);
        self.mean_w = self.window.mean_w(self.lag_s);
        self.feedback.judge(scene, self.mean_w.unwrap_or(0.0), self.limit.0);
    }
}
