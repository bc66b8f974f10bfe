//! How a power budget held during one lease.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::{counted, seconds};
use crate::units::{Hertz, Watts};

const PEAK: &str = "one-second means estimated to peak at";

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

impl fmt::Display for BudgetRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the budget of {} ", self.budget_w)?;
        match self.peak_w {
            None => write!(f, "could not be checked, for lack of a whole second of readings")?,
            Some(peak) if self.over_s == 0.0 => write!(f, "held, with {PEAK} {peak}")?,
            Some(peak) => write!(
                f,
                "was exceeded for {} ({:.1}% of the time), with {PEAK} {peak}",
                seconds(self.over_s),
                100.0 * self.over_s / self.watched_s
            )?,
        }
        match self.lowest_hz {
            Some(lowest) => write!(
                f,
                "; it lowered the clock for {}, as far as {lowest}",
                seconds(self.limited_s)
            )?,
            None => write!(f, "; it never lowered the clock")?,
        }
        match self.overcurrent_alarms {
            0 => Ok(()),
            alarms => write!(f, "; {}", counted(alarms as usize, "over-current alarm")),
        }
    }
}
