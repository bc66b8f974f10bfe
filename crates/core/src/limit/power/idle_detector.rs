//! Whether the board idles, so that its sensors can be read seldom.

use std::time::Duration;

use crate::limit::tuning::TUNING;
use crate::types::Watts;

pub struct IdleDetector {
    since: Duration,
    /// The readings of the last moments, smoothed.
    level_w: f64,
}

impl IdleDetector {
    pub fn new(now: Duration) -> Self {
        Self { since: now, level_w: 0.0 }
    }

    /// An idle GPU's load is seldom read, so a rise in power is the first sign of work.
    pub fn see(&mut self, now: Duration, reading: Option<Watts>, is_busy: bool, budget: Watts) {
        let highest_w =
            (TUNING.idle_power_share * budget.0).min(self.level_w + TUNING.wake_share * budget.0);
        if is_busy || reading.is_some_and(|reading| reading.0 > highest_w) {
            self.since = now;
        }
        if let Some(reading) = reading {
            self.level_w += TUNING.idle_gain * (reading.0 - self.level_w);
        }
    }

    pub fn has_lasted(&self, now: Duration) -> bool {
        now >= self.since + TUNING.idle_time
    }
}
