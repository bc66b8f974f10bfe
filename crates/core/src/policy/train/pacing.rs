//! Tells a loop that is paced, as by a camera, from one that runs as fast as it can.
//!
//! There are two signs. A paced loop has the same rate at all clocks that are high enough. And it makes
//! up for a long frame with a short one, since its frames end on the camera's beat.

use super::tuning::TUNING;
use crate::fit::Observations;
use crate::measure::{Interval, Trend};
use crate::outcome::Inferred;
use crate::types::{Arm, Hertz};

#[derive(Default)]
pub struct Pacing {
    /// It is None until the evidence has shown it.
    pub is_paced: Option<bool>,
    /// The loop has fallen behind just under the top clock, so no two clocks can show a level rate.
    pub needs_top: bool,
    /// Each frame's time against that of the one before, under the arm of the last frame.
    succession: Trend,
    last: Option<(Arm, f64)>,
    scatter: f64,
    lacks_beat: bool,
    /// It has lacked the beat even at its highest rate, where a camera would have had one.
    never_waits: bool,
}

impl Pacing {
    pub fn hear(&mut self, interval: &Interval) {
        let frame_s = interval.passes.time_s() / interval.passes.count();
        match self.last.replace((interval.arm, frame_s)) {
            Some((arm, last_s)) if arm == interval.arm && (last_s + frame_s).is_finite() => {
                self.succession.add(last_s, frame_s + TUNING.made_up_share * last_s);
            }
            _ => self.succession = Trend::default(),
        }
    }

    /// Takes in the trial that has just ended.
    pub fn review(&mut self, observations: &Observations, top_hz: Hertz) {
        let stock_hz = observations.stock_hz().unwrap_or(top_hz);
        let point = |arm: Arm| {
            Some((arm.setting().gpu_hz.unwrap_or(stock_hz).mhz(), observations.median_pass_s(arm)?))
        };
        let points = Vec::from_iter(observations.arms().into_iter().filter_map(point));
        let Some(least_s) = points.iter().map(|(_, time_s)| *time_s).reduce(f64::min) else {
            return;
        };
        // Uneven frames, such as those of two cameras together, blur the rate of a short trial.
        self.scatter = self.scatter.max(self.succession.scatter());
        let distinct = TUNING.distinct_times.max(1.0 + TUNING.blurred_share * self.scatter);
        let is_slower = |time_s: f64| time_s > distinct * least_s;
        let lacks_beat = self.succession.sure_rise(TUNING.succession_std_errors).is_some();
        let last_s = self.last.and_then(|(arm, _)| observations.median_pass_s(arm));
        self.lacks_beat |= lacks_beat;
        self.never_waits |= lacks_beat && last_s.is_some_and(|time_s| !is_slower(time_s));
        let is_level = |(low_mhz, low_s): (f64, f64), (high_mhz, high_s): (f64, f64)| {
            let tolerance = TUNING.paced_elasticity * libm::log(high_mhz / low_mhz);
            high_mhz >= TUNING.distinct_clocks * low_mhz
                && low_s.max(high_s) <= least_s * (1.0 + tolerance.min(Inferred::TOLERANCE))
        };
        let has_level = points.iter().any(|low| points.iter().any(|high| is_level(*low, *high)));
        let is_stock_slower = observations.median_pass_s(Arm::STOCK).is_some_and(is_slower);
        let has_top = points.iter().any(|(mhz, _)| TUNING.distinct_clocks * mhz > top_hz.mhz());
        // A low clock slows a camera too, so only the rate at high ones tells.
        let is_free = is_stock_slower
            || (has_top && points.iter().any(|(_, time_s)| is_slower(*time_s)))
            || (self.needs_top && self.lacks_beat);
        // A loop that mostly waits for the CPU has a level rate too.
        let is_paced = has_level && !(is_stock_slower && self.never_waits);
        self.is_paced = (has_level || is_free).then_some(is_paced);
    }
}
