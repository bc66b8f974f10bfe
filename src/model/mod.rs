//! The tree file: load, check, predict, explain.

mod condition;
mod familiar;
mod file;
mod prediction;
mod tree;
mod workloads;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use condition::Condition;
pub use familiar::Seen;
pub use file::{Format, Version};
pub use prediction::Prediction;
pub use tree::{MAX_DEPTH, MAX_NODES, Node, Split};
pub use workloads::Workloads;

use crate::goal::Goal;
use crate::units::Hertz;
use crate::workload::Feature;

/// A decision tree and what it was fitted to. Deserializing checks it, so it can come from anyone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub format: Format,
    pub version: Version,
    pub board: Option<String>,
    pub power_mode: Option<String>,
    #[serde(default)]
    pub rails: Vec<String>,
    /// The highest clock in the data: the baseline of every node's saving and slowdown.
    #[serde(deserialize_with = "tree::plausible_clock")]
    pub top_hz: Hertz,
    #[serde(default)]
    pub features: BTreeMap<Feature, Seen>,
    #[serde(default)]
    pub workloads: Workloads,
    /// What the tree's clocks achieve, and so what a job under it aims for unless told otherwise.
    #[serde(default, skip_serializing_if = "Goal::is_default")]
    pub goal: Goal,
    pub settings: Settings,
    #[serde(default)]
    pub scores: Scores,
    #[serde(deserialize_with = "tree::bounded")]
    pub tree: Node,
}

impl Model {
    /// Gives every job `gpu_hz`, on any board.
    pub fn constant(gpu_hz: Hertz) -> Self {
        let tree = Node { gpu_hz, curves: 0, saving_pct: None, slowdown_pct: None, split: None };
        Self { board: None, power_mode: None, features: BTreeMap::new(), tree, ..Self::shipped() }
    }
}

/// The limits that a tree was grown under.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub max_depth: usize,
    /// The fewest curves on either side of a split.
    pub min_leaf: usize,
}

/// Cross-validated regret under each grouping that the data allowed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    pub by_workload: Option<Score>,
    pub by_model: Option<Score>,
}

impl Scores {
    pub fn validated(&self) -> bool {
        self.by_workload.is_some()
    }
}

/// Energy above each curve's own minimum, on curves that were held out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    pub groups: usize,
    /// As many as `groups` where each group was left out alone.
    pub folds: usize,
    pub mean_regret_pct: f64,
    pub worst_regret_pct: f64,
}
