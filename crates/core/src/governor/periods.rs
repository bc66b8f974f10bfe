//! Cuts the life of a server or a camera into the periods that the history is told of.

use std::time::Duration;

use super::tuning::TUNING;
use crate::account::Charged;
use crate::outcome::{HistoryRecord, JobKind};
use crate::types::Joules;

/// A moment of a server's life.
#[derive(Clone, Copy, Default)]
struct Mark {
    at: Duration,
    charged: Charged,
    count: u64,
}

#[derive(Default)]
pub(super) struct Periods {
    /// The requests or frames so far, and when the last one ended.
    count: u64,
    counted_at: Duration,
    /// Where the present period began.
    start: Mark,
    has_recorded: bool,
    recorded_saving_j: Joules,
}

impl Periods {
    pub fn open(now: Duration) -> Self {
        Self { start: Mark { at: now, ..Mark::default() }, counted_at: now, ..Self::default() }
    }

    pub fn count(&mut self, now: Duration, more: u64) {
        self.count += more;
        self.counted_at = now;
    }

    /// Whether the present period has had a request or a frame.
    pub fn is_begun(&self) -> bool {
        self.count > self.start.count
    }

    /// Whether the present period is over. A long silence belongs to none.
    pub fn is_over(&mut self, now: Duration, charged: Charged) -> bool {
        let is_silent = now - self.counted_at >= TUNING.period_silence;
        if is_silent && !self.is_begun() {
            self.start = Mark { at: now, charged, count: self.count };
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
        let count = self.count - self.start.count;
        let energy_j =
            charged.energy_since(self.start.charged, whole.base_power_w.unwrap_or_default());
        // The saving is known only for the whole life. Each record takes what the earlier ones lack
        // of it, so that they add up.
        let share = count as f64 / self.count.max(1) as f64;
        let claim = whole.against_stock.and_then(|claim| {
            claim.of_part(claim.saved_j - self.recorded_saving_j, share, energy_j?, whole.energy_j?)
        });
        (self.is_begun() || !self.has_recorded).then(|| HistoryRecord {
            time_s: (now - self.start.at).as_secs_f64(),
            energy_j,
            steps: None,
            requests: (whole.kind == JobKind::Serving).then_some(count),
            frames: (whole.kind == JobKind::Frames).then_some(count),
            against_stock: claim,
            ..whole
        })
    }

    /// Begins the next period, after one that has been recorded with `saved_j`.
    pub fn turn(&mut self, now: Duration, charged: Charged, saved_j: Joules) {
        self.start = Mark { at: now, charged, count: self.count };
        self.has_recorded = true;
        self.recorded_saving_j += saved_j;
    }
}
