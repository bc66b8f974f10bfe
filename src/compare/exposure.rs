//! Whether a given model has seen a curve. In doubt, a curve does not count as held out.

use anyhow::Result;

use super::Scope;
use crate::dataset::{self, Curve};
use crate::learn::{self, Overrides};
use crate::model::{Model, Seen};
use crate::workload::Feature;

/// One scope for each of `curves`.
pub fn of(model: &Model, curves: &[Curve]) -> Result<Vec<Scope>> {
    let scope = |seen: bool| if seen { Scope::TrainedOn } else { Scope::Unseen };
    if *model == Model::shipped() {
        let shipped = dataset::shipped();
        let seen = |curve: &Curve| {
            let same =
                |known: &Curve| known.workload == curve.workload || known.points == curve.points;
            shipped.iter().any(same)
        };
        return Ok(curves.iter().map(|curve| scope(seen(curve))).collect());
    }
    if is_fitted_to(model, curves)? {
        return Ok(vec![Scope::TrainedOn; curves.len()]);
    }
    let judged =
        |curve| if is_foreign(model, curve) { Scope::Unseen } else { Scope::PerhapsTrainedOn };
    Ok(curves.iter().map(judged).collect())
}

/// Fitting is deterministic, so the training data gives the same tree again.
fn is_fitted_to(model: &Model, curves: &[Curve]) -> Result<bool> {
    let (max_depth, min_leaf) = (Some(model.settings.max_depth), Some(model.settings.min_leaf));
    Ok(model.tree.curves == curves.len()
        && learn::train(curves, &Overrides { max_depth, min_leaf })?.model.tree == model.tree)
}

/// Whether a feature of `curve` would have widened the range that the model records for it.
fn is_foreign(model: &Model, curve: &Curve) -> bool {
    Feature::ALL.iter().any(|feature| {
        let value = Seen::of(curve.features.get(*feature));
        match (model.features.get(feature), value) {
            (Some(Seen::Range { min, max }), Some(Seen::Range { min: count, .. })) => {
                !(min..=max).contains(&&count)
            }
            (Some(Seen::Kinds(seen)), Some(Seen::Kinds(kind))) => seen.is_disjoint(&kind),
            _ => false,
        }
    })
}
