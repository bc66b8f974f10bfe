//! The methods that the tree is measured against.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jetgov_core::model::{Condition, MAX_DEPTH};
use jetgov_core::types::{Features, Hertz};
use ndarray::Array2;

use super::samples::{Samples, comparable};
use super::selection::DEEPEST;
use super::split::Sorted;
use super::tree::{ByRegret, Learner, Tree};

pub const NEIGHBOURS: usize = 3;
pub const FOREST_TREES: usize = 15;
/// The most curves that are searched for neighbours, and that one tree of the forest draws. With
/// these the time grows in proportion to the data.
const MAX_SEARCHED: usize = 2000;
const MAX_DRAWN: usize = 2000;

/// The textbook classifier: each curve is labelled with its best clock, splits lower the Gini
/// impurity until leaves are pure, and a leaf takes its commonest label.
pub fn gini_tree(samples: &Samples, rows: &[usize]) -> Tree {
    let best = |row| samples.choose(&[row]).gpu_hz;
    let label = |row| samples.clocks.binary_search(&best(row)).expect("a measured clock");
    let labels = samples.rows().into_iter().map(label).collect();
    Tree::grow(&mut Gini { samples, labels }, samples.curves, rows, MAX_DEPTH)
}

/// Counts in integers: past two classes, linfa breaks ties between splits anew in every run.
struct Gini<'a> {
    samples: &'a Samples<'a>,
    labels: Vec<usize>,
}

impl Gini<'_> {
    /// The cut that most lowers the summed impurity, and by how much.
    fn best_cut(&self, sorted: &Sorted) -> Option<(usize, u128)> {
        let purity = |counts: &[usize], total: usize| {
            counts.iter().map(|count| count * count).sum::<usize>() as f64 / total as f64
        };
        let total = sorted.rows.len();
        let mut yes = vec![0; self.samples.clocks.len()];
        let mut no = yes.clone();
        sorted.rows.iter().for_each(|&row| no[self.labels[row]] += 1);
        let before = purity(&no, total);
        let mut moved = 0;
        let gains = sorted.cuts(1).map(|cut| {
            for &row in &sorted.rows[moved..cut] {
                yes[self.labels[row]] += 1;
                no[self.labels[row]] -= 1;
            }
            moved = cut;
            (cut, comparable(purity(&yes, cut) + purity(&no, total - cut) - before))
        });
        gains.min_by_key(|&(_, gain)| Reverse(gain))
    }
}

impl Learner for Gini<'_> {
    fn clock(&self, rows: &[usize]) -> Hertz {
        let mut votes = BTreeMap::<_, usize>::new();
        rows.iter().for_each(|&row| *votes.entry(self.labels[row]).or_default() += 1);
        let (label, _) = votes.into_iter().max_by_key(|&(_, count)| count).expect("some rows");
        self.samples.clocks[label]
    }

    fn split(&mut self, rows: &[usize], _: Hertz) -> Option<Condition> {
        if rows.iter().all(|&row| self.labels[row] == self.labels[rows[0]]) {
            return None;
        }
        let proposals = self.samples.columns.iter().filter_map(|column| {
            let sorted = Sorted::new(column, rows);
            self.best_cut(&sorted).map(|(cut, gain)| (sorted.condition(cut), gain))
        });
        proposals.min_by_key(|&(_, gain)| Reverse(gain)).map(|(condition, _)| condition)
    }
}

/// Regret-aware trees on bootstrap samples, each node seeing a random half of the features. The
/// pick is the median of their clocks.
pub fn forest(
    samples: &Samples,
    rows: &[usize],
    min_leaf: usize,
) -> impl Fn(&Features) -> Hertz + use<> {
    let mut random = fastrand::Rng::with_seed(0);
    let grow = |_| {
        let draws = 0..rows.len().min(MAX_DRAWN);
        let drawn: Vec<_> = draws.map(|_| rows[random.usize(..rows.len())]).collect();
        let offer = || random.choose_multiple(&samples.columns, samples.columns.len().div_ceil(2));
        Tree::grow(&mut ByRegret { samples, min_leaf, offer }, samples.curves, &drawn, DEEPEST)
    };
    let trees: Vec<_> = (0..FOREST_TREES).map(grow).collect();
    move |features| {
        let mut picks: Vec<_> = trees.iter().map(|tree| tree.pick(features, DEEPEST)).collect();
        *picks.select_nth_unstable(FOREST_TREES / 2).1
    }
}

/// Gives a function from a row to the clock of least regret for the nearest of `rows`.
pub fn neighbours<'a>(samples: &'a Samples, rows: &[usize]) -> impl Fn(usize) -> Hertz + use<'a> {
    let searched = fastrand::Rng::with_seed(0).choose_multiple(rows.iter().copied(), MAX_SEARCHED);
    let places = places(samples, rows);
    let searched_places = places.select(ndarray::Axis(0), &searched);
    let by_column = searched_places.t().as_standard_layout().into_owned();
    move |row| {
        let mut distances = vec![0.0_f32; searched.len()];
        for (others, own) in by_column.outer_iter().zip(places.row(row)) {
            let others = others.to_slice().expect("a row is contiguous");
            for (distance, other) in distances.iter_mut().zip(others) {
                *distance += (other - own) * (other - own);
            }
        }
        // The bits of a float that is not negative sort as it does.
        let mut nearest: Vec<_> = distances.iter().map(|d| d.to_bits()).zip(&searched).collect();
        let count = NEIGHBOURS.min(nearest.len());
        nearest.select_nth_unstable(count - 1);
        samples.choose(&Vec::from_iter(nearest[..count].iter().map(|(_, row)| **row))).gpu_hz
    }
}

/// Every curve's features on a log scale on which `rows` span 0 to 1; a missing one lies midway.
fn places(samples: &Samples, rows: &[usize]) -> Array2<f32> {
    let mut places = Array2::from_elem((samples.curves.len(), samples.columns.len()), 0.5);
    for (column, mut places) in samples.columns.iter().zip(places.columns_mut()) {
        let known = || rows.iter().filter_map(|&row| column.values[row]);
        let Some((min, max)) = known().min().zip(known().max()).filter(|(min, max)| min < max)
        else {
            continue;
        };
        let log = |value: u64| (value as f64).ln_1p();
        for (place, value) in places.iter_mut().zip(&column.values) {
            *place =
                value.map_or(0.5, |value| (log(value) - log(min)) / (log(max) - log(min))) as f32;
        }
    }
    places
}
