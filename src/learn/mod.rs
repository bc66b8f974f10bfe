//! Fitting, cross-validation and model selection.
//!
//! A set of curves is a slice of their indexes, called `rows`. Results follow the order of the
//! curves, which `dataset::load_where` makes the same for any order of lines.

mod baselines;
mod cost;
mod export;
mod exposure;
mod folds;
mod leaf;
mod samples;
mod selection;
mod split;
mod tree;
mod validation;
mod verdict;

use anyhow::Result;
pub use cost::{Interpolated, Judge, check_times, estimate, with_base};
pub use exposure::was_trained_on;
pub use folds::Grouping;
use jetgov_core::model::{Model, Scores, Settings};
pub use leaf::{LeafCause, LoneLeaf};
use samples::Samples;
pub use selection::Overrides;
use tree::Tree;
pub use validation::{CandidateTree, HeldOut, TreeMethod};
pub use verdict::{Incumbent, Margin, TreeOutcome, TreeVerdict, verdict};

use crate::dataset::Curve;

#[derive(Clone, Debug, PartialEq)]
pub struct Trained {
    pub model: Model,
    /// Every method's cross-validated regret; empty if all curves are of one workload.
    pub candidates: Vec<CandidateTree>,
    /// What [`verdict`] goes by. It is None if there is only one workload.
    pub held_out: Option<HeldOut>,
    /// Why the tree has no rule, where it has none.
    pub lone_leaf: Option<LoneLeaf>,
    /// What the user should know of the data, each with its remedy.
    pub warnings: Vec<String>,
}

/// Fits the tree to `curves`, which must be of one platform, and scores it against other methods.
pub fn train(curves: &[Curve], overrides: &Overrides) -> Result<Trained> {
    let samples = Samples::new(curves, overrides.goal)?;
    let (tree, settings) = grow(&samples, overrides);
    let (candidates, held_out) = validation::candidates(&samples, overrides);
    let selected = candidates.iter().find(|candidate| candidate.method == TreeMethod::SelectedTree);
    let scores = selected.map_or_else(Scores::default, |candidate| candidate.scores);
    let model = Model { goal: overrides.goal, ..export::model(curves, &tree, settings, scores)? };
    let is_lone = tree.split.is_none() && overrides.max_depth != Some(0);
    let lone_leaf = is_lone.then(|| LoneLeaf::of(&samples, overrides.goal));
    Ok(Trained {
        model,
        candidates,
        held_out,
        lone_leaf,
        warnings: Vec::from_iter(samples.partial_warning()),
    })
}

/// The tree that [`train`] gives, without the scores, which take most of its time.
pub fn fit(curves: &[Curve], overrides: &Overrides) -> Result<Model> {
    let (tree, settings) = grow(&Samples::new(curves, overrides.goal)?, overrides);
    Ok(Model { goal: overrides.goal, ..export::model(curves, &tree, settings, Scores::default())? })
}

fn grow(samples: &Samples, overrides: &Overrides) -> (Tree, Settings) {
    let rows = samples.rows();
    let settings = selection::select(samples, &rows, overrides);
    (Tree::by_regret(samples, &rows, settings), settings)
}

/// Each curve's clock, picked without its group. Gives `None` if there are not two such groups.
pub fn held_out(
    curves: &[Curve],
    grouping: Grouping,
    overrides: &Overrides,
) -> Result<Option<HeldOut>> {
    Ok(validation::held_out(&Samples::new(curves, overrides.goal)?, grouping, overrides))
}
