//! One measured window: a line of a dataset or of a profile.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::units::{Joules, Setting};
use crate::workload::{Features, Labels};

/// Where energy was measured. Figures from different platforms do not compare.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Platform {
    pub board: Option<String>,
    pub power_mode: Option<String>,
    /// The labels summed into the energy, sorted; empty where the data does not say.
    pub rails: Vec<String>,
}

/// What a profile's line has beside its row, which holds one run of the phase.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Part {
    pub phase: String,
    /// How often the phase runs in a row within one step.
    pub count: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    pub workload: String,
    pub labels: Labels,
    pub features: Features,
    pub platform: Platform,
    pub setting: Setting,
    /// Which round of a sweep this is, from 1.
    pub repeat: Option<u32>,
    pub time_s: Option<f64>,
    pub energy_j: Joules,
    pub steps: Option<u64>,
    pub tokens: Option<u64>,
    pub temp_c: Option<f64>,
    /// Energy by rail label, including rails that are not part of `energy_j`.
    pub rail_j: BTreeMap<String, Joules>,
    /// What disturbed the window, such as `heat`. Nothing is learnt from a marked row.
    pub marks: Vec<String>,
}
