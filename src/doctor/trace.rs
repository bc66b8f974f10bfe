//! What a self-test under load saw. Times are of one monotonic clock.

use std::ops::Range;

use jetgov_core::types::{Hertz, Limits};
use jetgov_daemon::status::Status;

use crate::job::Exit;

/// A desktop's redraws stay under this.
const BUSY_LOAD_PCT: f64 = 10.0;

#[derive(Debug, Default)]
pub struct TestTrace {
    pub readings: Vec<TimedStatus>,
    pub passes: Vec<TimedPass>,
    /// Before the load, and once the sensor has settled.
    pub idle_capped: Option<Range<f64>>,
    pub idle_pinned: Option<Range<f64>>,
    /// A stay at the low clock and then one at the high, which the load was at before the first too.
    pub rounds: Vec<[Stay; 2]>,
    pub shortfall: Option<Shortfall>,
}

#[derive(Debug)]
pub struct TimedStatus {
    /// The board takes some milliseconds to read.
    pub during_s: Range<f64>,
    pub status: Status,
}

/// The work between two of the load's reports.
#[derive(Debug)]
pub struct TimedPass {
    pub during_s: Range<f64>,
    pub count: u32,
    pub tokens: Option<u64>,
}

/// The time from asking for one clock until asking for the next.
#[derive(Clone, Debug)]
pub struct Stay {
    pub clock: Hertz,
    pub during_s: Range<f64>,
    /// The kernel may do all the work of a switch within the write.
    pub written_s: f64,
}

/// Why the rounds are fewer than planned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortfall {
    NotStarted,
    /// Whether it had put the GPU to work by then.
    Exited {
        exit: Exit,
        had_worked: bool,
    },
    GpuStayedIdle {
        had_steps: bool,
    },
    BoardLost,
}

impl TimedStatus {
    pub fn at_s(&self) -> f64 {
        self.during_s.start.midpoint(self.during_s.end)
    }

    pub fn power_w(&self) -> Option<f64> {
        self.status.power_w.map(|power| power.0)
    }

    pub fn is_busy(&self) -> Option<bool> {
        self.status.load_pct.map(|load| load >= BUSY_LOAD_PCT)
    }

    pub fn shows(&self, clock: Hertz) -> bool {
        self.status.gpu_hz.is_some_and(|shown| shown.means(clock))
    }
}

impl TestTrace {
    pub fn readings_in(&self, span_s: &Range<f64>) -> &[TimedStatus] {
        let index = |at_s| self.readings.partition_point(|reading| reading.during_s.end <= at_s);
        &self.readings[index(span_s.start)..index(span_s.end)]
    }

    /// The passes that ran wholly at the stay's clock.
    pub fn passes_in(&self, stay: &Stay) -> &[TimedPass] {
        /// A report may trail its work a little, and a switch takes a moment.
        const SLACK_S: f64 = 0.05;
        let Range { start, end } = stay.during_s;
        let first = self.passes.partition_point(|pass| pass.during_s.start < start + SLACK_S);
        let rest = &self.passes[first..];
        &rest[..rest.partition_point(|pass| pass.during_s.end <= end)]
    }

    /// The rounds in which neither heat nor a limit took the clock off its pin.
    pub fn held_rounds(&self) -> impl Iterator<Item = &[Stay; 2]> {
        let is_held = |stay: &Stay| {
            let is_pinned =
                |reading: &TimedStatus| reading.status.limits == Limits::pin(stay.clock);
            self.readings_in(&stay.during_s).iter().all(is_pinned)
        };
        self.rounds.iter().filter(move |round| round.iter().all(is_held))
    }
}

impl Stay {
    /// The second half of the stay, by which time the sensor has caught up.
    pub fn later_half(&self) -> Range<f64> {
        self.during_s.start.midpoint(self.during_s.end)..self.during_s.end
    }
}
