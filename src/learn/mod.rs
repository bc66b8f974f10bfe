//! Fitting, cross-validation and model selection.
//!
//! A set of curves is a slice of their indexes, called `rows`. Results follow the order of the
//! curves, which `dataset::load_where` makes the same for any order of lines.

mod baselines;
mod cost;
mod export;
mod folds;
mod samples;
mod selection;
mod split;
mod tree;
mod validation;

use anyhow::Result;
pub use cost::{Interpolated, Judge, check_times, estimate};
pub use folds::Grouping;
use jetgov_core::model::{Model, Scores};
use samples::Samples;
pub use selection::Overrides;
use tree::Tree;
pub use validation::{CandidateTree, HeldOut, TreeMethod};

use crate::dataset::Curve;

#[derive(Clone, Debug, PartialEq)]
pub struct Trained {
    pub model: Model,
    /// Every method's cross-validated regret; empty if all curves are of one workload.
    pub candidates: Vec<CandidateTree>,
    /// What the user should know of the data, each with its remedy.
    pub warnings: Vec<String>,
}

/// Fits the tree to `curves`, which must be of one platform, and scores it against other methods.
pub fn train(curves: &[Curve], overrides: &Overrides) -> Result<Trained> {
    let samples = Samples::new(curves, overrides.goal)?;
    let rows = samples.rows();
    let settings = selection::select(&samples, &rows, overrides);
    let tree = Tree::by_regret(&samples, &rows, settings);
    let candidates = validation::candidates(&samples, overrides);
    let selected = candidates.iter().find(|candidate| candidate.method == TreeMethod::SelectedTree);
    let scores = selected.map_or_else(Scores::default, |candidate| candidate.scores);
    let model = Model { goal: overrides.goal, ..export::model(curves, &tree, settings, scores)? };
    Ok(Trained { model, candidates, warnings: Vec::from_iter(samples.partial_warning()) })
}

/// Each curve's clock, picked without its group. `None` if there are not two such groups.
pub fn held_out(
    curves: &[Curve],
    grouping: Grouping,
    overrides: &Overrides,
) -> Result<Option<HeldOut>> {
    Ok(validation::held_out(&Samples::new(curves, overrides.goal)?, grouping, overrides))
}
