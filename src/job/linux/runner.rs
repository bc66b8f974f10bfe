//! A real command that may be run any number of times.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Result, bail};
use jetgov_core::outcome::SearchResult;
use jetgov_core::types::Capabilities;
use jetgov_daemon::status::Status;

use super::{JobCommand, JobOptions, ProcessRuntime};
use crate::job::{Experiment, JobRunner, NotStarted, Outcome, Runtime, supervise};

/// Runs a job again and again, for the commands whose user has asked for that.
pub struct ProcessRunner {
    pub runtime: ProcessRuntime,
    pub words: Vec<OsString>,
    pub options: JobOptions,
}

impl JobRunner for ProcessRunner {
    fn status(&mut self) -> Result<Status> {
        self.runtime.status()
    }

    fn load(&mut self) -> Option<f64> {
        self.runtime.load()
    }

    fn capabilities(&mut self) -> Result<Capabilities> {
        self.runtime.probe()
    }

    fn rest(&mut self, time: Duration) -> Result<()> {
        self.runtime.rest(time)
    }

    fn remember(&mut self, result: SearchResult) -> Result<()> {
        self.runtime.tell_governor(result)
    }

    fn run(&mut self, experiment: &mut dyn Experiment) -> Result<Outcome> {
        let command = JobCommand { words: self.words.clone(), options: self.options.clone() };
        let outcome =
            command.with_socket().and_then(|job| supervise(&mut self.runtime, job, experiment));
        if let Some(path) = self.runtime.spared.take() {
            bail!(
                "the job was about to save over {path}, which is older than this measurement, so \
                 it was ended and that file is untouched; move that file, or give the \
                 job another place to save"
            );
        }
        outcome.map_err(NotStarted::into_error)?.or_failure()
    }
}
