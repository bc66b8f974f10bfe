//! How a power budget held during one lease.

use serde::{Deserialize, Serialize};

use crate::units::{Hertz, Watts};

/// Its powers are means over one second, with the sensor's lag undone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BudgetRecord {
    /// The last one in force.
    pub budget_w: Watts,
    pub peak_w: Option<Watts>,
    /// How long power was known, and how much of that it was over the budget.
    pub watched_s: f64,
    pub over_s: f64,
    /// How long the clock was held under what the job's policy wanted, and how low.
    pub limited_s: f64,
    pub lowest_hz: Option<Hertz>,
    /// The readings at which the over-current counters had risen.
    pub overcurrent_alarms: u64,
}
