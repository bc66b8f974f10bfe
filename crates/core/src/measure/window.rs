//! Measures one setting over whole steps, once the sensor has caught up with it.

use core::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Measurement, SensorLag, Snapshot};
use crate::policy::View;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timing {
    /// Discarded after each switch or pause. None is as long as the board's sensor needs.
    pub settle: Option<Duration>,
    pub window: Duration,
}

impl Default for Timing {
    /// With a Jetson's 2 s of settling, and up to half a second more to finish a step, 36 such
    /// windows and a warm-up fit into 3 minutes.
    fn default() -> Self {
        Self { settle: None, window: Duration::from_millis(2250) }
    }
}

impl Timing {
    pub fn settling_time(self, lag: SensorLag) -> Duration {
        self.settle.unwrap_or_else(|| lag.settling_time(SETTLED_ERROR))
    }

    /// Of one visit to a setting.
    pub fn length(self, lag: SensorLag) -> Duration {
        self.settling_time(lag).saturating_add(self.window)
    }
}

/// The share of a switch's effect that a settled sensor may still lack.
const SETTLED_ERROR: f64 = 0.01;
const FEWEST_STEPS: u64 = 2;

#[derive(Debug)]
pub struct Window {
    timing: Timing,
    /// When the job began to train at this setting, since the last pause.
    steady_since: Option<Duration>,
    last_step: Duration,
    steps_seen: u32,
    /// The first and the latest step since the sensor settled.
    stretch: Option<(Snapshot, Snapshot)>,
    /// The stretches that pauses have cut off.
    earlier: Option<Measurement>,
    /// Pauses in a row that came before a single step was measured.
    fruitless_pauses: u32,
}

impl Window {
    /// `since` is when the setting took hold, if the job was training then.
    pub fn new(timing: Timing, since: Option<Duration>) -> Self {
        Self {
            timing,
            steady_since: since,
            last_step: since.unwrap_or_default(),
            steps_seen: 0,
            stretch: None,
            earlier: None,
            fruitless_pauses: 0,
        }
    }

    /// Whether the job keeps pausing before anything can be measured.
    pub fn is_starved(&self) -> bool {
        self.fruitless_pauses >= 6
    }

    pub fn pause(&mut self, view: &View) {
        if self.steady_since.take().is_none() {
            return;
        }
        self.steps_seen = 0;
        match self.stretch.take().filter(|(first, latest)| latest.at > first.at) {
            Some((first, latest)) => {
                self.earlier = Some(self.with_earlier(latest.since(&first, view.rails())));
                self.fruitless_pauses = 0;
            }
            None => self.fruitless_pauses += 1,
        }
    }

    /// Takes the end of a step, and gives the window's totals once it is long enough.
    pub fn step(&mut self, view: &View) -> Option<Measurement> {
        if self.was_stall(view.now) || view.meter.stalled_after(self.last_step, view.now) {
            self.pause(view);
        }
        self.last_step = view.now;
        self.steps_seen += u32::from(self.steady_since.is_some());
        let steady_for = view.now - *self.steady_since.get_or_insert(view.now);
        let past_settling =
            steady_for.checked_sub(self.timing.settling_time(view.capabilities.sensor_lag))?;

        let snapshot = view.snapshot();
        let (first, latest) =
            self.stretch.get_or_insert_with(|| (snapshot.clone(), snapshot.clone()));
        *latest = snapshot;
        let (earlier_s, earlier_steps) = self
            .earlier
            .as_ref()
            .map_or((0.0, 0), |measurement| (measurement.time_s, measurement.steps));
        let measured_s = earlier_s + (latest.at - first.at).as_secs_f64();
        // The wait for the first step counts towards the window, so that a sweep's length is known.
        let wanted_s = self.timing.window.as_secs_f64();
        let long_enough = latest.at > first.at
            && earlier_s + past_settling.as_secs_f64() >= wanted_s
            && measured_s >= wanted_s / 2.0
            && earlier_steps + latest.work.steps - first.work.steps >= FEWEST_STEPS;
        let measurement = long_enough.then(|| latest.since(first, view.rails()))?;
        Some(self.with_earlier(measurement))
    }

    /// A job that reports no pauses still has them: a step far longer than those before it.
    fn was_stall(&self, now: Duration) -> bool {
        let usual = self
            .steady_since
            .and_then(|since| (self.last_step - since).checked_div(self.steps_seen));
        usual.is_some_and(|usual| now - self.last_step > usual * 4 + Duration::from_millis(500))
    }

    fn with_earlier(&mut self, measurement: Measurement) -> Measurement {
        match self.earlier.take() {
            Some(earlier) => earlier.joined(measurement),
            None => measurement,
        }
    }
}
