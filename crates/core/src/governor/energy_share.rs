//! One job's share of the board's energy, and the periods that the history is told of.

use std::mem;
use std::time::Duration;

use super::tuning::TUNING;
use crate::measure::Measurement;
use crate::outcome::HistoryRecord;
use crate::types::{Joules, Watts};

/// What has been charged to a job since its lease opened.
#[derive(Clone, Copy, Default)]
struct Charged {
    at: Duration,
    own_j: Joules,
    board_j: Joules,
    /// The job's share of the time, which its base power is charged for.
    own_s: f64,
    requests: u64,
}

#[derive(Default)]
pub(super) struct EnergyShare {
    now: Charged,
    /// The totals when a server's present period began.
    period: Charged,
    requested_at: Duration,
    has_periods: bool,
    recorded_saving_j: Joules,
}

impl EnergyShare {
    pub fn open(now: Duration) -> Self {
        let opened = Charged { at: now, ..Charged::default() };
        Self { now: opened, period: opened, requested_at: now, ..Self::default() }
    }

    /// The board has drawn `board_j` since the last charge.
    pub fn charge(&mut self, now: Duration, board_j: Joules, share: f64) {
        self.now.own_s += share * (now - mem::replace(&mut self.now.at, now)).as_secs_f64();
        self.now.own_j.0 += share * board_j.0;
        self.now.board_j += board_j;
    }

    pub fn count_request(&mut self, now: Duration) {
        self.now.requests += 1;
        self.requested_at = now;
    }

    pub fn requests(&self) -> u64 {
        self.now.requests
    }

    /// The job's own energy so far, with its base power. It is unknown until the sensors have been
    /// read twice.
    pub fn energy(&self, base: Watts) -> Option<Joules> {
        self.energy_since(Charged::default(), base)
    }

    fn energy_since(&self, start: Charged, base: Watts) -> Option<Joules> {
        let base_j = Joules(base.0 * (self.now.own_s - start.own_s));
        (self.now.board_j > start.board_j).then(|| self.now.own_j - start.own_j + base_j)
    }

    /// Leaves the job's own share of the board's `totals`.
    pub fn share_out(&self, totals: &mut Measurement) {
        let Charged { own_j, board_j, .. } = self.now;
        totals.share = (own_j < board_j).then(|| own_j / board_j);
        totals.scale_energy(totals.share.unwrap_or(1.0));
    }

    /// Whether a server's period is over. A long silence belongs to none.
    pub fn is_period_over(&mut self, now: Duration) -> bool {
        let is_silent = now - self.requested_at >= TUNING.period_silence;
        if self.now.requests == self.period.requests {
            self.period = if is_silent { self.now } else { self.period };
            return false;
        }
        is_silent || now - self.period.at >= TUNING.longest_period
    }

    /// Gives the part of a server's `whole` life since the last period, if that had any request.
    pub fn end_period(&mut self, whole: HistoryRecord) -> Option<HistoryRecord> {
        let start = mem::replace(&mut self.period, self.now);
        let requests = self.now.requests - start.requests;
        if mem::replace(&mut self.has_periods, true) && requests == 0 {
            return None;
        }
        let energy_j = self.energy_since(start, whole.base_power_w.unwrap_or_default());
        // The saving is known only for the whole life. Each record takes what the earlier ones lack
        // of it, so that they add up.
        let share = requests as f64 / self.now.requests.max(1) as f64;
        let claim = whole.against_stock.and_then(|claim| {
            claim.of_part(claim.saved_j - self.recorded_saving_j, share, energy_j?, whole.energy_j?)
        });
        self.recorded_saving_j += claim.map(|claim| claim.saved_j).unwrap_or_default();
        Some(HistoryRecord {
            time_s: (self.now.at - start.at).as_secs_f64(),
            energy_j,
            requests: Some(requests),
            against_stock: claim,
            ..whole
        })
    }
}
