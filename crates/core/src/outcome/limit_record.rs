//! How the limits stand, and how each held during one lease.

use serde::{Deserialize, Serialize};

use crate::types::{BoardLimits, Ceiling, Hertz, Limit, Watts};

/// A first mean takes a second, and the last reading may be a moment old.
const BLIND_START_S: f64 = 1.5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LimitsState {
    /// The tightest of all that apply just now.
    #[serde(flatten)]
    pub limits: BoardLimits,
    /// jetgov has the board, and so keeps them.
    pub in_force: bool,
    /// The lowest of their ceilings, if that is under the clock that is wanted.
    pub binding: Option<Ceiling>,
}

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LimitRecord {
    /// The last one of its kind that was in force.
    #[serde(flatten)]
    pub limit: Limit,
    /// The highest reading, in the limit's unit. A power is a mean over one second, with the sensor's
    /// lag undone.
    pub peak: Option<f64>,
    /// How long the reading was known, and how much of that it was over the limit.
    pub watched_s: f64,
    pub over_s: f64,
    /// How long it was not known, if that is more than it takes to begin.
    pub unwatched_s: f64,
    /// How long this limit was the one that held the clocks down, and how low.
    pub limited_s: f64,
    pub lowest_hz: Option<Hertz>,
    pub lowest_cpu_hz: Option<Hertz>,
    /// The readings at which the over-current counters had risen, under a power budget.
    pub overcurrent_alarms: u64,
}

impl LimitRecord {
    /// Gives the record of `limit`'s kind among `records`, which is added if need be.
    pub(crate) fn of(records: &mut Vec<Self>, limit: Limit) -> &mut Self {
        let index = records.iter().position(|record| record.limit.kind() == limit.kind());
        let index = index.unwrap_or_else(|| {
            records.push(Self {
                limit,
                peak: None,
                watched_s: 0.0,
                over_s: 0.0,
                unwatched_s: 0.0,
                limited_s: 0.0,
                lowest_hz: None,
                lowest_cpu_hz: None,
                overcurrent_alarms: 0,
            });
            records.len() - 1
        });
        records[index].limit = limit;
        &mut records[index]
    }

    /// Adds a later part of the same job, as after a restart of the service.
    pub(crate) fn add(&mut self, part: &Self) {
        self.see(part.peak, 0.0, false);
        self.lower(part.lowest_hz, part.lowest_cpu_hz, part.limited_s);
        self.watched_s += part.watched_s;
        self.over_s += part.over_s;
        self.unwatched_s += part.unwatched_s;
        self.overcurrent_alarms += part.overcurrent_alarms;
    }

    pub(crate) fn see(&mut self, reading: Option<f64>, time_s: f64, is_over: bool) {
        self.peak = self.peak.into_iter().chain(reading).reduce(f64::max);
        self.watched_s += if reading.is_some() { time_s } else { 0.0 };
        self.over_s += if is_over { time_s } else { 0.0 };
    }

    pub(crate) fn lower(&mut self, gpu_hz: Option<Hertz>, cpu_hz: Option<Hertz>, time_s: f64) {
        self.limited_s += time_s;
        self.lowest_hz = self.lowest_hz.into_iter().chain(gpu_hz).min();
        self.lowest_cpu_hz = self.lowest_cpu_hz.into_iter().chain(cpu_hz).min();
    }

    /// The readings of the last `time_s` turn out to have said nothing.
    pub(crate) fn disown(&mut self, time_s: f64) {
        self.watched_s = (self.watched_s - time_s).max(self.over_s);
        self.peak = self.peak.filter(|_| self.watched_s > 0.0);
    }

    /// Counts as unwatched whatever this record lacks of a job that took `time_s` in all.
    pub fn out_of(self, time_s: f64) -> Self {
        let unwatched_s = time_s - self.watched_s;
        let unwatched_s = if unwatched_s > BLIND_START_S { unwatched_s } else { 0.0 };
        Self { unwatched_s, limited_s: self.limited_s.min(time_s), ..self }
    }
}
