//! What a whole run saved and cost, as far as its data can say.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::ledger::{Balance, Ledger};
use super::tuning::TUNING;
use crate::fit::Belief;
use crate::measure::{Disturbance, Estimate};
use crate::units::Joules;

/// Margins are in points, and hold 95%.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgainstStock {
    /// Negative where the run took more.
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

impl Balance {
    /// By how many percent the run took longer than its baseline.
    pub fn slowdown_pct(&self) -> Estimate {
        let mean = libm::log(self.spent.time_s / self.baseline.time_s);
        Belief { mean, std_dev: self.std_dev().time_s / self.baseline.time_s }.percent()
    }

    fn excess_energy_pct(&self) -> Estimate {
        let mean = libm::log(self.spent.energy_j / self.baseline.energy_j);
        Belief { mean, std_dev: self.std_dev().energy_j / self.baseline.energy_j }.percent()
    }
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

    /// Of a part that did `share` of the work, and took `part_j` of the `whole_j`.
    pub(crate) fn of_part(self, share: f64, part_j: Joules, whole_j: Joules) -> Option<Self> {
        let saved_j = Joules(share * self.saved_j.0);
        let stock_j = Some(part_j + saved_j).filter(|energy| energy.0 > 0.0)?;
        Some(Self {
            saved_j,
            saving_pct: 100.0 * (saved_j / stock_j),
            saving_margin_pct: 100.0 * share * (self.margin_j(whole_j) / stock_j),
            ..self
        })
    }

    /// `is_measured` says whether the stock governor was, in this run.
    pub(crate) fn of(
        balance: Balance,
        ledgers: &[&Ledger],
        is_measured: bool,
    ) -> Result<Self, NoClaim> {
        let disturbed_s: f64 = ledgers.iter().map(|ledger| ledger.disturbed_s).sum();
        let disturbances: BTreeSet<_> =
            ledgers.iter().flat_map(|it| &it.disturbances).copied().collect();
        let is_disturbed = disturbed_s > TUNING.most_disturbed_share * balance.spent.time_s;
        if is_disturbed || (!is_measured && !disturbances.is_empty()) {
            return Err(NoClaim::Disturbed(disturbances));
        }
        if !is_measured {
            return Err(NoClaim::Unmeasured);
        }
        let (energy, time) = (balance.excess_energy_pct(), balance.slowdown_pct());
        let margin = |of: Estimate| {
            let useful = of.margin.filter(|margin| *margin <= TUNING.widest_margin_pct);
            useful
                .map(|margin| libm::hypot(margin, TUNING.least_margin_pct))
                .ok_or(NoClaim::TooUnsure)
        };
        Ok(Self {
            saved_j: balance.baseline.energy_j - balance.spent.energy_j,
            saving_pct: 0.0 - energy.mean,
            saving_margin_pct: margin(energy)?,
            slowdown_pct: time.mean,
            slowdown_margin_pct: margin(time)?,
        })
    }
}
