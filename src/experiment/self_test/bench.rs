//! The self-test's lease and load, and the trace of all that they show.

use std::fmt;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use jetgov_core::governor::LeaseSpec;
use jetgov_core::outcome::Notice;
use jetgov_core::types::{Capabilities, Hertz, JobEvent, Setting};
use jetgov_daemon::words::Describe;

use super::Rig;
use crate::doctor::trace::{TestTrace, TimedPass, TimedStatus};
use crate::job::{Action, Exit, Experiment, Interrupted, Supervisor, capabilities_in};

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

/// Holds the spec that the test asks for, and notes what the lease and the load say.
struct Listener {
    spec: LeaseSpec,
    is_in_force: bool,
    events: Vec<JobEvent>,
}

impl Experiment for Listener {
    fn spec(&self) -> LeaseSpec {
        self.spec.clone()
    }

    fn on_notice(&mut self, notice: Notice) -> Result<Action> {
        match notice {
            Notice::Ready(_) => self.is_in_force = true,
            Notice::Lost(loss) => bail!(loss.describe()),
            _ => {}
        }
        Ok(Action::CarryOn)
    }

    fn on_job(&mut self, _: Duration, event: Option<&JobEvent>) -> Result<Action> {
        self.events.extend(event.cloned());
        Ok(Action::CarryOn)
    }
}

pub struct Bench<'a, R> {
    supervisor: Supervisor<'a, R>,
    listener: Listener,
    pub trace: TestTrace,
    is_loaded: bool,
    /// When the load last reported work, unless it has paused since.
    reported_s: Option<f64>,
    has_own_passes: bool,
}

impl<'a, R: Rig> Bench<'a, R> {
    pub fn open(rig: &'a mut R) -> Result<(Self, Capabilities)> {
        let spec = LeaseSpec::Hold(Setting::STOCK);
        let notices = rig.open_lease(spec.clone())?;
        let board = capabilities_in(notices).inspect_err(|_| drop(rig.close_lease()))?;
        let bench = Self {
            supervisor: Supervisor::new(rig),
            listener: Listener { spec, is_in_force: true, events: Vec::new() },
            trace: TestTrace::default(),
            is_loaded: false,
            reported_s: None,
            has_own_passes: false,
        };
        Ok((bench, board))
    }

    /// How the load ended, once it has.
    pub fn exit(&self) -> Option<Exit> {
        self.supervisor.ended.map(|(exit, _)| exit)
    }

    /// Puts the clock back, and then ends the load, which can take seconds.
    pub fn close(mut self) -> TestTrace {
        for notice in self.supervisor.runtime.close_lease() {
            if let Notice::Warning(warning) = notice {
                log::warn!("{}", warning.describe());
            }
        }
        self.end_load();
        self.trace
    }

    pub fn now_s(&self) -> f64 {
        self.supervisor.runtime.time().as_secs_f64()
    }

    pub fn has_steps(&self) -> bool {
        self.reported_s.is_some() || !self.trace.passes.is_empty()
    }

    pub fn start_load(&mut self, job: R::Job) -> Result<()> {
        self.supervisor.runtime.start_job(job)?;
        self.is_loaded = true;
        Ok(())
    }

    pub fn end_load(&mut self) {
        if std::mem::take(&mut self.is_loaded) && self.exit().is_none() {
            self.supervisor.runtime.end_job();
            self.supervisor.runtime.poll_job();
        }
    }

    pub fn pin(&mut self, clock: Hertz) -> Result<()> {
        self.hold(LeaseSpec::Hold(Setting::gpu(Some(clock))))
    }

    /// Returns once the limits are written.
    pub fn hold(&mut self, spec: LeaseSpec) -> Result<()> {
        (self.listener.spec, self.listener.is_in_force) = (spec, false);
        self.supervisor.obey(Action::Respecify, &mut self.listener);
        let given_up = self.supervisor.runtime.time() + ANSWER_TIME;
        while !self.attend()? {
            let Some(left) = given_up.checked_sub(self.supervisor.runtime.time()) else {
                bail!("the service does not answer; see `systemctl status jetgov`");
            };
            self.supervisor.runtime.wait(left);
        }
        Ok(())
    }

    pub fn read_after(&mut self, time: Duration) -> Result<&TimedStatus> {
        let due = self.supervisor.runtime.time() + time;
        while let Some(left) =
            due.checked_sub(self.supervisor.runtime.time()).filter(|left| !left.is_zero())
        {
            self.supervisor.runtime.wait(left);
            self.attend()?;
        }
        let began_s = self.now_s();
        let status = self.supervisor.runtime.read()?;
        ensure!(status.jobs <= 1, GaveWay);
        self.trace.readings.push(TimedStatus { during_s: began_s..self.now_s(), status });
        Ok(&self.trace.readings[self.trace.readings.len() - 1])
    }

    /// Takes one turn of the supervisor, and says whether the last spec is in force.
    fn attend(&mut self) -> Result<bool> {
        let turned = self.supervisor.turn(&mut self.listener);
        if let Some(signal) = self.supervisor.interrupt {
            bail!(Interrupted(signal));
        }
        std::mem::take(&mut self.listener.events).iter().for_each(|event| self.hear(event));
        turned.map(|_| self.listener.is_in_force)
    }

    fn hear(&mut self, event: &JobEvent) {
        self.has_own_passes |= matches!(event, JobEvent::Pass { .. });
        let (count, tokens) = match *event {
            JobEvent::Pass { shape, .. } => (1, shape.tokens),
            JobEvent::Step { tokens } if !self.has_own_passes => (1, tokens),
            JobEvent::Steps(count) => (count, None),
            JobEvent::Frames(frames) => (frames.count, None),
            JobEvent::Start(_) | JobEvent::Pause => return self.reported_s = None,
            _ => return,
        };
        let now_s = self.now_s();
        if let Some(began_s) = self.reported_s.replace(now_s) {
            self.trace.passes.push(TimedPass { during_s: began_s..now_s, count, tokens });
        }
    }
}
