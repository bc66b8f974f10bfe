//! What a clock costs on a curve, whether or not the curve measured it.

use anyhow::{Result, bail};
use jetgov_core::types::{Goal, Hertz, Joules};
use jetgov_daemon::words::Describe;

use crate::dataset::{Curve, Point};

/// Past a curve's end, energy rises by at least and at most this share of the step in clock. The
/// floor keeps an unmeasured clock from ever winning; the ceiling keeps a noisy last step from
/// outweighing whole curves.
const LEAST_OUTWARD_SLOPE: f64 = 0.1;
const MOST_OUTWARD_SLOPE: f64 = 1.0;

/// A curve's figures at one clock, per unit of its basis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interpolated {
    pub energy_j: Joules,
    /// This is `None` where the curve has no times, and outside its measured range.
    pub time_s: Option<f64>,
    /// Whether the clock lies between the lowest and the highest that the curve measured.
    pub in_range: bool,
}

/// The measurement at `clock`, else a line between its neighbours. Outside the measured range it
/// is a guess that is always worse than the nearest end.
pub fn estimate(curve: &Curve, clock: Hertz) -> Interpolated {
    let mut below = curve.points.range(..=clock).rev();
    let mut above = curve.points.range(clock..);
    let energy_j = match (below.next(), above.next()) {
        (Some(low), Some(high)) => return interpolate(low, high, clock),
        (Some(end), None) => extrapolate(end, below.next(), clock),
        (None, end) => extrapolate(end.expect("a curve has a point"), above.next(), clock),
    };
    Interpolated { energy_j, time_s: None, in_range: false }
}

/// A curve's clocks, judged by a goal. All that learning knows of its goal comes from here.
pub struct Judge<'a> {
    curve: &'a Curve,
    goal: Goal,
    /// The measured clock that serves the goal best, and of equals the faster.
    pub best_hz: Hertz,
}

impl<'a> Judge<'a> {
    pub fn new(curve: &'a Curve, goal: Goal) -> Self {
        let mut judge = Self { curve, goal, best_hz: curve.top().0 };
        let allowed = curve.points.keys().rev().filter(|clock| judge.overshoot(**clock) == 0.0);
        let best = allowed.min_by(|a, b| judge.cost(**a).total_cmp(&judge.cost(**b)));
        judge.best_hz = best.copied().unwrap_or(judge.best_hz);
        judge
    }

    /// How far the cost of `clock` lies above the least that keeps the bound: 0.05 is 5%.
    pub fn regret(&self, clock: Hertz) -> f64 {
        (self.cost(clock) / self.cost(self.best_hz) - 1.0).max(0.0)
    }

    /// As [`Self::regret`], and negative where the stock governor beats every clock.
    pub fn stock_regret(&self) -> Option<f64> {
        let Point { energy_j, time_s, .. } = self.curve.stock?;
        let cost = self.goal.objective.cost(energy_j, time_s.unwrap_or(f64::NAN));
        Some(cost / self.cost(self.best_hz) - 1.0).filter(|regret| regret.is_finite())
    }

    /// The stock governor's figures, where it keeps the bound and beats every clock.
    pub fn better_stock(&self) -> Option<Point> {
        let is_within = |stock: &Point| {
            let time_s = stock.time_s.unwrap_or(f64::NAN);
            self.goal.time_limit().is_none_or(|it| time_s <= it * self.time_s(self.curve.top().0))
        };
        self.curve
            .stock
            .filter(is_within)
            .filter(|_| self.stock_regret().is_some_and(|it| it < 0.0))
    }

    /// How far `clock` is past the slowdown bound, as a share of the top clock's time.
    pub fn overshoot(&self, clock: Hertz) -> f64 {
        let past = |limit| self.time_s(clock) / self.time_s(self.curve.top().0) - limit;
        self.goal.time_limit().map_or(0.0, past).max(0.0)
    }

    /// The regret, with a broken bound counted as worse than any energy that it could save.
    pub(super) fn loss(&self, clock: Hertz) -> f64 {
        let overshoot = self.overshoot(clock);
        if overshoot > 0.0 { 1.0 + overshoot } else { self.regret(clock) }
    }

    fn cost(&self, clock: Hertz) -> f64 {
        let energy_j = estimate(self.curve, clock).energy_j;
        if self.goal.is_default() {
            energy_j.0
        } else {
            self.goal.objective.cost(energy_j, self.time_s(clock))
        }
    }

    /// Outside the measured range, the worst that a job can do.
    fn time_s(&self, clock: Hertz) -> f64 {
        let end = clock.nearest(self.curve.points.keys().copied()).unwrap_or(clock);
        let beyond = || Some(self.curve.points[&end].time_s? * (end.mhz() / clock.mhz()).max(1.0));
        estimate(self.curve, clock).time_s.or_else(beyond).unwrap_or(f64::NAN)
    }
}

/// Refuses a goal that needs times on curves that lack them.
pub fn check_times(curves: &[Curve], goal: Goal) -> Result<()> {
    match curves.iter().find(|curve| !goal.is_default() && !curve.is_timed()) {
        Some(curve) => bail!(
            "the goal, {}, needs times, and {:?} ({}) has none; add a time_s column or fill it in, \
             as `jetgov collect` does, or leave out --max-slowdown, --objective and --base-power",
            goal.describe(),
            curve.workload,
            curve.platform.describe()
        ),
        None => Ok(()),
    }
}

/// Adds the goal's base power to `curves`. All else takes their energies as they are.
pub fn with_base(mut curves: Vec<Curve>, goal: Goal) -> Result<Vec<Curve>> {
    if let Some(base) = goal.base_power_w {
        check_times(&curves, goal)?;
        curves.iter_mut().for_each(|curve| curve.add_base(base));
    }
    Ok(curves)
}

type MeasuredCurve<'a> = (&'a Hertz, &'a Point);

fn interpolate(
    (low_hz, low): MeasuredCurve,
    (high_hz, high): MeasuredCurve,
    clock: Hertz,
) -> Interpolated {
    let share = (clock.0 - low_hz.0) as f64 / (high_hz.0 - low_hz.0).max(1) as f64;
    let between = |low: f64, high: f64| low + share * (high - low);
    Interpolated {
        energy_j: Joules(between(low.energy_j.0, high.energy_j.0)),
        time_s: low.time_s.zip(high.time_s).map(|(low, high)| between(low, high)),
        in_range: true,
    }
}

fn extrapolate(
    (&end_hz, end): MeasuredCurve,
    inner: Option<MeasuredCurve>,
    clock: Hertz,
) -> Joules {
    let step = |other: Hertz| end_hz.0.abs_diff(other.0) as f64 / end_hz.min(other).0 as f64;
    let slope = inner.map_or(0.0, |(&hz, inner)| (end.energy_j / inner.energy_j - 1.0) / step(hz));
    Joules(
        end.energy_j.0 * (1.0 + slope.clamp(LEAST_OUTWARD_SLOPE, MOST_OUTWARD_SLOPE) * step(clock)),
    )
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
            let at = |mhz| Judge::new(&curve, Goal::default()).regret(Hertz::from_mhz(mhz));
            assert!(at(300.0) > at(500.0) && at(500.0) > at(600.0));
            assert!(at(1300.0) > at(900.0) && at(900.0) > at(800.0));
            assert!(!estimate(&curve, Hertz::from_mhz(900.0)).in_range);
        }
    }
}
