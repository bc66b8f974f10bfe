//! Why a tree has no rule, and which curves would give it one.

use std::collections::BTreeSet;

use jetgov_core::model::{Condition, Settings};
use jetgov_core::types::{Feature, Goal, Hertz};

use super::folds::Folds;
use super::samples::Samples;
use super::tree::{Tree, divide};
use super::{Grouping, Judge};

/// A rule that saves no curve more than this is not worth having.
const SMALL_REGRET: f64 = 0.01;
/// An owner can choose these features freely, and they move a curve's bottom.
const CHOSEN: [Feature; 3] = [Feature::Params, Feature::BatchSize, Feature::SeqLen];

#[derive(Clone, Debug, PartialEq)]
pub struct LoneLeaf {
    pub cause: LeafCause,
    /// The curves' own best clocks.
    pub best_hz: BTreeSet<Hertz>,
    /// What the leaf's clock costs the curve that it suits least.
    pub worst_regret_pct: f64,
    /// The features of [`CHOSEN`] that are the same in every curve, or unknown.
    pub unvaried: Vec<Feature>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum LeafCause {
    OneWorkload,
    OneClockSuitsAll,
    NoFeatureTells,
    /// This rule fits the curves, and did not hold on those that were left out.
    Unconfirmed {
        condition: Condition,
        /// For yes and for no: the clock, and how many curves are there.
        sides: [(Hertz, usize); 2],
    },
}

impl LoneLeaf {
    pub(super) fn of(samples: &Samples, goal: Goal) -> Self {
        let rows = samples.rows();
        let stump = Tree::by_regret(samples, &rows, Settings { max_depth: 1, min_leaf: 1 });
        let worst = rows.iter().map(|&row| samples.regret(row, stump.gpu_hz)).fold(0.0, f64::max);
        let cause = match stump.split {
            _ if Folds::new(samples.curves, &rows, Grouping::Workload).is_none() => {
                LeafCause::OneWorkload
            }
            _ if worst <= SMALL_REGRET => LeafCause::OneClockSuitsAll,
            None => LeafCause::NoFeatureTells,
            Some((condition, trees)) => {
                let rows = divide(samples.curves, &rows, condition);
                let sides = [0, 1].map(|side| (trees[side].gpu_hz, rows[side].len()));
                LeafCause::Unconfirmed { condition, sides }
            }
        };
        let varies = |feature: &Feature| samples.columns.iter().any(|it| it.feature == *feature);
        Self {
            cause,
            best_hz: samples.curves.iter().map(|curve| Judge::new(curve, goal).best_hz).collect(),
            worst_regret_pct: 100.0 * worst,
            unvaried: CHOSEN.into_iter().filter(|feature| !varies(feature)).collect(),
        }
    }
}
