//! What a lease does with the clock. To add a policy, give it a [`PolicySpec`] here, and choose
//! that in `spec`.

mod bid;
mod fixed;
mod schedule;
mod serve;
pub mod sweep;
mod train;

pub(crate) use self::bid::{Bid, Grip};
use self::fixed::{Hold, Steady, Watch};
use self::schedule::Scheduled;
pub(crate) use self::serve::{Serving, ServingAim, ServingSpec};
use self::sweep::Sweep;
use self::train::Refine;
use crate::account::Ledger;
use crate::model::Schedule;
use crate::outcome::{Notice, RunSummary, Visit};
use crate::search::{ClockSpec, Event, FirstChoice, Timing, View};
use crate::types::{Knob, Wishes};

/// What governs a job's loop, of training passes or of frames. Its requests are governed by [`Serving`].
pub(crate) enum PolicySpec {
    Hold(Wishes),
    Watch,
    Sweep { visits: Vec<Visit>, timing: Timing },
    Steady(ClockSpec),
    Refine { start: ClockSpec, knobs: Vec<Knob> },
    Schedule { schedule: Schedule, knobs: Vec<Knob> },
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
        }
    }
}

pub(crate) trait Policy {
    fn on(&mut self, event: Event, view: &View, ledger: &mut Ledger, notices: &mut Vec<Notice>);

    fn bid(&self, view: &View) -> Bid;

    /// Whether it needs an interval to end with each step, and not only with each pass.
    fn times_whole_steps(&self) -> bool {
        false
    }

    /// When its lease starts afresh: whether it carries on under `spec`, with what it has learnt.
    fn adopt(&mut self, _spec: &PolicySpec) -> bool {
        false
    }

    /// Fills in what the policy knows of the whole run. It is called after [`Event::End`].
    fn summarize(&self, _view: &View, _ledger: &Ledger, _summary: &mut RunSummary) {}
}
