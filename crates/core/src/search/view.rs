//! What a policy is told, and what it may look at.

use std::time::Duration;

use crate::measure::{AlarmRates, Applied, Meter, Pass, Snapshot, Timeline, Work};
use crate::outcome::ResultCache;
use crate::types::{Capabilities, Job, ServerEvent, Watts};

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
    /// The time since the lease opened.
    pub age: Duration,
    pub base_w: Watts,
    pub capabilities: &'a Capabilities,
    pub meter: &'a Meter,
    pub alarms: &'a AlarmRates,
    pub cache: &'a ResultCache,
    pub job: &'a Job,
    /// The job has described itself, or told of its work.
    pub has_reported: bool,
    pub work: Work,
    /// The steps that are left, if the job has said how many it has.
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

    /// The rails that make up module power.
    pub fn rails(&self) -> &[String] {
        &self.capabilities.platform.rails
    }
}
