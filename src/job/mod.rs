//! Runs a job under a lease, as a real process or in the simulator.

#[cfg(target_os = "linux")]
pub mod linux;
mod load;
mod name;
pub mod progress;
mod supervisor;

use std::time::Duration;

use anyhow::Result;
use jetgov_core::governor::LeaseSpec;
use jetgov_core::outcome::{Notice, RunRecord, SearchResult};
use jetgov_core::types::{Capabilities, Job, JobEvent};
use jetgov_daemon::status::Status;
use jetgov_daemon::words;
use jetgov_daemon::words::Describe;

pub use self::load::busy_load_pct;
pub use self::name::{command_id, command_name, job_name};
pub use self::supervisor::{
    JobNews, NotStarted, Runtime, Supervisor, capabilities_in, run_ungoverned, supervise,
};

/// A board, and a job that may be run on it any number of times.
pub trait JobRunner {
    fn status(&mut self) -> Result<Status>;
    /// The GPU's load at this moment, as a share, on a board that shows it.
    fn load(&mut self) -> Option<f64>;
    /// The clocks that a measurement could use now.
    fn capabilities(&mut self) -> Result<Capabilities>;
    fn rest(&mut self, time: Duration) -> Result<()>;
    /// Has the governor keep `result` for later runs of the job.
    fn remember(&mut self, result: SearchResult) -> Result<()>;
    /// Runs the job once, as [`supervise`] does.
    fn run(&mut self, experiment: &mut dyn Experiment) -> Result<Outcome>;
}

/// A command's side of a lease.
pub trait Experiment {
    /// What the lease should be doing now.
    fn spec(&self) -> LeaseSpec;

    fn on_notice(&mut self, notice: Notice) -> Result<Action>;

    /// Called with each event of the job, and at least once a second with none.
    fn on_job(&mut self, _since_start: Duration, _event: Option<&JobEvent>) -> Result<Action> {
        Ok(Action::CarryOn)
    }

    /// What the governor should now keep for later runs of the job.
    fn take_result(&mut self) -> Option<SearchResult> {
        None
    }

    /// A signal that asks a program to stop was passed on to the job, which may outlive it.
    fn on_interrupt(&mut self) -> Action {
        Action::CarryOn
    }
}

/// Logs a notice at its level. The summary is left to the report of the run.
pub fn log_notice(notice: &Notice) {
    if !matches!(notice, Notice::Closed(_)) {
        log::log!(words::level(notice), "{}", notice.describe());
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    CarryOn,
    /// Ask the experiment for its spec again.
    Respecify,
    /// End the lease, and let the job run on within the limits on power.
    Release,
    EndJob,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    /// jetgov ended the job, at the experiment's wish.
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

#[derive(Debug)]
pub struct Outcome {
    pub exit: Exit,
    /// The last signal that asked this process to stop.
    pub interrupt: Option<i32>,
    pub time: Duration,
    /// Whether the job sent any event.
    pub reported: bool,
    /// What it last said of itself.
    pub job: Job,
    pub record: RunRecord,
    /// What ended the experiment, and not the job, after the job had started.
    pub failure: Option<anyhow::Error>,
}

impl Outcome {
    /// Turns a failure into an error, for an experiment whose failure leaves nothing of use.
    pub fn or_failure(mut self) -> Result<Self> {
        match (self.failure.take(), self.interrupt) {
            (None, _) => Ok(self),
            (Some(error), Some(signal)) => Err(error.context(Interrupted(signal))),
            (Some(error), None) => Err(error),
        }
    }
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
