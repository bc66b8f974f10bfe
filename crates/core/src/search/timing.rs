//! How long one visit to a setting takes.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::tuning::TUNING;
use crate::types::SensorLag;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timing {
    /// This long after each switch or pause is not timed. Without it, the wait is as short as will
    /// do.
    pub settle: Option<Duration>,
    pub window: Duration,
    /// For phases: a window holds whole steps, and waits until the sensor has caught up, since
    /// the small differences between phases would drown in any error of its lag.
    pub whole_steps: bool,
}

impl Default for Timing {
    /// Three rounds of twelve such windows and a warm-up fit into 90 s.
    fn default() -> Self {
        Self { settle: None, window: Duration::from_millis(1700), whole_steps: false }
    }
}

impl Timing {
    pub const OF_PHASES: Self =
        Self { settle: None, window: Duration::from_millis(2250), whole_steps: true };

    pub fn settling_time(self, lag: SensorLag) -> Duration {
        match self.settle {
            Some(settle) => settle,
            None if self.whole_steps => lag.settling_time(TUNING.settled_error),
            None => TUNING.settle,
        }
    }

    /// How long one visit takes, where a pass, or a whole step, takes `each_s`.
    pub fn length_s(self, lag: SensorLag, each_s: f64) -> f64 {
        let settle_s = self.settling_time(lag).as_secs_f64();
        let untimed_s =
            if self.settles(each_s) { (settle_s + each_s / 2.0).max(each_s) } else { 0.0 };
        untimed_s + self.window.as_secs_f64().max(each_s)
    }

    /// Beside a long pass, the moments after a switch are too little to throw it away for.
    pub(super) fn settles(self, each_s: f64) -> bool {
        self.settle.is_some() || self.whole_steps || each_s < TUNING.long_pass_s
    }
}
