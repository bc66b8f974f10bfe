//! The tree's nodes, and the bounds that every tree keeps.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use super::Condition;
use crate::types::Hertz;

/// A level nests two JSON objects, and serde_json stops at 128.
pub const MAX_DEPTH: usize = 48;
/// A tree of this many nodes still fits the limit on a model file.
pub const MAX_NODES: usize = 8191;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Node {
    /// The clock of least regret for the curves that reach this node.
    #[serde(deserialize_with = "plausible_clock")]
    pub gpu_hz: Hertz,
    pub curves: usize,
    /// Mean over those same curves, against the top clock; `None` if none measured both clocks.
    pub saving_pct: Option<f64>,
    /// `None` also where the data has no times.
    pub slowdown_pct: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split: Option<Box<Split>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Split {
    #[serde(rename = "if")]
    pub condition: Condition,
    pub yes: Node,
    pub no: Node,
}

impl Node {
    /// The most splits on any path: 0 for a leaf.
    pub fn depth(&self) -> usize {
        self.split.as_ref().map_or(0, |split| 1 + split.yes.depth().max(split.no.depth()))
    }

    pub fn leaves(&self) -> usize {
        self.split.as_ref().map_or(1, |split| split.yes.leaves() + split.no.leaves())
    }

    pub fn nodes(&self) -> usize {
        2 * self.leaves() - 1
    }
}

/// Checked while parsing, so that the parser can name the line.
pub(super) fn plausible_clock<'de, D: Deserializer<'de>>(from: D) -> Result<Hertz, D::Error> {
    let clock = Hertz::deserialize(from)?;
    if !Hertz::PLAUSIBLE.contains(&clock) {
        return Err(Error::custom(format_args!("{} is not a GPU clock in Hz", clock.0)));
    }
    Ok(clock)
}
