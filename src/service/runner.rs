//! The seam between a command and the place where its job runs: a real machine or a replay.

use std::time::Duration;

use anyhow::Result;

use super::Status;
use crate::policy::{Capabilities, JobEvent, LeaseSpec, Measurement, Notice};

pub trait JobRunner {
    fn status(&mut self) -> Result<Status>;
    /// The clocks that a measurement could use now.
    fn capabilities(&mut self) -> Result<Capabilities>;
    fn rest(&mut self, time: Duration) -> Result<()>;
    /// Runs the job once, under one lease. The job starts when the director has heard whether its
    /// first order is in force, unless it fails on hearing so. After that a director's failure
    /// ends the lease but not the job, and is returned when the job has ended.
    fn run(&mut self, experiment: &mut dyn Experiment) -> Result<Outcome>;
}

/// A command's side of a lease.
pub trait Experiment {
    /// What the lease should be doing now.
    fn spec(&self) -> LeaseSpec;

    fn on_notice(&mut self, notice: Notice) -> Result<Action>;

    /// Called with each event of the job, and about once a second with none.
    fn on_job(&mut self, _since_start: Duration, _event: Option<&JobEvent>) -> Result<Action> {
        Ok(Action::CarryOn)
    }

    /// A signal that asks a program to stop was passed on to the job, which may outlive it.
    fn on_interrupt(&mut self) -> Action {
        Action::CarryOn
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    CarryOn,
    /// Ask the director for its order again.
    Respecify,
    /// End the lease, and let the job run on.
    Release,
    EndJob,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    /// At the director's wish.
    Ended,
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with status {code}"),
            Self::Signal(9) => f.write_str("was killed by signal 9, perhaps for lack of memory"),
            Self::Signal(signal) => write!(f, "was killed by signal {signal}"),
            Self::Ended => f.write_str("was ended by jetgov"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub exit: Exit,
    /// The last signal that asked this process to stop.
    pub interrupt: Option<i32>,
    pub time: Duration,
    /// None unless one lease covered the whole run.
    pub totals: Option<Measurement>,
    /// Whether the job sent any event.
    pub reported: bool,
}

/// The error of a command that a signal stopped. The process should then die of that signal.
#[derive(Clone, Copy, Debug)]
pub struct Interrupted(pub i32);

impl std::fmt::Display for Interrupted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("interrupted")
    }
}

impl std::error::Error for Interrupted {}
