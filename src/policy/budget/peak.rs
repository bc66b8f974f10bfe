//! What a server draws while it is busy. Its power of the moment is partly that of idling, and
//! promises room that the next run of requests takes back.

use std::time::Duration;

use super::slope::PowerSlope;
use crate::units::Hertz;

/// A peak is a mean over this long: under the budget's window, so that it is seen in time, and long
/// enough to even out the estimate's swings.
pub const SPAN_S: f64 = 0.6;
/// A peak fades by a step of the clock in about a minute.
const MEMORY: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Peak(Option<(Duration, Hertz, f64)>);

impl Peak {
    /// The recent peak, had it come at `clock`.
    pub fn power_w(&self, now: Duration, clock: Hertz, slope: &PowerSlope) -> f64 {
        self.0.map_or(0.0, |(at, seen_clock, power_w)| {
            let kept = (-(now - at).div_duration_f64(MEMORY)).exp();
            power_w * kept * slope.ratio(seen_clock, clock)
        })
    }

    pub fn see(&mut self, now: Duration, clock: Hertz, power_w: f64, slope: &PowerSlope) {
        if power_w > self.power_w(now, clock, slope) {
            self.0 = Some((now, clock, power_w));
        }
    }
}
