//! Cuts a server's life into the periods that the history is told of.

use std::time::Duration;

use super::tuning::TUNING;
use crate::account::Charged;
use crate::outcome::HistoryRecord;
use crate::types::Joules;

/// A moment of a server's life.
#[derive(Clone, Copy, Default)]
struct Mark {
    at: Duration,
    charged: Charged,
    requests: u64,
}

#[derive(Default)]
pub(super) struct Periods {
    pub requests: u64,
    requested_at: Duration,
    /// Where the present period began.
    start: Mark,
    has_recorded: bool,
    recorded_saving_j: Joules,
}

impl Periods {
    pub fn open(now: Duration) -> Self {
        Self { start: Mark { at: now, ..Mark::default() }, requested_at: now, ..Self::default() }
    }

    pub fn count_request(&mut self, now: Duration) {
        self.requests += 1;
        self.requested_at = now;
    }

    /// Whether the present period has had a request.
    pub fn is_begun(&self) -> bool {
        self.requests > self.start.requests
    }

    /// Whether the present period is over. A long silence belongs to none.
    pub fn is_over(&mut self, now: Duration, charged: Charged) -> bool {
        let is_silent = now - self.requested_at >= TUNING.period_silence;
        if is_silent && !self.is_begun() {
            self.start = Mark { at: now, charged, requests: self.requests };
        }
        self.is_begun() && (is_silent || now - self.start.at >= TUNING.longest_period)
    }

    /// The present period's part of a server's `whole` life. A server that nobody has ever asked has
    /// one record all the same.
    pub fn record(
        &self,
        now: Duration,
        charged: Charged,
        whole: HistoryRecord,
    ) -> Option<HistoryRecord> {
        let requests = self.requests - self.start.requests;
        let energy_j =
            charged.energy_since(self.start.charged, whole.base_power_w.unwrap_or_default());
        // The saving is known only for the whole life. Each record takes what the earlier ones lack
        // of it, so that they add up.
        let share = requests as f64 / self.requests.max(1) as f64;
        let claim = whole.against_stock.and_then(|claim| {
            claim.of_part(claim.saved_j - self.recorded_saving_j, share, energy_j?, whole.energy_j?)
        });
        (self.is_begun() || !self.has_recorded).then(|| HistoryRecord {
            time_s: (now - self.start.at).as_secs_f64(),
            energy_j,
            requests: Some(requests),
            against_stock: claim,
            ..whole
        })
    }

    /// Begins the next period, after one that has been recorded with `saved_j`.
    pub fn turn(&mut self, now: Duration, charged: Charged, saved_j: Joules) {
        self.start = Mark { at: now, charged, requests: self.requests };
        self.has_recorded = true;
        self.recorded_saving_j += saved_j;
    }
}
