//! What a simulated piece of work costs at each setting.

use std::collections::{BTreeMap, BTreeSet};

use jetgov_core::types::{Cost, Hertz, Joules, Knob, Setting};

use crate::dataset::{Curve, Point};

/// A dataset's runs are cut into steps of this length at the top clock.
const TOP_STEP_S: f64 = 0.15;
/// Assumed where a dataset has no times: the power at the top clock, and the share of a step at
/// that clock that stretches in proportion as the clock falls.
const TOP_POWER_W: f64 = 35.0;
const CLOCK_BOUND_SHARE: f64 = 0.6;

#[derive(Clone, Debug)]
pub struct CostTable {
    /// The cost at every measured setting, and perhaps under the stock governor. There is at least
    /// one.
    costs: BTreeMap<Setting, Cost>,
    /// The highest of each clock.
    pub top: Setting,
    lowest_hz: Option<Hertz>,
}

impl CostTable {
    pub fn new(costs: BTreeMap<Setting, Cost>) -> Self {
        let highest = |top: Setting, knob| {
            top.with(knob, costs.keys().filter_map(|setting| setting.get(knob)).max())
        };
        let lowest_hz = costs.keys().filter_map(|setting| setting.gpu_hz).min();
        Self { top: Knob::ALL.into_iter().fold(Setting::default(), highest), lowest_hz, costs }
    }

    /// The cost of one step. It keeps the ratios between the curve's energies, and between its
    /// times where it has them.
    pub fn of(curve: &Curve) -> Self {
        let (top_hz, top) = curve.top();
        let mut points: BTreeMap<_, _> = curve.pinned_settings().collect();
        let top_time_s = if curve.is_timed() { top.time_s } else { None };
        // Under full load the stock governor goes to the top clock.
        points.insert(Setting::default(), curve.stock.unwrap_or(top));

        let top_power_w = top_time_s.map_or(TOP_POWER_W, |time_s| top.energy_j.0 / time_s);
        let cost = |setting: Setting, point: Point| {
            let clock = setting.gpu_hz.unwrap_or(top_hz);
            let modelled = 1.0 + CLOCK_BOUND_SHARE * (top_hz.mhz() / clock.mhz() - 1.0);
            let measured = point.time_s.zip(top_time_s).map(|(time_s, top_s)| time_s / top_s);
            Cost {
                time_s: TOP_STEP_S * measured.unwrap_or(modelled),
                energy_j: Joules(top_power_w * TOP_STEP_S * (point.energy_j / top.energy_j)),
            }
        };
        Self::new(points.into_iter().map(|(at, point)| (at, cost(at, point))).collect())
    }

    pub fn settings(&self) -> impl Iterator<Item = Setting> {
        self.costs.keys().copied()
    }

    pub fn clocks(&self, knob: Knob) -> Vec<Hertz> {
        let clocks = self.costs.keys().filter_map(|setting| setting.get(knob));
        Vec::from_iter(BTreeSet::from_iter(clocks))
    }

    /// The share of the time that the GPU works rather than waits for the CPU. It is taken to work
    /// throughout at its lowest clock, and for as many cycles at any other.
    pub fn busy_share(&self, setting: Setting) -> f64 {
        let Some((lowest, clock)) = self.lowest_hz.zip(setting.gpu_hz) else { return 1.0 };
        let slowest_s = self.cost(setting.with(Knob::Gpu, Some(lowest))).time_s;
        (slowest_s * lowest.mhz() / clock.mhz() / self.cost(setting).time_s).min(1.0)
    }

    /// A setting that was not measured costs what the nearest does, with a free clock at its top.
    pub fn cost(&self, setting: Setting) -> Cost {
        let knobs = Knob::ALL;
        let filled = |setting: Setting| {
            knobs.iter().fold(setting, |all, &knob| {
                all.with(knob, setting.get(knob).or(self.top.get(knob)))
            })
        };
        let distance = |other: Setting| {
            let pairs = knobs
                .iter()
                .filter_map(|&knob| filled(setting).get(knob).zip(filled(other).get(knob)));
            pairs.map(|(a, b)| (a.mhz() / b.mhz()).ln().abs()).sum::<f64>()
        };
        let nearest = || {
            let distances = self.costs.iter().map(|(other, cost)| (distance(*other), cost));
            distances.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, cost)| cost)
        };
        let found = self.costs.get(&setting).or_else(|| self.costs.get(&filled(setting)));
        *found.or_else(nearest).expect("the table has a cost")
    }
}
