//! The clocks that a limit, heat or over-current have lately ruled out.

use std::time::Duration;

use super::tuning::TUNING;
use crate::measure::Disturbance;
use crate::types::Hertz;

/// A clock that the board refused. It bars that clock and all above for a while.
#[derive(Clone, Copy, Debug)]
pub struct ClockBackoff {
    pub clock: Hertz,
    pub cause: Disturbance,
    at: Duration,
    lasts: Duration,
}

impl ClockBackoff {
    /// What is left of `last` after a trial at `clock`, which `cause` may have refused.
    pub fn after(
        last: Option<Self>,
        now: Duration,
        clock: Hertz,
        cause: Option<Disturbance>,
    ) -> Option<Self> {
        let Some(cause) = cause else { return last.filter(|last| clock < last.clock) };
        let lasts = match last.filter(|last| clock >= last.clock) {
            Some(last) if last.is_due(now) => (last.lasts * 2).min(TUNING.longest_backoff),
            Some(last) => last.lasts,
            None => TUNING.first_backoff,
        };
        Some(Self {
            clock: last.map_or(clock, |last| last.clock.min(clock)),
            cause,
            at: now,
            lasts,
        })
    }

    /// Whether its clock should be tried again.
    pub fn is_due(self, now: Duration) -> bool {
        now >= self.at + self.lasts
    }
}
