//! Finds a node's split: linfa-trees proposes a threshold for each feature, and regret decides.
//!
//! linfa-trees 0.8.1 is asked only for stumps, on the node's own curves, since below its root it
//! misses splits. Its leaves (ties follow hash order) and its prediction (`<` where it fitted `<=`)
//! are never used. It also adds up its classes in hash order; with two classes and whole-number
//! weights, that order cannot change a result.

use std::cmp::Reverse;

use jetgov_core::model::Condition;
use jetgov_core::types::{Hertz, Value};
use linfa::Dataset;
use linfa::traits::Fit;
use linfa_trees::DecisionTree;
use ndarray::{Array1, Array2};

use super::samples::{FeatureColumn, Samples, comparable};

/// Up to here an `f32` holds every whole number.
const TOTAL_WEIGHT: usize = 1 << 24;

/// The curves of a node that have a column's feature, in the order of its value.
pub struct Sorted<'a> {
    column: &'a FeatureColumn,
    pub rows: Vec<usize>,
    /// Where in `rows` each run of one value ends.
    pub ends: Vec<usize>,
}

impl<'a> Sorted<'a> {
    pub fn new(column: &'a FeatureColumn, rows: &[usize]) -> Self {
        let mut known: Vec<_> =
            rows.iter().filter_map(|&row| Some((column.values[row]?, row))).collect();
        known.sort_unstable();
        let runs = known.chunk_by(|a, b| a.0 == b.0);
        let ends = runs.scan(0, |end, run| {
            *end += run.len();
            Some(*end)
        });
        Self { column, ends: ends.collect(), rows: known.iter().map(|&(_, row)| row).collect() }
    }

    /// The places where `rows` can be cut with `min_leaf` curves on either side.
    pub fn cuts(&self, min_leaf: usize) -> impl Iterator<Item = usize> {
        self.ends.iter().copied().filter(move |&end| end.min(self.rows.len() - end) >= min_leaf)
    }

    /// The condition that holds for the curves before `cut`.
    pub fn condition(&self, cut: usize) -> Condition {
        let value = |at: usize| self.column.values[self.rows[at]].expect("only known values");
        let limit = || Value::Count(round_between(value(cut - 1), value(cut)));
        Condition { feature: self.column.feature, value: self.column.kind.unwrap_or_else(limit) }
    }
}

/// The split of `rows`, whose own clock is `gpu_hz`, that leaves the least regret.
///
/// A split that gains nothing is still made, because the next may gain, as with XOR.
pub fn by_regret<'a>(
    samples: &Samples,
    columns: impl Iterator<Item = &'a FeatureColumn>,
    rows: &[usize],
    gpu_hz: Hertz,
    min_leaf: usize,
) -> Option<Condition> {
    let proposals = columns.filter_map(|column| {
        let sorted = Sorted::new(column, rows);
        let middle =
            sorted.cuts(min_leaf).min_by_key(|cut| (2 * cut).abs_diff(sorted.rows.len()))?;
        let (cut, purity) = stump(samples, &sorted, min_leaf).unwrap_or((middle, 0.0));
        let (yes, no) = sorted.rows.split_at(cut);
        // Curves without the feature stop at this node, and keep its clock.
        let stopped = rows.iter().filter(|&&row| column.values[row].is_none());
        let stopped: f64 = stopped.map(|&row| samples.regret(row, gpu_hz)).sum();
        let regret = samples.choose(yes).regret + samples.choose(no).regret + stopped;
        let rank = (comparable(regret), Reverse((sorted.rows.len(), (purity * 1e5) as u32)));
        Some((rank, sorted.condition(cut)))
    });
    proposals.min_by_key(|&(rank, _)| rank).map(|(_, condition)| condition)
}

/// linfa's cut of `sorted` and its fall in Gini impurity; `None` where no cut lowers that.
///
/// Each curve's weight is shared between the classes "slower" and "faster" by its soft label.
fn stump(samples: &Samples, sorted: &Sorted, min_leaf: usize) -> Option<(usize, f64)> {
    let labels = || sorted.rows.iter().map(|&row| samples.soft_labels[row]);
    let least = labels().reduce(f64::min)?;
    let most = labels().reduce(f64::max)?;
    let curve_weight = (TOTAL_WEIGHT / sorted.rows.len()).max(1);
    let scale = curve_weight as f64 / (most - least).max(1e-9);

    // Curves that share a value are pooled into one record a class.
    let mut faster = labels().map(|label| ((label - least) * scale) as usize);
    let mut weights = Vec::with_capacity(2 * sorted.ends.len());
    let mut start = 0;
    for &end in &sorted.ends {
        let weight: usize = faster.by_ref().take(end - start).sum();
        weights.extend([((end - start) * curve_weight - weight) as f32, weight as f32]);
        start = end;
    }
    let ranks = Array2::from_shape_fn((weights.len(), 1), |(record, _)| (record / 2) as f64);
    let classes = Array1::from_shape_fn(weights.len(), |record| record % 2 == 1);
    let stump = DecisionTree::params()
        .max_depth(Some(1))
        .min_weight_leaf((min_leaf * curve_weight) as f32)
        .fit(&Dataset::new(ranks, classes).with_weights(weights.into()))
        .expect("the settings are valid");
    // Where both sides have one majority, linfa calls the root a leaf but keeps its split.
    let (_, threshold, fall) = stump.root_node().split();
    (fall > 0.0).then(|| (sorted.ends[threshold as usize], fall))
}

/// The roundest count that is at least `low` and below `high`, in the middle half of that gap on
/// a log scale.
fn round_between(low: u64, high: u64) -> u64 {
    let mean = |a: u64, b: u64| (u128::from(a) * u128::from(b)).isqrt() as u64;
    let middle = mean(low, high);
    let wanted = mean(low, middle)..=mean(middle, high).min(high - 1);
    let steps = (1..=middle.max(1).ilog10()).rev().map(|power| 10_u64.pow(power));
    let mut rounded = steps.map(|step| (middle + step / 2) / step * step);
    rounded.find(|count| wanted.contains(count)).unwrap_or(middle)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learn::samples::tests::curve;

    #[test]
    fn thresholds_are_round_and_separate_their_neighbours() {
        let gaps = [(12, 30), (128, 256), (44_672_000, 109_483_778), (7, 8), (999, 1000)];
        assert_eq!(gaps.map(|(low, high)| round_between(low, high)), [20, 200, 70_000_000, 7, 999]);
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let [low, gap] = [(); 2].map(|()| 1 + (random.u64(..) >> random.u32(14..64)));
            assert!((low..low + gap).contains(&round_between(low, low + gap)), "{low} + {gap}");
        }
    }

    #[test]
    fn linfa_finds_a_cut_that_changes_no_majority() {
        // Past the second value the fast curves go from none to a third.
        let curves = [(1, 2.0), (1, 2.0), (2, 2.0), (2, 2.0), (3, 2.0), (3, 2.0), (3, 0.5)].map(
            |(layers, energy_j)| {
                let mut curve = curve("a", &[(400.0, 1.0), (800.0, energy_j)]);
                curve.features.layers = Some(layers);
                curve
            },
        );
        let samples = Samples::new(&curves, Default::default()).unwrap();
        let sorted = Sorted::new(&samples.columns[0], &samples.rows());
        assert_eq!(stump(&samples, &sorted, 1).map(|(cut, _)| cut), Some(4));
        assert_eq!(stump(&samples, &sorted, 4), None);
    }
}
