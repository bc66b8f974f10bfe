//! Every decision, pure: events and time in, a setting and notices out.

mod applied;
mod budget;
mod capabilities;
mod estimate;
mod governor;
mod hold;
mod lease;
mod message;
mod meter;
mod options;
mod phases;
mod refine;
mod serve;
mod steady;
pub mod sweep;
mod window;

use std::time::Duration;

pub use budget::BudgetRecord;
pub use capabilities::Capabilities;
pub use estimate::Estimate;
pub use governor::{Governor, Input, LeaseId};
pub use message::{Choice, Job, JobEvent, LeaseSpec, Loss, LossKind, Notice};
pub use meter::{Disturbance, Measurement, Sample};
pub use options::Options;
pub use phases::{NO_PHASES, PhaseName, Verdict};
pub use refine::{ResultCache, SearchResult};
pub use serve::{Latency, Percentile, Served};
pub use window::Timing;

use self::applied::Applied;
use self::meter::{Meter, Snapshot, Work};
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
    fn take_result(&mut self) -> Option<SearchResult> {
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
    capabilities: &'a Capabilities,
    meter: &'a Meter,
    cache: &'a ResultCache,
    job: &'a Job,
    work: Work,
    phases: &'a Timeline,
    /// No other job is using the GPU, as far as jetgov knows.
    alone: bool,
    applied: Applied,
}

impl View<'_> {
    fn snapshot(&self) -> Snapshot {
        self.meter.snapshot(self.now, self.work).with_phases(self.phases.totals(self.now))
    }
}
