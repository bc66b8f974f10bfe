//! Learns the board's power against the clock and the load, idle time included.

use core::time::Duration;

use super::fit::{RecursiveLeastSquares, terms};
use super::tuning::TUNING;
use crate::measure::{SensorLag, Snapshot};
use crate::policy::View;

pub struct PowerModel {
    /// Of the power over [`prior`], in units of `idle_w`.
    fit: RecursiveLeastSquares<{ TUNING.bumps + 4 }>,
    sensor_lag: SensorLag,
    idle_w: Option<f64>,
    last_w: f64,
    variance: f64,
    requests: f64,
    /// When the last request ended, and how many the sensor had yet to show then.
    unseen: (f64, f64),
    /// The start of the window, and the requests that the sensor had shown by then.
    window: Option<(Snapshot, f64)>,
}

/// The energy of a request before any is measured, against idling for its time at the top clock.
/// It goes as the square of the voltage, plus a leak for as long as the request takes.
fn work(speed: f64) -> f64 {
    1.5 * ((0.6 + 0.4 * speed).powi(2) + 0.05 / speed)
}

/// `load` is the share of the time that the requests would take at the top clock.
fn prior(speed: f64, load: f64) -> f64 {
    1.0 + 0.1 * speed * speed + load * work(speed)
}

fn at(speed: f64, load: f64) -> [f64; TUNING.bumps + 4] {
    let busy = load * work(speed);
    terms(
        &[0.5, 0.2 * speed * speed, 0.7 * busy, busy * (1.0 - speed) * TUNING.trend_share],
        speed,
        TUNING.bump_share * busy,
    )
}

impl PowerModel {
    pub fn new(sensor_lag: SensorLag) -> Self {
        Self {
            sensor_lag,
            fit: RecursiveLeastSquares::new(),
            idle_w: None,
            last_w: 0.0,
            variance: TUNING.first_noise_share * TUNING.first_noise_share,
            requests: 0.0,
            unseen: (0.0, 0.0),
            window: None,
        }
    }

    /// The power at `speed` over that at `present`, less `hope` standard deviations of what is not
    /// known. That hope is what makes it try a clock.
    pub fn ratio(&self, speed: f64, present: f64, load: f64, hope: f64) -> f64 {
        let (there, here) = (at(speed, load), at(present, load));
        let power = |speed, terms| (prior(speed, load) + self.fit.mean(terms)).max(0.05);
        let std_dev = self.fit.variance(&core::array::from_fn(|i| there[i] - here[i])).sqrt();
        (power(speed, &there) - hope * std_dev) / power(present, &here)
    }

    pub fn count_request(&mut self, now_s: f64) {
        self.requests += 1.0;
        self.unseen = (now_s, self.unseen(now_s) + 1.0);
    }

    fn unseen(&self, now_s: f64) -> f64 {
        self.unseen.1 * libm::exp((self.unseen.0 - now_s) / self.sensor_lag.seconds())
    }

    pub fn interrupt(&mut self) {
        self.window = None;
    }

    /// `speed` has been in force from `since`, and a request takes `top_s` at the top clock.
    pub fn watch(&mut self, view: &View, speed: f64, since: Duration, top_s: f64) {
        self.window.take_if(|(start, _)| start.at < since);
        if view.now < since + self.sensor_lag.settling_time(TUNING.settled_share)
            || self
                .window
                .as_ref()
                .is_some_and(|(start, _)| view.now < start.at + TUNING.power_window)
        {
            return;
        }
        let (end, seen) = (view.snapshot(), self.requests - self.unseen(view.now.as_secs_f64()));
        let Some((start, seen_before)) = self.window.replace((end.clone(), seen)) else { return };
        let measurement = end.since(&start, view.rails());
        if !measurement.marks.is_empty() {
            return;
        }
        let Some(energy) = measurement.energy_j else { return };
        let (power_w, load) =
            (energy.0 / measurement.time_s, (seen - seen_before) * top_s / measurement.time_s);
        // A sensor that is stuck would teach that the clock makes no difference.
        if (core::mem::replace(&mut self.last_w, power_w) - power_w).abs() < 1e-6 {
            return;
        }
        let prior = prior(speed, load);
        let power = power_w / *self.idle_w.get_or_insert(power_w / prior);
        let terms = at(speed, load);
        let expected = (prior + self.fit.mean(&terms)).max(0.2);
        let variance = self.variance * expected * expected;
        // The part of an error that the fit's own doubt does not explain is noise.
        let share = variance / (variance + self.fit.variance(&terms));
        let squared = share * (power / expected - 1.0).powi(2).min(1.0);
        self.variance += (squared.max(TUNING.least_noise_share * TUNING.least_noise_share)
            - self.variance)
            / TUNING.noise_windows;
        self.fit.observe(view.now.as_secs_f64(), &terms, power - prior, variance);
    }
}
