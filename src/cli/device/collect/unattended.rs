//! A host that ends a job of which nothing more can come. Alone, `collect` lets such a job run on;
//! in a plan that would hold up every workload after it.

use std::time::Duration;

use anyhow::{Error, Result, anyhow, bail};

use crate::policy::{JobEvent, Notice, Order, Reach};
use crate::service::{Director, Host, Interrupted, Outcome, Status, Steer};
use crate::text::seconds;

pub struct Unattended<'a> {
    pub host: &'a mut dyn Host,
    pub timeout: Option<Duration>,
}

impl Host for Unattended<'_> {
    fn status(&mut self) -> Result<Status> {
        self.host.status()
    }

    fn reach(&mut self) -> Result<Reach> {
        self.host.reach()
    }

    fn rest(&mut self, time: Duration) -> Result<()> {
        self.host.rest(time)
    }

    fn run(&mut self, director: &mut dyn Director) -> Result<Outcome> {
        let mut minder = Minder { director, timeout: self.timeout, has_job: false, failure: None };
        let outcome = self.host.run(&mut minder)?;
        match (outcome.interrupt, minder.failure) {
            (Some(signal), _) => bail!(Interrupted(signal)),
            (None, Some(failure)) => Err(failure),
            (None, None) => Ok(outcome),
        }
    }
}

struct Minder<'a> {
    director: &'a mut dyn Director,
    timeout: Option<Duration>,
    has_job: bool,
    failure: Option<Error>,
}

impl Minder<'_> {
    fn end_job_on_failure(&mut self, steer: Result<Steer>) -> Result<Steer> {
        match steer {
            Err(failure) if self.has_job => {
                self.failure.get_or_insert(failure);
                Ok(Steer::EndJob)
            }
            other => other,
        }
    }
}

impl Director for Minder<'_> {
    fn order(&self) -> Order {
        self.director.order()
    }

    fn on_notice(&mut self, notice: Notice) -> Result<Steer> {
        let steer = self.director.on_notice(notice);
        self.end_job_on_failure(steer)
    }

    fn on_job(&mut self, since_start: Duration, event: Option<&JobEvent>) -> Result<Steer> {
        self.has_job = true;
        let steer = match self.timeout.filter(|timeout| since_start >= *timeout) {
            Some(timeout) => Err(anyhow!(
                "the job was ended after {}; if it was only slow, raise the plan's `timeout`",
                seconds(timeout.as_secs_f64())
            )),
            None => self.director.on_job(since_start, event),
        };
        self.end_job_on_failure(steer)
    }

    fn on_interrupt(&mut self) -> Steer {
        self.director.on_interrupt()
    }
}
