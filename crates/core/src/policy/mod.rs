//! What a lease does with the clock. To add a policy, give it a [`PolicySpec`] here, and choose
//! that in `spec`.

mod hold;
mod refine;
mod scheduled;
mod serve;
mod steady;
pub mod sweep;

use std::time::Duration;

use self::hold::{Hold, Watch};
use self::refine::Refine;
pub use self::refine::{Case, ResultCache, SearchResult, Settled};
use self::scheduled::Scheduled;
pub use self::scheduled::{Obstacle, Rejection, Verdict};
use self::serve::Serving;
pub use self::serve::{Figure, Latency, MissCause, Percentile, Served, Targets, TokenRate};
pub(crate) use self::serve::{ServingAim, ServingSpec};
use self::steady::Steady;
pub(crate) use self::steady::{ClockSource, SteadySpec};
use self::sweep::Sweep;
pub use self::sweep::{Correction, Visit};
use crate::arbiter::Wishes;
use crate::capabilities::Capabilities;
pub use crate::fit::Remembered;
use crate::governor::Applied;
use crate::job::{Job, ServerEvent};
use crate::measure::{AlarmRates, Meter, Pass, Snapshot, Timeline, Work};
use crate::notice::{Motive, Notice};
use crate::probe::Timing;
use crate::schedule::Schedule;
use crate::setting::Knob;
use crate::units::Watts;

pub(crate) enum PolicySpec {
    Hold(Wishes),
    Watch,
    Sweep { visits: Vec<Visit>, timing: Timing },
    Steady(SteadySpec),
    Refine { start: SteadySpec, knobs: Vec<Knob> },
    Schedule { schedule: Schedule, knobs: Vec<Knob> },
    Serve(ServingSpec),
}

impl PolicySpec {
    pub fn build(&self) -> Box<dyn Policy> {
        match self {
            Self::Hold(wishes) => Box::new(Hold(*wishes)),
            Self::Watch => Box::new(Watch::default()),
            Self::Sweep { visits, timing } => Box::new(Sweep::new(visits, *timing)),
            Self::Steady(spec) => Box::new(Steady::new(spec.clone())),
            Self::Refine { start, knobs } => Box::new(Refine::new(start.clone(), knobs.clone())),
            Self::Schedule { schedule, knobs } => {
                Box::new(Scheduled::new(schedule.clone(), knobs.clone()))
            }
            Self::Serve(spec) => Box::new(Serving::new(spec.clone())),
        }
    }
}

pub(crate) trait Policy {
    fn on(&mut self, event: Event, view: &View, notices: &mut Vec<Notice>);

    /// Takes the place of [`Self::on`] while the governor lacks the board.
    fn overhear(&mut self, _now: Duration, _event: Event) {}

    fn wishes(&self) -> Wishes;

    fn motive(&self) -> Motive {
        Motive::Choice
    }

    fn activity(&self) -> Activity {
        Activity::Training
    }

    /// Whether requests have lately come, if the job is a server.
    fn has_requests(&self) -> Option<bool> {
        None
    }

    /// Whether it is timing a short window, which needs the sensors read often.
    fn is_measuring(&self) -> bool {
        false
    }

    /// When its lease starts afresh: whether it carries on under `spec`, with what it has learnt.
    fn adopt(&mut self, _spec: &PolicySpec) -> bool {
        false
    }

    /// What it has to say when its lease ends.
    fn summary(&self) -> Option<Notice> {
        None
    }
}

/// The work that a policy governs just now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activity {
    Training,
    Serving,
    /// The job is a server, and nobody asks it anything.
    AwaitingRequests,
    Unused,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Event {
    /// The policy is new, or the job has described itself anew.
    Described,
    /// Each step is one too, if the job reports none of its own.
    Pass(Pass),
    Step,
    /// The time from the last pass to the next is not training, as the job said or its silence shows.
    Pause,
    Server(ServerEvent),
    /// The sensors were read, or another job came or went.
    Tick,
    /// The lease closes.
    End,
}

/// What a policy may know when it decides.
pub(crate) struct View<'a> {
    pub now: Duration,
    /// Of the lease.
    pub age: Duration,
    pub base_w: Watts,
    pub capabilities: &'a Capabilities,
    pub meter: &'a Meter,
    pub alarms: &'a AlarmRates,
    pub cache: &'a ResultCache,
    pub job: &'a Job,
    /// It has described itself, or told of its work.
    pub has_reported: bool,
    pub work: Work,
    /// If the job has said how many it has.
    pub steps_left: Option<u64>,
    pub phases: &'a Timeline,
    /// No other job is using the GPU, as far as jetgov knows.
    pub alone: bool,
    pub applied: Applied,
}

impl View<'_> {
    pub fn snapshot(&self) -> Snapshot {
        self.meter.snapshot(self.now, self.work, self.phases.totals(self.now))
    }

    /// Those of module power.
    pub fn rails(&self) -> &[String] {
        &self.capabilities.platform.rails
    }
}
