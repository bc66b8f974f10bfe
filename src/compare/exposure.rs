//! Whether a given model has seen a curve. In doubt, a curve does not count as held out.

use jetgov_core::model::Model;

use super::Scope;
use crate::dataset::{self, Curve};

/// One scope for each of `curves`.
pub fn of(model: &Model, curves: &[Curve]) -> Vec<Scope> {
    // The shipped tree's curves are at hand, so they are known under any name.
    let known = if *model == Model::shipped() { dataset::shipped() } else { Vec::new() };
    let scope = |curve: &Curve| match model.workloads.contains(&curve.workload) {
        _ if known.iter().any(|known| known.points == curve.points) => Scope::TrainedOn,
        Some(true) => Scope::TrainedOn,
        Some(false) => Scope::Unseen,
        None => Scope::PerhapsTrainedOn,
    };
    curves.iter().map(scope).collect()
}
