//! How long the jobs stay off the board after jetgov has given way to another program.

use std::time::{Duration, SystemTime};

use jetgov_core::outcome::Loss;
use jetgov_core::types::Limits;

use crate::board::ExternalState;

/// A tool that sets several clocks one after the other is done within this time.
const FIRST_QUIET_TIME: Duration = Duration::from_secs(2);
/// The quiet time doubles with each loss, so it soon outlasts the pauses of a program that keeps
/// writing. It starts anew once the jobs have had the board for this long.
const FORGETTING_TIME: Duration = Duration::from_secs(600);
/// The wait grows no further than this.
const LONGEST_QUIET_TIME: Duration = Duration::from_secs(3600);

/// What the board shows of its other managers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Traces {
    /// The GPU's limits, without a cap that a budget holds.
    pub limits: Limits,
    pub external: ExternalState,
    pub last_write: Option<SystemTime>,
}

#[derive(Default)]
pub struct Backoff {
    /// How long the traces must stand still.
    quiet_time: Duration,
    traces: Option<Traces>,
    changed_at: Duration,
    /// A pinned CPU was the only sign of jetson_clocks, so only a free one shows its end.
    awaits_free_cpu: bool,
    /// When the jobs last got the board back. This is None while they wait.
    ended_at: Option<Duration>,
}

impl Backoff {
    pub fn begin(&mut self, now: Duration, loss: &Loss) {
        let is_rivalry = matches!(loss, Loss::Overruled { .. } | Loss::CpuPinned);
        let quiet_time = match self.ended_at.take() {
            _ if !is_rivalry => FIRST_QUIET_TIME,
            Some(at) if now < at + FORGETTING_TIME => 2 * self.quiet_time,
            Some(_) => FIRST_QUIET_TIME,
            None => self.quiet_time,
        };
        self.quiet_time = quiet_time.clamp(FIRST_QUIET_TIME, LONGEST_QUIET_TIME);
        self.awaits_free_cpu = *loss == Loss::CpuPinned;
        self.traces = None;
    }

    /// Takes the traces as they are now, and gives those that it had.
    pub fn see(&mut self, now: Duration, traces: Traces) -> Option<Traces> {
        if self.traces != Some(traces) {
            self.changed_at = now;
        }
        self.traces.replace(traces)
    }

    /// A budget goes on writing while the jobs wait, which is no sign of another program.
    pub fn note_own_write(&mut self, last_write: Option<SystemTime>) {
        self.traces.iter_mut().for_each(|traces| traces.last_write = last_write);
    }

    /// Whether the other program is done, and has left the stock governor a choice of clocks.
    pub fn is_over(&self, now: Duration) -> bool {
        let leaves_room = |Traces { limits, external, .. }| {
            let is_cpu_held = self.awaits_free_cpu && external.cpu_pinned == Some(true);
            !limits.is_pin() && !is_cpu_held
        };
        now >= self.changed_at + self.quiet_time && self.traces.is_some_and(leaves_room)
    }

    pub fn end(&mut self, now: Duration) {
        self.ended_at = Some(now);
    }
}
