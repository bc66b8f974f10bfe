//! The module's mean power over the last second, with its sensor's lag undone.

use std::collections::VecDeque;
use std::time::Duration;

use crate::measure::without_lag;

/// The budget holds for the mean over any stretch of this length.
const LENGTH: Duration = Duration::from_secs(1);

struct Reading {
    at: Duration,
    power_w: f64,
    /// The smoothed reading, whose rise is far less noisy.
    level_w: f64,
}

/// The readings of the last second and the one before them, the oldest first.
#[derive(Default)]
pub struct Window(VecDeque<Reading>);

impl Window {
    pub fn add(&mut self, at: Duration, power_w: f64, level_w: f64) {
        if self.0.back().is_some_and(|last| at > last.at + LENGTH) {
            self.0.clear();
        }
        self.0.push_back(Reading { at, power_w, level_w });
        while self.0.get(1).is_some_and(|second| second.at + LENGTH <= at) {
            self.0.pop_front();
        }
    }

    /// There is none until a whole second has been seen.
    pub fn mean_w(&self, lag_s: f64) -> Option<f64> {
        let (first, last) = self.0.front().zip(self.0.back())?;
        let time = Some(last.at - first.at).filter(|time| *time >= LENGTH)?;
        let pairs = self.0.iter().zip(self.0.iter().skip(1));
        let read_j = pairs.map(|(before, it)| it.power_w * (it.at - before.at).as_secs_f64()).sum();
        Some(without_lag(read_j, last.level_w - first.level_w, lag_s) / time.as_secs_f64())
    }
}
