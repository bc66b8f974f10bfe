//! The decision tree: check, predict, explain.

mod condition;
mod familiar;
mod prediction;
mod schedule;
mod tree;
mod workloads;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::condition::Condition;
pub use self::familiar::{Outlier, Seen, Unfamiliar};
pub use self::prediction::Prediction;
pub use self::schedule::{Clocks, Schedule, ScheduleFault};
pub use self::tree::{MAX_DEPTH, MAX_NODES, Node, Split};
pub use self::workloads::Workloads;
use crate::types::{Capabilities, Feature, Goal, Hertz, Platform};

/// Tells a model from any other JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    #[serde(rename = "jetgov-model")]
    Model,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelFault {
    Version(u64),
    TooLarge,
}

/// A decision tree and what it was fitted to. One that was read must pass [`Self::check`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub format: Format,
    pub version: u64,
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
    pub tree: Node,
}

impl Model {
    /// On a card that this model was not trained on, the clock at the same share of the top as
    /// `clock`.
    pub fn scaled_to(&self, board: &Capabilities, clock: Hertz) -> Option<Hertz> {
        let is_foreign =
            board.is_card && self.board.is_some() && self.board != board.platform.board;
        let share = clock.mhz() / self.top_hz.mhz();
        is_foreign.then(|| board.allow(Hertz::from_mhz(share * board.cap.mhz())))
    }

    /// The version of the model's file format.
    pub const VERSION: u64 = 1;

    /// The tree that datasets/orin-finetune.csv trains to.
    pub fn shipped() -> Self {
        let text = include_bytes!("../../../../models/orin-finetune.json");
        serde_json::from_slice(text).expect("the shipped model is valid")
    }

    /// The kind of work that its curves were measured on, which is known only of the shipped tree.
    pub fn work(&self) -> Option<&'static str> {
        (*self == Self::shipped()).then_some("fine-tuning")
    }

    /// Where the model's curves were measured.
    pub fn platform(&self) -> Platform {
        let mut rails = self.rails.clone();
        rails.sort();
        Platform { board: self.board.clone(), power_mode: self.power_mode.clone(), rails }
    }

    pub fn check(&self) -> Result<(), ModelFault> {
        if !(1..=Self::VERSION).contains(&self.version) {
            return Err(ModelFault::Version(self.version));
        }
        if self.tree.depth() > MAX_DEPTH || self.tree.nodes() > MAX_NODES {
            return Err(ModelFault::TooLarge);
        }
        Ok(())
    }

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
    /// The number of folds. It equals `groups` where each group was left out alone.
    pub folds: usize,
    pub mean_regret_pct: f64,
    pub worst_regret_pct: f64,
}
