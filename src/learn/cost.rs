//! What a clock costs on a curve, whether or not the curve measured it.

use crate::dataset::{Curve, Point};
use crate::units::{Hertz, Joules};

/// Past a curve's end, energy rises by at least and at most this share of the step in clock. The
/// floor keeps an unmeasured clock from ever winning; the ceiling keeps a noisy last step from
/// outweighing whole curves.
const OUTWARD_SLOPE: (f64, f64) = (0.1, 1.0);

/// A curve's figures at one clock, per unit of its basis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub energy_j: Joules,
    /// `None` where the curve has no times, and outside its measured range.
    pub time_s: Option<f64>,
    /// Whether the clock lies between the lowest and the highest that the curve measured.
    pub in_range: bool,
}

/// The measurement at `clock`, else a line between its neighbours. Outside the measured range it
/// is a guess that is always worse than the nearest end.
pub fn estimate(curve: &Curve, clock: Hertz) -> Estimate {
    let mut below = curve.points.range(..=clock).rev();
    let mut above = curve.points.range(clock..);
    let energy_j = match (below.next(), above.next()) {
        (Some(low), Some(high)) => return interpolate(low, high, clock),
        (Some(end), None) => extrapolate(end, below.next(), clock),
        (None, end) => extrapolate(end.expect("a curve has a point"), above.next(), clock),
    };
    Estimate { energy_j, time_s: None, in_range: false }
}

/// How far the cost of `clock` lies above the curve's least: 0.05 is 5%.
pub fn regret(curve: &Curve, clock: Hertz) -> f64 {
    regret_of(curve)(clock)
}

/// [`regret`] for many clocks of one curve. All that learning knows of its goal comes from here.
pub(super) fn regret_of(curve: &Curve) -> impl Fn(Hertz) -> f64 {
    let least = curve.best().1.energy_j;
    move |clock| (estimate(curve, clock).energy_j / least - 1.0).max(0.0)
}

type Measured<'a> = (&'a Hertz, &'a Point);

fn interpolate((low_hz, low): Measured, (high_hz, high): Measured, clock: Hertz) -> Estimate {
    let share = (clock.0 - low_hz.0) as f64 / (high_hz.0 - low_hz.0).max(1) as f64;
    let between = |low: f64, high: f64| low + share * (high - low);
    Estimate {
        energy_j: Joules(between(low.energy_j.0, high.energy_j.0)),
        time_s: low.time_s.zip(high.time_s).map(|(low, high)| between(low, high)),
        in_range: true,
    }
}

fn extrapolate((&end_hz, end): Measured, inner: Option<Measured>, clock: Hertz) -> Joules {
    let step = |other: Hertz| end_hz.0.abs_diff(other.0) as f64 / end_hz.min(other).0 as f64;
    let slope = inner.map_or(0.0, |(&hz, inner)| (end.energy_j / inner.energy_j - 1.0) / step(hz));
    Joules(end.energy_j.0 * (1.0 + slope.clamp(OUTWARD_SLOPE.0, OUTWARD_SLOPE.1) * step(clock)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learn::samples::tests::curve;

    #[test]
    fn between_two_measurements_lies_a_line() {
        let curve = curve("a", &[(400.0, 10.0), (800.0, 14.0)]);
        for (mhz, energy_j) in [(400.0, 10.0), (500.0, 11.0), (800.0, 14.0)] {
            let found = estimate(&curve, Hertz::from_mhz(mhz));
            assert_eq!((found.energy_j, found.in_range), (Joules(energy_j), true));
        }
    }

    #[test]
    fn leaving_the_measured_range_never_pays() {
        let falling = curve("a", &[(600.0, 14.0), (800.0, 10.0)]);
        let rising = curve("a", &[(600.0, 10.0), (800.0, 14.0)]);
        for curve in [falling, rising, curve("a", &[(700.0, 10.0)])] {
            let at = |mhz| regret(&curve, Hertz::from_mhz(mhz));
            assert!(at(300.0) > at(500.0) && at(500.0) > at(600.0));
            assert!(at(1300.0) > at(900.0) && at(900.0) > at(800.0));
            assert!(!estimate(&curve, Hertz::from_mhz(900.0)).in_range);
        }
    }
}
