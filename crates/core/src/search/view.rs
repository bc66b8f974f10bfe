//! What a policy is told, and what it may look at.

use std::time::Duration;

use crate::measure::{AlarmRates, Applied, Interval, Meter, Pass, Timeline, Traffic, Work};
use crate::outcome::ResultCache;
use crate::types::{Capabilities, Class, FrameRate, Job, Tolerance, Watts};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Event<'a> {
    /// The policy is new, or the job has described itself anew.
    Described,
    /// The job or the board has become another, and the ledger has begun anew. `Described` follows.
    Changed,
    /// The ledger has just taken this interval in.
    Booked(&'a Interval),
    /// Each step is one too, if the job reports none of its own.
    Pass(Pass),
    Step,
    /// The sensors were read, a server told of something, or another job came or went.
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
    pub traffic: &'a Traffic,
    /// What the job is doing just now.
    pub class: Class,
    /// What its loop does when it runs alone: training passes, or frames.
    pub looped: Class,
    /// The rate that those frames are to keep.
    pub fps: Option<FrameRate>,
    /// What all other work on the board can bear.
    pub others: Tolerance,
    pub applied: Applied,
    /// How long the GPU's load has shown no work.
    pub gpu_idle_for: Duration,
}

impl View<'_> {
    /// The rails that make up module power.
    pub fn rails(&self) -> &[String] {
        &self.capabilities.platform.rails
    }
}
