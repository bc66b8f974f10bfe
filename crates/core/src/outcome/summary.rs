//! What a job came to, sent once when its lease closes.

use serde::{Deserialize, Serialize};

use super::{AgainstStock, BudgetRecord, Choice, HistoryRecord, KneePoint, NoClaim, Served};
use crate::measure::{Estimate, Measurement};
use crate::types::Percent;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunSummary {
    /// The job's time and work, and its own share of the energy.
    pub totals: Measurement,
    /// The rails that the energy is summed from.
    pub rails: Vec<String>,
    /// The setting that a search had reached at the end.
    pub choice: Option<Choice>,
    /// This is None for a measurement, and for a lease that was out of force at its end.
    pub against_stock: Option<Result<AgainstStock, NoClaim>>,
    pub max_slowdown: Option<Percent>,
    /// How much slower all training was than at the top clock, where a bound had that measured.
    pub slowdown_pct: Option<Estimate>,
    pub knee_point: Option<KneePoint>,
    pub served: Option<Served>,
    pub budget: Option<BudgetRecord>,
    /// The job's last record for the history.
    pub record: Option<HistoryRecord>,
    /// The lease saw only a part of the job, as when the service was restarted. Only the budget's
    /// record can then be added up, since it says how much it saw.
    pub is_partial: bool,
}

impl RunSummary {
    /// The saving against the stock governor, if one is claimed.
    pub fn claim(&self) -> Option<AgainstStock> {
        self.against_stock.clone()?.ok()
    }
}
