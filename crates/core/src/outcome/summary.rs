//! What a job came to, sent once when its lease closes.

use serde::{Deserialize, Serialize};

use super::{
    AgainstStock, Choice, HistoryRecord, Inferred, KneePoint, LimitRecord, NoClaim, Served,
};
use crate::measure::{Estimate, Measurement};
use crate::types::{Cost, Joules, Percent};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunSummary {
    /// The job's time and work, and its own share of the energy.
    pub totals: Measurement,
    /// The rails that the energy is summed from.
    pub rails: Vec<String>,
    /// The setting that a search had reached at the end.
    pub choice: Option<Choice>,
    /// This is None for a measurement, and for a job that was only watched.
    pub against_stock: Option<Result<AgainstStock, NoClaim>>,
    pub max_slowdown: Option<Percent>,
    /// How much slower all training was than at the top clock, where a bound had that measured.
    pub slowdown_pct: Option<Estimate>,
    pub knee_point: Option<KneePoint>,
    pub served: Option<Served>,
    pub frames: Option<Inferred>,
    pub limits: Vec<LimitRecord>,
    /// The job's last record for the history.
    pub record: Option<HistoryRecord>,
    /// The part of the totals' time that no service saw, so that its energy is missing.
    pub gap_s: Option<f64>,
    /// The lease only kept the job's limits while the service was away. Only their records
    /// count, since they say how much they saw.
    pub is_partial: bool,
}

impl RunSummary {
    /// Adds what the job had done before the service was restarted.
    pub(crate) fn add_earlier(&mut self, earlier: &HistoryRecord) {
        let totals = &self.totals;
        let own =
            Cost { time_s: totals.time_s, energy_j: totals.whole_energy().unwrap_or_default() };
        let claim = AgainstStock::of_parts([earlier.part(), (own, self.claim())]);
        self.against_stock = claim.map(AgainstStock::checked).or(self.against_stock.take());
        self.gap_s = earlier.gap_s;
        // The record's energy has its base power, which the totals add for all of their time.
        let base_j = totals.base_power_w.unwrap_or_default().0
            * totals.share.unwrap_or(1.0)
            * earlier.time_s;
        let earlier_j = earlier.energy_j.unwrap_or_default() - Joules(base_j);
        self.totals = Measurement {
            time_s: totals.time_s + earlier.time_s,
            energy_j: totals.energy_j.map(|energy_j| energy_j + earlier_j).or(earlier.energy_j),
            steps: totals.steps + earlier.steps.or(earlier.frames).unwrap_or(0),
            frames: totals.frames + earlier.frames.unwrap_or(0),
            tokens: None,
            ..totals.clone()
        };
    }

    /// The saving against the stock governor, if one is claimed.
    pub fn claim(&self) -> Option<AgainstStock> {
        self.against_stock.clone()?.ok()
    }
}
