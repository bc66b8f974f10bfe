//! Whether a schedule is kept, and why.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::measure::{Disturbance, Estimate};
use crate::types::{Percent, PhaseName};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    Untried(Obstacle),
    Tried {
        /// The schedule's saving against its single clock.
        saving_pct: Estimate,
        /// The schedule's slowdown against the top clock.
        slowdown_pct: Estimate,
        rejection: Option<Rejection>,
    },
}

/// Why a schedule could not be set against its single clock.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Obstacle {
    NoPhases,
    /// The schedule's phases that the job lacks, and those that it has.
    OtherPhases {
        unmarked: Vec<String>,
        marked: Vec<PhaseName>,
    },
    OneClock,
    Starved,
    Disturbed(BTreeSet<Disturbance>),
    JobTooShort,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rejection {
    NoClearSaving,
    MoreEnergy,
    SlowerThan(Percent),
    /// Than the better of the schedule and its single clock, so it takes over.
    StockTakesLess,
}

impl Verdict {
    pub fn is_kept(&self) -> bool {
        matches!(self, Self::Tried { rejection: None, .. })
    }
}
