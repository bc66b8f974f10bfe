//! Chooses a tree's settings from its training curves alone.

use jetgov_core::model::{MAX_DEPTH, Settings};
use jetgov_core::types::Goal;

use super::Grouping;
use super::folds::Folds;
use super::samples::{Samples, comparable};
use super::tree::Tree;

/// The deepest tree that is chosen unasked.
pub const DEEPEST: usize = 8;

/// Settings that the user fixed. The others are chosen.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overrides {
    pub max_depth: Option<usize>,
    pub min_leaf: Option<usize>,
    pub goal: Goal,
}

impl Overrides {
    /// The leaf sizes to try on so many curves, smallest first.
    ///
    /// Fewer than three curves are usually one model's, and such a leaf learns that model by heart.
    /// Only a handful of curves is allowed less, since it could not split at all.
    pub(super) fn min_leaves(&self, curves: usize) -> Vec<usize> {
        let fine = (curves / 3).clamp(1, 3);
        let coarse = curves / 20;
        match self.min_leaf {
            Some(min_leaf) => vec![min_leaf.max(1)],
            None if coarse > fine => vec![fine, coarse],
            None => vec![fine],
        }
    }
}

/// The settings of least mean regret over folds of `rows` grouped by model, else by workload.
/// Ties go to the simpler tree, so with nothing to hold out that is a single leaf.
pub fn select(samples: &Samples, rows: &[usize], overrides: &Overrides) -> Settings {
    let fixed_depth = overrides.max_depth.map(|depth| depth.min(MAX_DEPTH));
    let depths = fixed_depth.map_or(0..=DEEPEST, |depth| depth..=depth);
    let min_leaves = overrides.min_leaves(rows.len());
    let has_choice = fixed_depth.is_none() || min_leaves.len() > 1;
    let by = |grouping| Folds::new(samples.curves, rows, grouping);
    let folds =
        if has_choice { by(Grouping::Model).or_else(|| by(Grouping::Workload)) } else { None };

    let mut scored = Vec::new();
    for &min_leaf in min_leaves.iter().rev() {
        let mut regrets = vec![0.0; depths.clone().count()];
        for (fitted, held) in folds.iter().flat_map(Folds::each) {
            let deepest = Settings { max_depth: *depths.end(), min_leaf };
            let tree = Tree::by_regret(samples, &fitted, deepest);
            for (depth, regret) in depths.clone().zip(&mut regrets) {
                let pick = |row: usize| tree.pick(&samples.curves[row].features, depth);
                *regret += held.iter().map(|&row| samples.regret(row, pick(row))).sum::<f64>();
            }
        }
        let settings = depths.clone().map(|max_depth| Settings { max_depth, min_leaf });
        scored.extend(settings.zip(regrets));
    }
    let best = scored.iter().min_by_key(|(tried, regret)| (comparable(*regret), tried.max_depth));
    best.expect("some settings were tried").0
}
