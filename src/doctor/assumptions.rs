//! A board's figures, each beside what the simulator covers. A snapshot keeps all of this, so it
//! holds only numbers and fixed words.

use jetgov_core::measure::Estimate;
use jetgov_core::types::{Hertz, Limits};
use serde::Serialize;

use super::estimates::{self, Found};
use super::missing::Missing;
use super::trace::{Shortfall, TestTrace};
use crate::sim::Physics;

/// cur_freq shows a switch this much after it acts (arXiv 2606.16106).
const READ_BACK_S: f64 = 0.002;
/// A load that gains less from the high clock does not follow it.
const LEAST_SPEED_RATIO: f64 = 1.05;
/// A figure within this share of its range's end is not told from it, however small its margin.
const TOLERANCE: f64 = 0.02;
/// A job's power wanders by this share, so a range that rests on it is that much wider.
const WANDER: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Below,
    Above,
}

#[derive(Clone, Debug, Serialize)]
pub struct Figure {
    pub value: Option<f64>,
    pub margin: Option<f64>,
    /// Why there is no value.
    pub why_not: Option<Missing>,
    /// This is None where it rests on a figure that is missing.
    pub covered: Option<[f64; 2]>,
    pub outside: Option<Side>,
}

impl Figure {
    fn new(found: Found, covered: Option<[f64; 2]>) -> Self {
        let outside =
            found.ok().zip(covered).and_then(|(Estimate { mean, margin }, [low, high])| {
                let tolerance = margin.unwrap_or(0.0).max(TOLERANCE * mean);
                let above = (mean - tolerance > high).then_some(Side::Above);
                above.or((mean + tolerance < low).then_some(Side::Below))
            });
        let (value, margin) = (found.ok().map(|it| it.mean), found.ok().and_then(|it| it.margin));
        Self { value, margin, why_not: found.err(), covered, outside }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Assumptions {
    pub low_hz: Hertz,
    pub high_hz: Hertz,
    pub rounds: usize,
    /// Why there were no more.
    pub cut_short: Option<String>,
    pub low_power_w: Option<f64>,
    pub high_power_w: Option<f64>,
    pub sensor_lag_s: Figure,
    pub sensor_step_w: Figure,
    pub sensor_noise_w: Figure,
    pub switch_s: Figure,
    pub speed_ratio: Figure,
    pub idle_capped_w: Figure,
    pub idle_pinned_w: Figure,
    pub overcurrent_idle_per_s: Figure,
    pub overcurrent_low_per_s: Figure,
    pub overcurrent_high_per_s: Figure,
    pub overcurrent_grows: bool,
}

impl Assumptions {
    pub fn of(trace: &TestTrace, clocks: Limits) -> Self {
        let covered = Physics::COVERED;
        let [lag, step, noise, idle] =
            [covered.sensor_lag_s, covered.sensor_step, covered.sensor_noise, covered.idle_power]
                .map(|range| <[f64; 2]>::from(range.into_inner()));
        // Rounding to a step adds a twelfth of its square to the variance.
        let noise = [0, 1].map(|end| step[end] * (noise[end].powi(2) + 1.0 / 12.0).sqrt());
        let (least_switch_s, most_switch_s) = covered.switch_latency_s.into_inner();
        let [low_power_w, high_power_w] =
            [0, 1].map(|side| estimates::working_power_w(trace, side));
        let capped = estimates::idle_power_w(trace, &trace.idle_capped);
        let alarms = |found| Figure::new(found, Some([0.0, covered.overcurrent_per_s]));
        Self {
            low_hz: clocks.min,
            high_hz: clocks.max,
            rounds: trace.rounds.len(),
            cut_short: trace.shortfall.map(Shortfall::cause),
            low_power_w,
            high_power_w,
            sensor_lag_s: Figure::new(estimates::sensor_lag_s(trace), Some(lag)),
            sensor_step_w: Figure::new(
                estimates::sensor_step_w(trace),
                shares_of(step, high_power_w),
            ),
            sensor_noise_w: Figure::new(
                estimates::sensor_noise_w(trace),
                shares_of(noise, high_power_w),
            ),
            switch_s: Figure::new(
                estimates::switch_s(trace),
                Some([least_switch_s, most_switch_s + READ_BACK_S]),
            ),
            speed_ratio: Figure::new(
                estimates::speed_ratio(trace).and_then(conclusive),
                Some([LEAST_SPEED_RATIO, clocks.max.mhz() / clocks.min.mhz()]),
            ),
            idle_capped_w: Figure::new(capped, shares_of(idle, low_power_w)),
            idle_pinned_w: Figure::new(
                estimates::idle_power_w(trace, &trace.idle_pinned),
                shares_of([1.0, 1.0 + covered.pinned_idle_rise], capped.ok().map(|it| it.mean)),
            ),
            overcurrent_idle_per_s: alarms(estimates::idle_overcurrent_per_s(trace)),
            overcurrent_low_per_s: alarms(estimates::overcurrent_per_s(trace, 0)),
            overcurrent_high_per_s: alarms(estimates::overcurrent_per_s(trace, 1)),
            overcurrent_grows: estimates::overcurrent_grows(trace),
        }
    }
}

fn shares_of([low, high]: [f64; 2], power_w: Option<f64>) -> Option<[f64; 2]> {
    power_w.map(|power_w| [low * power_w * (1.0 - WANDER), high * power_w * (1.0 + WANDER)])
}

/// A ratio must show either that speed follows the clock or that it does not.
fn conclusive(ratio: Estimate) -> Found {
    let tolerance = ratio.margin.unwrap_or(0.0).max(TOLERANCE * ratio.mean);
    let tells = ratio.mean - tolerance > 1.0 || ratio.mean + tolerance < LEAST_SPEED_RATIO;
    if tells { Ok(ratio) } else { Err(Missing::UnevenSteps) }
}
