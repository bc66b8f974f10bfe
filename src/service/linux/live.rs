//! Runs a real command under a lease. Nothing that goes wrong here may harm the command.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};

use super::job::JobProcess;
use super::job_socket::JobSocket;
use super::link::GovernorHandle;
use super::signals::Signals;
use super::steering::Steering;
use super::watch::Watch;
use super::{JobCommand, RunDir, Say, container, wait};
use crate::board::DeviceSelector;
use crate::policy::{Capabilities, LeaseSpec, Notice, Options};
use crate::service::{Experiment, Interrupted, JobRunner, Outcome, Status};
use crate::units::Setting;

pub struct ProcessRunner {
    pub command: JobCommand,
    /// Marking phases costs the job a little, so it does that only when asked.
    pub asks_for_phases: bool,
    pub(super) selector: DeviceSelector,
    defaults: fn(&Path) -> Result<Options>,
    pub(super) signals: Signals,
    pub(super) say: Say,
}

impl ProcessRunner {
    /// `defaults` reads the config, for when there is no service to apply it.
    pub fn new(
        selector: DeviceSelector,
        command: JobCommand,
        defaults: fn(&Path) -> Result<Options>,
        say: Say,
    ) -> Result<Self> {
        Ok(Self {
            command,
            asks_for_phases: false,
            selector,
            defaults,
            signals: Signals::catch()?,
            say,
        })
    }

    /// Runs the job as if jetgov were not there.
    pub fn run_ungoverned(&mut self) -> Result<Outcome> {
        let job = self.command.spawn(&[], self.signals.inherited_mask)?;
        Ok(Watch::new(self, job, None).finish())
    }

    fn link(&self) -> Result<GovernorHandle> {
        GovernorHandle::open(&self.selector, || (self.defaults)(&self.selector.root))
    }

    fn check_interrupt(&self) -> Result<()> {
        match std::iter::from_fn(|| self.signals.next()).find(|caught| caught.asks_to_stop()) {
            Some(caught) => bail!(Interrupted(caught.signal as i32)),
            None => Ok(()),
        }
    }

    fn spawn(&self, socket: &JobSocket) -> Result<JobProcess> {
        let mut command = self.command.clone();
        let wishes = Vec::from_iter(self.asks_for_phases.then_some(("JETGOV_PHASES", "1")));
        if let Some(prepared) = container::prepare(&command.words, &socket.folder, &wishes) {
            command.words = prepared.words;
            prepared.advice.inspect(|advice| (self.say)(format_args!("warning: {advice}")));
        }
        self.check_interrupt()?;
        let mut environment = socket.environment();
        environment.extend(wishes.iter().map(|(name, value)| (*name, value.into())));
        Ok(command.spawn(&environment, self.signals.inherited_mask)?)
    }
}

impl JobRunner for ProcessRunner {
    fn status(&mut self) -> Result<Status> {
        super::status(&self.selector)
    }

    fn capabilities(&mut self) -> Result<Capabilities> {
        let mut link = self.link()?;
        let notices = link.begin(LeaseSpec::Hold(Setting::default()));
        link.close();
        let answer = notices.into_iter().find_map(|notice| match notice {
            Notice::Ready(capabilities) => Some(Ok(*capabilities)),
            Notice::Lost(loss) => Some(Err(anyhow!(loss.message))),
            _ => None,
        });
        answer.unwrap_or_else(|| bail!("the governor gave no answer"))
    }

    fn rest(&mut self, time: Duration) -> Result<()> {
        let started = Instant::now();
        while let Some(left) = time.checked_sub(started.elapsed()) {
            wait(&[self.signals.fd()], None, Some(left));
            self.check_interrupt()?;
        }
        Ok(())
    }

    fn run(&mut self, experiment: &mut dyn Experiment) -> Result<Outcome> {
        let socket = JobSocket::open()?;
        let mut lease = Steering::new(self.link()?, experiment, RunDir::new(&self.selector.root));
        let job = match lease.begin().and_then(|()| self.spawn(&socket)) {
            Ok(job) => job,
            Err(error) => {
                lease.link.map(GovernorHandle::close);
                return Err(error);
            }
        };
        let mut watch = Watch::new(self, job, Some(socket));
        let governed = catch_unwind(AssertUnwindSafe(|| watch.govern(&mut lease)));
        let governed = governed.unwrap_or_else(|_| {
            // Dropping the link puts the clock back without asking anything of a broken state.
            lease.link = None;
            Ok(())
        });
        let totals = lease.close();
        if let Err(error) = &governed {
            watch.warn_unless_ended(error);
        } else if lease.ends_job {
            watch.end_job();
        }
        let outcome = Outcome { totals: totals.as_ref().ok().cloned().flatten(), ..watch.finish() };
        match (governed.and(totals), outcome.interrupt) {
            (Ok(_), _) => Ok(outcome),
            (Err(error), Some(signal)) => Err(error.context(Interrupted(signal))),
            (Err(error), None) => Err(error),
        }
    }
}
