//! A tree while it is being fitted and scored.

use jetgov_core::model::{Condition, Settings};
use jetgov_core::types::{Features, Hertz};

use super::samples::{FeatureColumn, Samples, comparable};
use super::split;
use crate::dataset::Curve;

pub struct Tree {
    pub gpu_hz: Hertz,
    /// The condition, and the trees for yes and for no.
    pub split: Option<(Condition, Box<[Tree; 2]>)>,
}

/// How a kind of tree decides at one node.
pub trait Learner {
    fn clock(&self, rows: &[usize]) -> Hertz;
    fn split(&mut self, rows: &[usize], gpu_hz: Hertz) -> Option<Condition>;
}

/// Splits and clocks by regret, among the columns that `offer` returns for each node.
pub struct ByRegret<'a, Offer> {
    pub samples: &'a Samples<'a>,
    pub min_leaf: usize,
    pub offer: Offer,
}

impl<'a, Offer: FnMut() -> Vec<&'a FeatureColumn>> Learner for ByRegret<'a, Offer> {
    fn clock(&self, rows: &[usize]) -> Hertz {
        self.samples.choose(rows).gpu_hz
    }

    fn split(&mut self, rows: &[usize], gpu_hz: Hertz) -> Option<Condition> {
        let exact = rows.iter().all(|&row| comparable(self.samples.regret(row, gpu_hz)) == 0);
        if exact || rows.len() / 2 < self.min_leaf {
            return None;
        }
        split::by_regret(self.samples, (self.offer)().into_iter(), rows, gpu_hz, self.min_leaf)
    }
}

impl Tree {
    pub fn by_regret(samples: &Samples, rows: &[usize], settings: Settings) -> Self {
        let offer = || samples.columns.iter().collect();
        let mut learner = ByRegret { samples, min_leaf: settings.min_leaf, offer };
        Self::grow(&mut learner, samples.curves, rows, settings.max_depth)
    }

    pub fn grow(
        learner: &mut impl Learner,
        curves: &[Curve],
        rows: &[usize],
        depth: usize,
    ) -> Self {
        let gpu_hz = learner.clock(rows);
        let condition = if depth > 0 { learner.split(rows, gpu_hz) } else { None };
        let split = condition.map(|condition| {
            let sides = divide(curves, rows, condition);
            (condition, Box::new(sides.map(|side| Self::grow(learner, curves, &side, depth - 1))))
        });
        let changes_a_clock = |side: &Self| side.split.is_some() || side.gpu_hz != gpu_hz;
        Self { gpu_hz, split: split.filter(|(_, sides)| sides.iter().any(changes_a_clock)) }
    }

    /// The clock after at most `depth` splits: what a tree grown only so deep would pick.
    pub fn pick(&self, features: &Features, depth: usize) -> Hertz {
        if depth > 0
            && let Some((condition, sides)) = &self.split
            && let Some(holds) = condition.holds(features)
        {
            return sides[usize::from(!holds)].pick(features, depth - 1);
        }
        self.gpu_hz
    }

    #[cfg(test)]
    pub fn depth(&self) -> usize {
        self.split.as_ref().map_or(0, |(_, sides)| 1 + sides[0].depth().max(sides[1].depth()))
    }
}

/// The rows for yes and for no. A curve without the feature is in neither.
pub fn divide(curves: &[Curve], rows: &[usize], condition: Condition) -> [Vec<usize>; 2] {
    [true, false].map(|answer| {
        let answers = |&row: &usize| condition.holds(&curves[row].features) == Some(answer);
        rows.iter().copied().filter(answers).collect()
    })
}

#[cfg(test)]
mod tests {
    use jetgov_core::model::MAX_DEPTH;

    use super::*;
    use crate::learn::baselines::gini_tree;
    use crate::learn::samples::tests::curve;

    /// A 6 × 3 × 4 grid whose best clock is `100 × (1 + label)` MHz.
    fn grid(mut label: impl FnMut(u64, u64, u64) -> u64) -> Vec<Curve> {
        let cell = |index: u64| {
            let (a, b, c) = (index % 6, index / 6 % 3, index / 18);
            let best = label(a, b, c);
            let point = |at: u64| (100.0 * (at + 1) as f64, 10.0 + at.abs_diff(best) as f64);
            let mut curve = curve("a", &[0, 1, 2, 3].map(point));
            curve.features.layers = Some(a + 1);
            curve.features.batch_size = Some(8 << b);
            curve.features.seq_len = Some(64 << c);
            curve
        };
        (0..72).map(cell).collect()
    }

    fn unlimited(curves: &[Curve]) -> Tree {
        let samples = Samples::new(curves, Default::default()).unwrap();
        Tree::by_regret(&samples, &samples.rows(), Settings { max_depth: MAX_DEPTH, min_leaf: 1 })
    }

    #[test]
    fn an_unlimited_tree_fits_any_grid_exactly() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut grids = vec![grid(|a, b, c| (a + b + c) % 2), grid(|a, _, c| (a / 3) ^ (c / 2))];
        grids.extend((0..20).map(|_| grid(|_, _, _| random.u64(..4))));
        for curves in grids {
            let samples = Samples::new(&curves, Default::default()).unwrap();
            let (tree, gini) = (unlimited(&curves), gini_tree(&samples, &samples.rows()));
            for curve in &curves {
                assert_eq!(gini.pick(&curve.features, MAX_DEPTH), curve.best().0);
                assert_eq!(tree.pick(&curve.features, MAX_DEPTH), curve.best().0);
            }
        }
    }

    #[test]
    fn a_simple_rule_gives_a_simple_tree() {
        let tree = unlimited(&grid(|a, _, c| if a < 2 { 0 } else { 2 + c / 3 }));
        assert_eq!(tree.depth(), 2);
        assert_eq!(jetgov_daemon::words::Describe::describe(&tree.split.unwrap().0), "layers ≤ 2");
    }
}
