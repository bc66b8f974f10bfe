//! A job's way down the tree.

use serde::{Deserialize, Serialize};

use super::{Condition, Model};
use crate::types::{Feature, Features, Hertz};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prediction {
    pub gpu_hz: Hertz,
    /// Each condition from the root down, and whether it held.
    pub path: Vec<(Condition, bool)>,
    /// The feature that the next split needed, where the job stopped short of a leaf.
    pub missing: Option<Feature>,
    /// These three are those of the node where the job stopped.
    pub curves: usize,
    pub saving_pct: Option<f64>,
    pub slowdown_pct: Option<f64>,
    /// The walk down the tree stopped because no feature at all was known.
    pub is_featureless: bool,
}

impl Model {
    pub fn predict(&self, features: &Features) -> Prediction {
        let mut node = &self.tree;
        let mut path = Vec::new();
        while let Some(split) = &node.split
            && let Some(holds) = split.condition.holds(features)
        {
            path.push((split.condition, holds));
            node = if holds { &split.yes } else { &split.no };
        }
        Prediction {
            gpu_hz: node.gpu_hz,
            path,
            missing: node.split.as_ref().map(|split| split.condition.feature),
            curves: node.curves,
            saving_pct: node.saving_pct,
            slowdown_pct: node.slowdown_pct,
            is_featureless: node.split.is_some() && *features == Features::default(),
        }
    }
}
