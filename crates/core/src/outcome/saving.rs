//! What a run saved against the stock governor, or why that is not known.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::measure::Disturbance;
use crate::types::Joules;

/// What a run saved against the stock governor. Margins are in percentage points, and hold 95%.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgainstStock {
    /// This is negative where the run took more energy.
    pub saved_j: Joules,
    pub saving_pct: f64,
    pub saving_margin_pct: f64,
    pub slowdown_pct: f64,
    pub slowdown_margin_pct: f64,
}

/// Why a run is not set against the stock governor.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NoClaim {
    /// One clock was held throughout, as the options asked.
    NotCompared,
    /// The job reported no work.
    Silent,
    /// The job ended first, or too few of its passes could be timed.
    Unmeasured,
    /// The GPU was found pinned, so the stock governor had no say.
    FoundPinned,
    Disturbed(BTreeSet<Disturbance>),
    TooUnsure,
}

impl AgainstStock {
    /// How much of a run of `time_s` the stock governor would not have taken.
    pub fn extra_s(self, time_s: f64) -> f64 {
        time_s - time_s / (1.0 + self.slowdown_pct / 100.0)
    }

    /// The saving's margin, for a run that took `energy_j`.
    pub fn margin_j(self, energy_j: Joules) -> Joules {
        Joules((energy_j + self.saved_j).0 * self.saving_margin_pct / 100.0)
    }

    /// The claim for a part of a run that saved `saved_j`, did `share` of the work, and took
    /// `part_j` of the `whole_j`.
    pub(crate) fn of_part(
        self,
        saved_j: Joules,
        share: f64,
        part_j: Joules,
        whole_j: Joules,
    ) -> Option<Self> {
        let stock_j = Some(part_j + saved_j).filter(|energy| energy.0 > 0.0)?;
        Some(Self {
            saved_j,
            saving_pct: 100.0 * (saved_j / stock_j),
            saving_margin_pct: 100.0 * share * (self.margin_j(whole_j) / stock_j),
            ..self
        })
    }
}
