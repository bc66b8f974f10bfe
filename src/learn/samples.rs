//! Curves as tables of numbers, worked out once for all the fits.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use jetgov_core::types::{Feature, Goal, Hertz, Value};
use jetgov_daemon::text::counted;
use ndarray::Array2;

use super::cost;
use crate::dataset::Curve;

/// The longest known table, Thor's, has about 141.
const MAX_CLOCKS: usize = 512;
/// A clock with this regret counts a quarter as much as the best in a curve's soft label.
const SOFTNESS: f64 = 0.02;

pub struct Samples<'a> {
    pub curves: &'a [Curve],
    /// Every clock that some curve measured, ascending.
    pub clocks: Vec<Hertz>,
    /// The features that vary.
    pub columns: Vec<FeatureColumn>,
    /// Where among `clocks` each curve's bottom lies. Unlike the best clock, noise hardly moves it.
    pub soft_labels: Vec<f64>,
    /// The regrets, by curve and clock.
    regrets: Array2<f64>,
}

/// A count, or one kind of a category: 0 for that kind and 1 for any other.
pub struct FeatureColumn {
    pub feature: Feature,
    pub kind: Option<Value>,
    pub values: Vec<Option<u64>>,
}

/// The clock of least regret for some curves, and their summed regret there.
#[derive(Clone, Copy, Debug)]
pub struct BestClock {
    pub gpu_hz: Hertz,
    pub regret: f64,
}

impl<'a> Samples<'a> {
    pub fn new(curves: &'a [Curve], goal: Goal) -> Result<Self> {
        cost::check_times(curves, goal)?;
        let clocks = curves.iter().flat_map(|curve| curve.points.keys().copied());
        let clocks = Vec::from_iter(BTreeSet::from_iter(clocks));
        if clocks.is_empty() {
            bail!("the data has no curve to learn from; measure one with `jetgov collect`");
        }
        if clocks.len() > MAX_CLOCKS {
            bail!(
                "the data has {} different clocks, past the limit of {MAX_CLOCKS}; give the clock \
                 that was set in gpu_hz, not one that was measured",
                clocks.len()
            );
        }
        let judges = curves.iter().map(|curve| cost::Judge::new(curve, goal));
        let regrets = judges.flat_map(|judge| clocks.iter().map(move |clock| judge.loss(*clock)));
        let regrets = Array2::from_shape_vec((curves.len(), clocks.len()), regrets.collect())?;
        if let Some(((row, _), _)) = regrets.indexed_iter().find(|(_, regret)| **regret > 1e9) {
            let workload = &curves[row].workload;
            bail!("the energies of {workload:?} differ a billionfold; give them all in joules");
        }
        let columns = Feature::ALL.iter().flat_map(|&feature| columns(curves, feature)).collect();
        let mut samples = Self { curves, clocks, columns, soft_labels: Vec::new(), regrets };
        samples.soft_labels = (0..curves.len()).map(|row| soft_label(samples.of(row))).collect();
        Ok(samples)
    }

    pub fn rows(&self) -> Vec<usize> {
        (0..self.curves.len()).collect()
    }

    fn of(&self, row: usize) -> &[f64] {
        self.regrets.row(row).to_slice().expect("a row is contiguous")
    }

    pub fn regret(&self, row: usize, clock: Hertz) -> f64 {
        self.of(row)[self.clocks.partition_point(|&other| other < clock)]
    }

    /// Chooses the best clock for `rows`. Of equally good clocks it takes the faster.
    pub fn choose(&self, rows: &[usize]) -> BestClock {
        let mut sums = vec![0.0; self.clocks.len()];
        for &row in rows {
            sums.iter_mut().zip(self.of(row)).for_each(|(sum, regret)| *sum += regret);
        }
        let choices =
            self.clocks.iter().zip(sums).map(|(&gpu_hz, regret)| BestClock { gpu_hz, regret });
        choices.rev().min_by_key(|choice| comparable(choice.regret)).expect("there is a clock")
    }

    pub fn partial_warning(&self) -> Option<String> {
        let ends = [self.clocks[0], self.clocks[self.clocks.len() - 1]];
        let partial = |curve: &&Curve| ends.iter().any(|end| !curve.points.contains_key(end));
        let partial: Vec<_> = self.curves.iter().filter(partial).collect();
        Some(format!(
            "{} (such as {:?}) did not cover {} to {}, so regret past the measured clocks is a \
             guess; finish the sweep with `jetgov collect`",
            counted(partial.len(), "curve"),
            partial.first()?.workload,
            ends[0],
            ends[1]
        ))
    }
}

/// A summed regret as a sort key, so that rounding errors do not break a tie.
pub fn comparable(regret: f64) -> u128 {
    (regret * 1e9 + 0.5) as u128
}

/// The mean position of the clocks, weighted by how near each comes to the best. It avoids `exp`,
/// whose last bit differs between platforms.
fn soft_label(regrets: &[f64]) -> f64 {
    let weights = regrets.iter().map(|regret| 1.0 + regret / SOFTNESS).map(|x| 1.0 / (x * x));
    let moment: f64 = weights.clone().enumerate().map(|(at, weight)| at as f64 * weight).sum();
    moment / weights.sum::<f64>()
}

fn columns(curves: &[Curve], feature: Feature) -> Vec<FeatureColumn> {
    let values = || curves.iter().map(|curve| curve.features.get(feature));
    let distinct: BTreeSet<Value> = values().flatten().collect();
    let column = |kind: Option<Value>| {
        let number = |value| match value {
            Value::Count(count) => count,
            Value::Category(_) => u64::from(Some(value) != kind),
        };
        FeatureColumn { feature, kind, values: values().map(|value| value.map(number)).collect() }
    };
    match distinct.first() {
        _ if distinct.len() < 2 => Vec::new(),
        Some(Value::Count(_)) => vec![column(None)],
        Some(&first) if distinct.len() == 2 => vec![column(Some(first))],
        _ => distinct.iter().map(|&kind| column(Some(kind))).collect(),
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::dataset::{Point, WorkUnit};

    /// A curve without features, from pairs of MHz and joules.
    pub fn curve(workload: &str, points: &[(f64, f64)]) -> Curve {
        let point = |&(mhz, energy)| {
            let energy_j = jetgov_core::types::Joules(energy);
            (Hertz::from_mhz(mhz), Point { energy_j, time_s: None, repeats: 1, margin_pct: None })
        };
        Curve {
            workload: workload.to_owned(),
            labels: Default::default(),
            features: Default::default(),
            platform: Default::default(),
            basis: WorkUnit::Run,
            points: points.iter().map(point).collect(),
            stock: None,
            grid: Default::default(),
        }
    }

    #[test]
    fn the_choice_is_by_regret_and_not_by_vote() {
        let flat = curve("flat", &[(400.0, 100.0), (800.0, 101.0)]);
        let curves = [flat.clone(), flat, curve("steep", &[(400.0, 1.5), (800.0, 1.0)])];
        let samples = Samples::new(&curves, Default::default()).unwrap();
        assert_eq!(samples.choose(&samples.rows()).gpu_hz, Hertz::from_mhz(800.0));
    }

    #[test]
    fn of_tied_clocks_the_faster_is_chosen() {
        let curves = [curve("a", &[(400.0, 1.0), (600.0, 1.0), (800.0, 2.0)])];
        assert_eq!(
            Samples::new(&curves, Default::default()).unwrap().choose(&[0]).gpu_hz,
            Hertz::from_mhz(600.0)
        );
    }
}
