//! A real command that may be run any number of times.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::Result;
use jetgov_core::capabilities::Capabilities;
use jetgov_core::policy::Settled;
use jetgov_daemon::status::Status;

use super::{JobCommand, ProcessRuntime};
use crate::job::{Experiment, JobRunner, NotStarted, Outcome, Runtime, supervise};

/// For the commands whose user has asked for a job to be run again and again.
pub struct ProcessRunner {
    pub runtime: ProcessRuntime,
    pub words: Vec<OsString>,
    pub stdout_to_stderr: bool,
    pub asks_for_phases: bool,
}

impl JobRunner for ProcessRunner {
    fn status(&mut self) -> Result<Status> {
        self.runtime.status()
    }

    fn capabilities(&mut self) -> Result<Capabilities> {
        self.runtime.probe()
    }

    fn rest(&mut self, time: Duration) -> Result<()> {
        self.runtime.rest(time)
    }

    fn remember(&mut self, settled: Settled) -> Result<()> {
        self.runtime.tell_governor(settled)
    }

    fn run(&mut self, experiment: &mut dyn Experiment) -> Result<Outcome> {
        let Self { stdout_to_stderr, asks_for_phases, .. } = *self;
        let command = JobCommand { words: self.words.clone(), stdout_to_stderr, asks_for_phases };
        let outcome =
            command.with_socket().and_then(|job| supervise(&mut self.runtime, job, experiment));
        outcome.map_err(NotStarted::into_error)?.or_failure()
    }
}
