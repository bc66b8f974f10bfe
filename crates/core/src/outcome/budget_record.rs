//! How a power budget stands, and how it held during one lease.

use serde::{Deserialize, Serialize};

use crate::types::{Hertz, Watts};

/// A first mean takes a second, and the last reading may be a moment old.
const BLIND_START_S: f64 = 1.5;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BudgetState {
    pub budget_w: Watts,
    /// The budget is to hold with no job too.
    pub always: bool,
    pub in_force: bool,
    /// The clock that the budget keeps the GPU down to just now.
    pub holding_hz: Option<Hertz>,
    /// How long power has been over a budget, since the service started.
    pub over_s: f64,
}

/// Its powers are means over one second, with the sensor's lag undone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BudgetRecord {
    /// The last budget that was in force.
    pub budget_w: Watts,
    pub peak_w: Option<Watts>,
    /// How long power was known, and how much of that it was over the budget.
    pub watched_s: f64,
    pub over_s: f64,
    /// How long it was not known, if that is more than it takes to begin.
    pub unwatched_s: f64,
    /// How long the clock was held under what the job's policy wanted, and how low.
    pub limited_s: f64,
    pub lowest_hz: Option<Hertz>,
    /// The readings at which the over-current counters had risen.
    pub overcurrent_alarms: u64,
}

impl BudgetRecord {
    /// Adds a later part of the same job, as after a restart of the service.
    pub fn add(&mut self, part: &Self) {
        self.budget_w = part.budget_w;
        if part.peak_w > self.peak_w {
            self.peak_w = part.peak_w;
        }
        self.watched_s += part.watched_s;
        self.over_s += part.over_s;
        self.unwatched_s += part.unwatched_s;
        self.limited_s += part.limited_s;
        self.lowest_hz = self.lowest_hz.into_iter().chain(part.lowest_hz).min();
        self.overcurrent_alarms += part.overcurrent_alarms;
    }

    /// The readings of the last `time_s` turn out to have said nothing.
    pub(crate) fn disown(&mut self, time_s: f64) {
        self.watched_s = (self.watched_s - time_s).max(self.over_s);
        self.peak_w = self.peak_w.filter(|_| self.watched_s > 0.0);
    }

    /// Counts as unwatched whatever this record lacks of a job that took `time_s` in all.
    pub fn out_of(self, time_s: f64) -> Self {
        let unwatched_s = time_s - self.watched_s;
        Self { unwatched_s: if unwatched_s > BLIND_START_S { unwatched_s } else { 0.0 }, ..self }
    }
}
