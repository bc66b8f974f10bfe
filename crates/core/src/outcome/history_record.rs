//! What the history keeps of one run, or of one period of serving.

use serde::{Deserialize, Serialize};

use super::AgainstStock;
use crate::types::{Features, Joules, Labels, Platform, Setting, Watts};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobKind {
    #[default]
    Run,
    Serving,
    /// A run of `collect`, `compare` or `doctor`.
    Measurement,
}

/// One record of the history. The names of its fields are keys of the history's file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HistoryRecord {
    /// The program and its script, without any other argument.
    pub command: String,
    #[serde(default)]
    pub kind: JobKind,
    #[serde(flatten)]
    pub labels: Labels,
    #[serde(default)]
    pub features: Features,
    #[serde(flatten)]
    pub platform: Platform,
    /// The last setting that was chosen.
    #[serde(flatten)]
    pub setting: Setting,
    pub time_s: f64,
    /// The job's share of the energy, with the base power.
    pub energy_j: Option<Joules>,
    pub base_power_w: Option<Watts>,
    pub steps: Option<u64>,
    pub requests: Option<u64>,
    pub against_stock: Option<AgainstStock>,
}

impl HistoryRecord {
    pub fn saved_j(&self) -> Option<Joules> {
        Some(self.against_stock?.saved_j)
    }

    /// How much longer it took than under the stock governor. A server is up for as long either way.
    pub fn extra_s(&self) -> Option<f64> {
        Some(self.against_stock.filter(|_| self.kind != JobKind::Serving)?.extra_s(self.time_s))
    }
}
