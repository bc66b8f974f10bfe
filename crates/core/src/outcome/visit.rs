//! One window of a sweep, and what the whole sweep later shows of it.

use serde::{Deserialize, Serialize};

use crate::types::{PhaseName, Setting};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Visit {
    pub setting: Setting,
    /// The round that the visit belongs to, counted from 1.
    pub repeat: u32,
    /// The setting is for this phase alone, and the others keep the top clock.
    pub phase: Option<PhaseName>,
}

impl Visit {
    pub fn new(setting: Setting, repeat: u32) -> Self {
        Self { setting, repeat, phase: None }
    }
}

/// The first windows are told before the job's shapes, the sensor's lag and the alarms are known.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Correction {
    pub visit: Visit,
    /// Tells a visit's windows apart, where it was measured again.
    pub time_s: f64,
    pub work: Option<f64>,
    pub time_work: Option<f64>,
    /// The energy that was first told is to be multiplied by this.
    pub energy_factor: f64,
    pub is_overcurrent: bool,
}
