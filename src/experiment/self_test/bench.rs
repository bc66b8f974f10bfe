//! The self-test's lease and load, and the trace of all that they show. A supervised job would not
//! do: the test begins before its load, reads the board every few milliseconds, and must end the
//! load whatever goes wrong.

use std::fmt;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use jetgov_core::governor::LeaseSpec;
use jetgov_core::outcome::Notice;
use jetgov_core::types::{Capabilities, Hertz, JobEvent, Setting};
use jetgov_daemon::engine::Request;
use jetgov_daemon::words::Words;

use super::Rig;
use crate::doctor::trace::{Reading, TimedPass, Trace};
use crate::job::{Exit, Interrupted, capabilities_in};

const ANSWER_TIME: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct GaveWay;

impl fmt::Display for GaveWay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            "a job has started, so the self-test gave way; run it again when the job has ended",
        )
    }
}

impl std::error::Error for GaveWay {}

pub struct Bench<'a, R> {
    rig: &'a mut R,
    pub trace: Trace,
    /// The load's, once it is gone.
    pub exit: Option<Exit>,
    is_loaded: bool,
    /// When the load last reported work, unless it has paused since.
    reported_s: Option<f64>,
    has_own_passes: bool,
}

impl<'a, R: Rig> Bench<'a, R> {
    pub fn open(rig: &'a mut R) -> Result<(Self, Capabilities)> {
        let notices = rig.open_lease(LeaseSpec::Hold(Setting::default()))?;
        let board = capabilities_in(notices).inspect_err(|_| drop(rig.close_lease()))?;
        let (trace, exit, reported_s) = Default::default();
        Ok((Self { rig, trace, exit, is_loaded: false, reported_s, has_own_passes: false }, board))
    }

    /// Puts the clock back, and then ends the load, which can take seconds.
    pub fn close(mut self) -> Trace {
        for notice in self.rig.close_lease() {
            if let Notice::Warning(warning) = notice {
                log::warn!("{}", warning.words());
            }
        }
        self.end_load();
        self.trace
    }

    pub fn now_s(&self) -> f64 {
        self.rig.time().as_secs_f64()
    }

    pub fn has_steps(&self) -> bool {
        self.reported_s.is_some() || !self.trace.passes.is_empty()
    }

    pub fn start_load(&mut self, job: R::Job) -> Result<()> {
        self.rig.start_job(job)?;
        self.is_loaded = true;
        Ok(())
    }

    pub fn end_load(&mut self) {
        if std::mem::take(&mut self.is_loaded) && self.exit.is_none() {
            self.rig.end_job();
            self.rig.poll_job();
        }
    }

    pub fn pin(&mut self, clock: Hertz) -> Result<()> {
        self.hold(LeaseSpec::Hold(Setting::gpu(Some(clock))))
    }

    /// Returns once the limits are written.
    pub fn hold(&mut self, spec: LeaseSpec) -> Result<()> {
        self.rig.submit(Request::Open(spec));
        let given_up = self.rig.time() + ANSWER_TIME;
        while !self.attend()? {
            let Some(left) = given_up.checked_sub(self.rig.time()) else {
                bail!("the service does not answer; see `systemctl status jetgov`");
            };
            self.rig.wait(left);
        }
        Ok(())
    }

    pub fn read_after(&mut self, time: Duration) -> Result<&Reading> {
        let due = self.rig.time() + time;
        while let Some(left) = due.checked_sub(self.rig.time()).filter(|left| !left.is_zero()) {
            self.rig.wait(left);
            self.attend()?;
        }
        let began_s = self.now_s();
        let status = self.rig.read()?;
        ensure!(status.jobs <= 1, GaveWay);
        self.trace.readings.push(Reading { during_s: began_s..self.now_s(), status });
        Ok(&self.trace.readings[self.trace.readings.len() - 1])
    }

    /// Hears the lease and the load. Gives whether a new spec has come into force.
    fn attend(&mut self) -> Result<bool> {
        let notices = self.rig.tick();
        let news = self.rig.poll_job();
        self.exit = self.exit.or(news.exit);
        if let Some(signal) = news.interrupt {
            bail!(Interrupted(signal));
        }
        news.events.iter().for_each(|event| self.hear(event));
        if let Some(Notice::Lost(loss)) = notices.iter().find(|it| matches!(it, Notice::Lost(_))) {
            bail!(loss.words());
        }
        Ok(notices.iter().any(|notice| matches!(notice, Notice::Ready(_))))
    }

    fn hear(&mut self, event: &JobEvent) {
        self.has_own_passes |= matches!(event, JobEvent::Pass { .. });
        let (count, tokens) = match *event {
            JobEvent::Pass { shape, .. } => (1, shape.tokens),
            JobEvent::Step { tokens } if !self.has_own_passes => (1, tokens),
            JobEvent::Steps(count) => (count, None),
            JobEvent::Start(_) | JobEvent::Pause => return self.reported_s = None,
            _ => return,
        };
        let now_s = self.now_s();
        if let Some(began_s) = self.reported_s.replace(now_s) {
            self.trace.passes.push(TimedPass { during_s: began_s..now_s, count, tokens });
        }
    }
}
