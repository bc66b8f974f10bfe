//! What a lease does with the clock. To add a policy, give it a [`PolicySpec`] here, and choose
//! that in `spec`.

mod fixed;
mod schedule;
mod serve;
pub mod sweep;
mod train;

use std::time::Duration;

use self::fixed::{Hold, Steady, Watch};
use self::schedule::Scheduled;
use self::serve::Serving;
pub(crate) use self::serve::{ServingAim, ServingSpec};
use self::sweep::Sweep;
use self::train::Refine;
use crate::model::Schedule;
use crate::outcome::{Motive, Notice, Visit};
use crate::search::{Event, FirstChoice, SteadySpec, Timing, View};
use crate::types::{Knob, Wishes};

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
            Self::Steady(spec) => Box::new(Steady(FirstChoice::new(spec.clone()))),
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
