//! Every decision, pure: events and time in, a setting and notices out.

mod applied;
mod budget;
mod estimate;
mod governor;
mod hold;
mod lease;
mod message;
mod meter;
mod options;
mod phases;
mod reach;
mod refine;
mod serve;
mod steady;
pub mod sweep;
mod window;

use std::time::Duration;

pub use budget::BudgetRecord;
pub use estimate::Estimate;
pub use governor::{Governor, Input, LeaseId};
pub use message::{Choice, Job, JobEvent, Loss, LossKind, Notice, Order};
pub use meter::{Mark, Sample, Span};
pub use options::Options;
pub use phases::{NO_PHASES, PhaseName, Verdict};
pub use reach::Reach;
pub use refine::{Lesson, Memory};
pub use serve::{Latency, Percentile, Served};
pub use window::Timing;

use self::applied::Applied;
use self::meter::{Meter, Stamp, Work};
use self::phases::Timeline;
use crate::units::Setting;

/// What one lease does with the clock.
trait Policy {
    fn on(&mut self, event: Event, view: &View, notices: &mut Vec<Notice>);

    fn wants(&self) -> Setting;

    /// Whether it is timing a short window, which needs the sensors read often.
    fn is_measuring(&self) -> bool {
        false
    }

    /// What it has found out that later jobs can use.
    fn take_lesson(&mut self) -> Option<Lesson> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Event {
    /// The policy is new, or the job has described itself anew.
    Described,
    Step,
    /// The time from the last step to the next is not training.
    Pause,
    /// The sensors were read, or another job came or went.
    Tick,
}

/// What a policy may know when it decides.
struct View<'a> {
    now: Duration,
    reach: &'a Reach,
    meter: &'a Meter,
    memory: &'a Memory,
    job: &'a Job,
    work: Work,
    phases: &'a Timeline,
    /// No other job is using the GPU, as far as jetgov knows.
    alone: bool,
    applied: Applied,
}

impl View<'_> {
    fn stamp(&self) -> Stamp {
        self.meter.stamp(self.now, self.work).with_phases(self.phases.totals(self.now))
    }
}
