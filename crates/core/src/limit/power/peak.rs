//! What a server draws while it is busy. Its power of the moment is partly that of idling, and
//! promises room that the next run of requests takes back.

use std::time::Duration;

use super::slope::PowerSlope;
use super::tuning::TUNING;
use crate::types::Hertz;

#[derive(Clone, Copy)]
struct SeenPeak {
    at: Duration,
    clock: Hertz,
    power_w: f64,
}

#[derive(Default)]
pub struct Peak(Option<SeenPeak>);

impl Peak {
    /// The recent peak, had it come at `clock`.
    pub fn power_w(&self, now: Duration, clock: Hertz, slope: &PowerSlope) -> f64 {
        self.0.map_or(0.0, |seen| {
            let kept = libm::exp(-(now - seen.at).div_duration_f64(TUNING.peak_fade));
            seen.power_w * kept * slope.ratio(seen.clock, clock)
        })
    }

    pub fn see(&mut self, now: Duration, clock: Hertz, power_w: f64, slope: &PowerSlope) {
        if power_w > self.power_w(now, clock, slope) {
            self.0 = Some(SeenPeak { at: now, clock, power_w });
        }
    }
}
