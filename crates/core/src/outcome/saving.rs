//! What a run saved against the stock governor, or why that is not known.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::measure::Disturbance;
use crate::types::{Cost, Hertz, Joules};

/// The margin of a part of a run that made no claim of its own, as a share of that part.
const UNCLAIMED_MARGIN: f64 = 0.35;
const WIDEST_MARGIN_PCT: f64 = 15.0;

/// What a run saved against the stock governor. Margins are in percentage points, and hold 95%.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgainstStock {
    /// This is negative where the run took more energy.
    pub saved_j: Joules,
    pub saving_pct: f64,
    pub saving_margin_pct: f64,
    pub slowdown_pct: f64,
    pub slowdown_margin_pct: f64,
    /// The GPU was found held at this clock, so that is the baseline in the stock governor's place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found_pin_hz: Option<Hertz>,
    /// Other jobs worked at the same time, and this is the job's share of what they saved together.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_joint: bool,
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
    /// The stock governor missed the target at once, and so had to give way before it was measured.
    StockTooSlow,
    Disturbed(BTreeSet<Disturbance>),
    TooUnsure,
}

impl AgainstStock {
    /// Gives the claim, unless a margin is so wide that it says nothing.
    pub(crate) fn checked(self) -> Result<Self, NoClaim> {
        let margins = [self.saving_margin_pct, self.slowdown_margin_pct];
        let is_useful = margins.iter().all(|margin| *margin <= WIDEST_MARGIN_PCT);
        if is_useful { Ok(self) } else { Err(NoClaim::TooUnsure) }
    }

    /// How much of a run of `time_s` the stock governor would not have taken.
    pub fn extra_s(self, time_s: f64) -> f64 {
        time_s - time_s / (1.0 + self.slowdown_pct / 100.0)
    }

    /// The saving's margin, for a run that took `energy_j`.
    pub fn margin_j(self, energy_j: Joules) -> Joules {
        Joules((energy_j + self.saved_j).0 * self.saving_margin_pct / 100.0)
    }

    /// The claim for a run that was seen in `parts`, each with its cost. A part that has no claim adds
    /// no saving, and widens the margins.
    pub(super) fn of_parts(parts: [(Cost, Option<Self>); 2]) -> Option<Self> {
        let last = parts.iter().rev().find_map(|(_, claim)| *claim)?;
        let sum = |of: &dyn Fn(Cost, Option<Self>) -> f64| {
            parts.iter().map(|(cost, claim)| of(*cost, *claim)).sum::<f64>()
        };
        let saved_j = sum(&|_, claim| claim.map_or(0.0, |claim| claim.saved_j.0));
        let stock_j = sum(&|cost, _| cost.energy_j.0) + saved_j;
        let margin_j = sum(&|Cost { energy_j, .. }, claim| {
            claim.map_or(UNCLAIMED_MARGIN * energy_j.0, |claim| claim.margin_j(energy_j).0)
        });
        let extra_s = sum(&|cost, claim| claim.map_or(0.0, |claim| claim.extra_s(cost.time_s)));
        let stock_s = sum(&|cost, _| cost.time_s) - extra_s;
        let margin_s = sum(&|Cost { time_s, .. }, claim| match claim {
            Some(claim) => (time_s - claim.extra_s(time_s)) * claim.slowdown_margin_pct / 100.0,
            None => UNCLAIMED_MARGIN * time_s,
        });
        (stock_j > 0.0 && stock_s > 0.0).then(|| Self {
            saved_j: Joules(saved_j),
            saving_pct: 100.0 * saved_j / stock_j,
            saving_margin_pct: 100.0 * margin_j / stock_j,
            slowdown_pct: 100.0 * extra_s / stock_s,
            slowdown_margin_pct: 100.0 * margin_s / stock_s,
            ..last
        })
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
