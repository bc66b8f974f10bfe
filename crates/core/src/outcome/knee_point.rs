//! A U-curve's bottom is flat, so a much faster setting often costs almost nothing.

use serde::{Deserialize, Serialize};

use crate::types::{Cost, Gain, Setting};

/// A knee point takes at most these multiples of the cheapest setting's energy and time.
const MOST_ENERGY: f64 = 1.03;
const MOST_TIME: f64 = 0.9;
/// The advised bound leaves this many percentage points of room. A bound just at a setting's time
/// would rule it out as often as not.
const ROOM_PCT: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct KneePoint {
    #[serde(flatten)]
    pub setting: Setting,
    pub against_best: Gain,
    /// The slowdown bound that would choose this setting.
    pub max_slowdown_pct: f64,
}

impl KneePoint {
    /// The fastest of `others` that is one, beside the `best`.
    pub fn among(
        others: impl Iterator<Item = (Setting, Cost)>,
        best: Cost,
        top: Cost,
    ) -> Option<Self> {
        let is_knee_point = |(_, cost): &(Setting, Cost)| {
            cost.energy_j / best.energy_j <= MOST_ENERGY && cost.time_s / best.time_s <= MOST_TIME
        };
        let (setting, cost) =
            others.filter(is_knee_point).min_by(|a, b| a.1.time_s.total_cmp(&b.1.time_s))?;
        let slowdown_pct = 100.0 * (cost.time_s / top.time_s - 1.0).max(0.0);
        Some(Self {
            setting,
            against_best: Gain::of_ratios(
                cost.energy_j / best.energy_j,
                Some(cost.time_s / best.time_s),
            ),
            max_slowdown_pct: (slowdown_pct + ROOM_PCT).round(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::{Hertz, Joules};

    /// Each is MHz, time and energy. The best comes first, and the top last.
    fn among(points: &[(f64, f64, f64)]) -> Option<(f64, f64)> {
        let point = |&(mhz, time_s, energy): &(f64, f64, f64)| {
            (Setting::gpu(Some(Hertz::from_mhz(mhz))), Cost { time_s, energy_j: Joules(energy) })
        };
        let [best, top] = [0, points.len() - 1].map(|index| point(&points[index]).1);
        let knee_point = KneePoint::among(points.iter().map(point), best, top)?;
        Some((knee_point.setting.gpu_hz?.mhz(), knee_point.max_slowdown_pct))
    }

    #[test]
    fn it_is_the_fastest_setting_that_costs_almost_nothing() {
        let flat = [(400., 2.0, 100.), (600., 1.6, 101.), (800., 1.3, 102.), (1300., 1.0, 130.)];
        assert_eq!(among(&flat), Some((800.0, 32.0)));
    }

    #[test]
    fn a_dear_setting_or_one_that_is_hardly_faster_is_none() {
        assert_eq!(among(&[(400., 2.0, 100.), (500., 1.9, 100.5), (1300., 1.0, 104.)]), None);
    }
}
