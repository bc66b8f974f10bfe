//! A runner that ends a job of which nothing more can come. Alone, `collect` lets such a job run on;
//! in a plan that would hold up every workload after it. The timeout is for the measurement, so it
//! spares a job that is finishing after its sweep.

use std::time::Duration;

use anyhow::{Error, Result, anyhow, bail};
use jetgov_core::governor::LeaseSpec;
use jetgov_core::outcome::{Notice, SearchResult};
use jetgov_core::types::{Capabilities, JobEvent};
use jetgov_daemon::status::Status;
use jetgov_daemon::text::seconds;

use crate::job::{Action, Experiment, Interrupted, JobRunner, Outcome};

pub struct Unattended<'a> {
    pub runner: &'a mut dyn JobRunner,
    pub timeout: Option<Duration>,
    /// This is false if the user wants each job to finish, whatever becomes of its sweep.
    pub ends_jobs: bool,
}

impl JobRunner for Unattended<'_> {
    fn status(&mut self) -> Result<Status> {
        self.runner.status()
    }

    fn load(&mut self) -> Option<f64> {
        self.runner.load()
    }

    fn capabilities(&mut self) -> Result<Capabilities> {
        self.runner.capabilities()
    }

    fn rest(&mut self, time: Duration) -> Result<()> {
        self.runner.rest(time)
    }

    fn remember(&mut self, result: SearchResult) -> Result<()> {
        self.runner.remember(result)
    }

    fn run(&mut self, experiment: &mut dyn Experiment) -> Result<Outcome> {
        let mut timed = Timeout {
            experiment,
            timeout: self.timeout,
            ends_jobs: self.ends_jobs,
            has_job: false,
            failure: None,
        };
        let outcome = self.runner.run(&mut timed)?;
        match (outcome.interrupt, timed.failure) {
            (Some(signal), _) => bail!(Interrupted(signal)),
            (None, Some(failure)) => Err(failure),
            (None, None) => Ok(outcome),
        }
    }
}

struct Timeout<'a> {
    experiment: &'a mut dyn Experiment,
    timeout: Option<Duration>,
    ends_jobs: bool,
    has_job: bool,
    failure: Option<Error>,
}

impl Timeout<'_> {
    fn end_job_on_failure(&mut self, action: Result<Action>) -> Result<Action> {
        match action {
            Err(failure) if self.has_job && self.ends_jobs => {
                self.failure.get_or_insert(failure);
                Ok(Action::EndJob)
            }
            other => other,
        }
    }
}

impl Experiment for Timeout<'_> {
    fn spec(&self) -> LeaseSpec {
        self.experiment.spec()
    }

    fn on_notice(&mut self, notice: Notice) -> Result<Action> {
        let action = self.experiment.on_notice(notice);
        self.end_job_on_failure(action)
    }

    fn on_job(&mut self, since_start: Duration, event: Option<&JobEvent>) -> Result<Action> {
        self.has_job = true;
        if let Some(timeout) = self.timeout.take_if(|timeout| since_start >= *timeout)
            && (self.ends_jobs || self.experiment.spec().is_measurement())
        {
            self.failure = Some(anyhow!(
                "the job was ended after {}; if it was only slow, raise the list's `timeout`",
                seconds(timeout.as_secs_f64())
            ));
            return Ok(Action::EndJob);
        }
        let action = self.experiment.on_job(since_start, event);
        self.end_job_on_failure(action)
    }

    fn take_result(&mut self) -> Option<SearchResult> {
        self.experiment.take_result()
    }

    fn on_interrupt(&mut self) -> Action {
        self.experiment.on_interrupt()
    }
}
