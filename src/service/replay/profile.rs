//! What a replayed job costs at each setting.

use std::collections::BTreeMap;

use crate::dataset::{Curve, Point};
use crate::policy::Job;
use crate::units::{Hertz, Joules, Setting, Watts};

/// A dataset's runs are cut into steps of this length at the top clock.
const TOP_STEP_S: f64 = 0.15;
/// Assumed where a dataset has no times: the power at the top clock, and the share of a step at
/// that clock that stretches in proportion as the clock falls.
const TOP_POWER_W: f64 = 35.0;
const CLOCK_BOUND_SHARE: f64 = 0.6;

/// The truth about one step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cost {
    pub time_s: f64,
    pub energy_j: Joules,
}

impl Cost {
    pub fn power(self) -> Watts {
        Watts(self.energy_j.0 / self.time_s)
    }
}

#[derive(Clone, Debug)]
pub struct Profile {
    pub job: Job,
    pub tokens_per_step: u64,
    /// The dataset had no times, so they come from the assumptions above.
    pub times_are_modelled: bool,
    clocks: BTreeMap<Hertz, Cost>,
    stock: Cost,
}

impl Profile {
    /// Keeps the ratios between the curve's energies, and between its times where it has them.
    pub fn of(curve: &Curve) -> Self {
        let (top_hz, top) = curve.top();
        let top_time_s =
            top.time_s.filter(|_| curve.points.values().all(|point| point.time_s.is_some()));
        let top_power_w = top_time_s.map_or(TOP_POWER_W, |time_s| top.energy_j.0 / time_s);
        let cost = |clock: Hertz, point: &Point| {
            let modelled = 1.0 + CLOCK_BOUND_SHARE * (top_hz.mhz() / clock.mhz() - 1.0);
            let measured = point.time_s.zip(top_time_s).map(|(time_s, top_s)| time_s / top_s);
            Cost {
                time_s: TOP_STEP_S * measured.unwrap_or(modelled),
                energy_j: Joules(top_power_w * TOP_STEP_S * (point.energy_j / top.energy_j)),
            }
        };
        let features = curve.features;
        Self {
            job: Job { features, labels: curve.labels.clone() },
            tokens_per_step: features
                .batch_size
                .unwrap_or(32)
                .saturating_mul(features.seq_len.unwrap_or(128)),
            times_are_modelled: top_time_s.is_none(),
            clocks: curve
                .points
                .iter()
                .map(|(clock, point)| (*clock, cost(*clock, point)))
                .collect(),
            // Under full load the stock governor goes to the top clock.
            stock: cost(top_hz, &curve.stock.unwrap_or(top)),
        }
    }

    /// Makes the steps longer or shorter, at the same power, so that the slowest lasts `time_s`.
    #[cfg(test)]
    pub fn stretch_steps_to(&mut self, time_s: f64) {
        let factor = time_s / self.clocks.values().map(|cost| cost.time_s).fold(0.0, f64::max);
        for cost in self.clocks.values_mut().chain([&mut self.stock]) {
            *cost =
                Cost { time_s: cost.time_s * factor, energy_j: Joules(cost.energy_j.0 * factor) };
        }
    }

    pub fn clocks(&self) -> Vec<Hertz> {
        self.clocks.keys().copied().collect()
    }

    pub fn energy_per_token(&self, setting: Setting) -> Joules {
        Joules(self.cost(setting).energy_j.0 / self.tokens_per_step as f64)
    }

    pub fn cost(&self, setting: Setting) -> Cost {
        setting.gpu_hz.and_then(|clock| self.clocks.get(&clock)).copied().unwrap_or(self.stock)
    }
}
