//! The one loop between a job, its lease and an experiment. Nothing that goes wrong here may harm
//! the job.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use anyhow::{Result, bail};
use jetgov_core::governor::LeaseSpec;
use jetgov_core::outcome::{Notice, RunRecord, SearchResult};
use jetgov_core::types::{Capabilities, Job, JobEvent};
use jetgov_daemon::engine::Request;
use jetgov_daemon::words::Describe;

use super::{Action, Exit, Experiment, Outcome, log_notice};

/// An experiment hears from its job at least this often.
const IDLE_TICK: Duration = Duration::from_secs(1);

/// Where one job and one lease run: this machine or the simulator.
pub trait Runtime {
    /// A job that has yet to start. Starting it uses it up.
    type Job;

    /// Gives the notices up to whether the lease is in force.
    fn open_lease(&mut self, spec: LeaseSpec) -> Result<Vec<Notice>>;
    fn submit(&mut self, request: Request);
    fn tick(&mut self) -> Vec<Notice>;
    /// Gives the lease's last notices. The clock is back when this returns.
    fn close_lease(&mut self) -> Vec<Notice>;
    /// Puts the clock back without asking anything of a state that a panic has broken.
    fn abandon_lease(&mut self);

    fn start_job(&mut self, job: Self::Job) -> Result<()>;
    fn poll_job(&mut self) -> JobNews;
    /// Returns once the job is gone.
    fn end_job(&mut self);

    /// Until the job or the lease may have news, and `at_most` that long.
    fn wait(&mut self, at_most: Duration);

    /// The clocks that a measurement could use now.
    fn probe(&mut self) -> Result<Capabilities> {
        let notices = self.open_lease(LeaseSpec::Reserve)?;
        self.close_lease();
        capabilities_in(notices)
    }

    /// Has the governor keep `result` for later runs of its job.
    fn tell_governor(&mut self, result: SearchResult) -> Result<()> {
        self.open_lease(LeaseSpec::Reserve)?;
        self.submit(Request::Remember(Box::new(result)));
        self.close_lease();
        Ok(())
    }
}

/// What a lease's first notices say of the board.
pub fn capabilities_in(notices: Vec<Notice>) -> Result<Capabilities> {
    for notice in notices {
        match notice {
            Notice::Ready(capabilities) => return Ok(*capabilities),
            Notice::Lost(loss) => bail!(loss.describe()),
            _ => {}
        }
    }
    bail!("the governor gave no answer")
}

/// What has happened since the last poll.
#[derive(Default)]
pub struct JobNews {
    pub since_start: Duration,
    pub events: Vec<JobEvent>,
    /// A signal that asks this process to stop, which the job has been given too.
    pub interrupt: Option<i32>,
    pub exit: Option<Exit>,
}

pub enum NotStarted<J> {
    /// The only way to get a job back, so none can start twice.
    Ungovernable {
        job: Box<J>,
        cause: anyhow::Error,
    },
    Failed(anyhow::Error),
}

impl<J> NotStarted<J> {
    pub fn into_error(self) -> anyhow::Error {
        let (Self::Ungovernable { cause, .. } | Self::Failed(cause)) = self;
        cause
    }
}

/// Runs `job` under one lease. It starts once the experiment has heard whether the lease is in
/// force, unless that fails on hearing so. Any later failure ends the lease but not the job.
pub fn supervise<R: Runtime>(
    runtime: &mut R,
    job: R::Job,
    experiment: &mut dyn Experiment,
) -> Result<Outcome, NotStarted<R::Job>> {
    let mut supervisor = Supervisor::new(runtime);
    let opened = supervisor.runtime.open_lease(experiment.spec());
    let first = match opened.and_then(|notices| supervisor.deliver(notices, experiment)) {
        Ok(first) => first,
        Err(cause) => {
            supervisor.runtime.close_lease();
            return Err(NotStarted::Ungovernable { job: Box::new(job), cause });
        }
    };
    if let Err(error) = supervisor.runtime.start_job(job) {
        supervisor.runtime.close_lease();
        return Err(NotStarted::Failed(error));
    }

    let governed = catch_unwind(AssertUnwindSafe(|| {
        let last = supervisor.govern(first, experiment);
        let closed = supervisor.close(experiment);
        last.and_then(|last| closed.map(|()| last))
    }));
    let mut failure = None;
    match governed {
        Ok(Ok(Action::EndJob)) if supervisor.ended.is_none() => supervisor.runtime.end_job(),
        Ok(Ok(_)) => supervisor.keep_limits(),
        Ok(Err(error)) => {
            if supervisor.ended.is_none() {
                log::warn!("{error:#}. The job runs on, with the clock put back");
            }
            supervisor.keep_limits();
            failure = Some(error);
        }
        Err(_) => supervisor.give_up(),
    }
    Ok(Outcome { failure, ..supervisor.finish() })
}

/// Runs `job` with no lease at all.
pub fn run_ungoverned<R: Runtime>(runtime: &mut R, job: R::Job) -> Result<Outcome> {
    runtime.start_job(job)?;
    Ok(Supervisor::new(runtime).finish())
}

/// [`supervise`] drives it from start to end. The self-test drives it one turn at a time.
pub struct Supervisor<'a, R> {
    pub runtime: &'a mut R,
    record: RunRecord,
    pub ended: Option<(Exit, Duration)>,
    pub interrupt: Option<i32>,
    reported: bool,
    job: Job,
}

impl<'a, R: Runtime> Supervisor<'a, R> {
    pub fn new(runtime: &'a mut R) -> Self {
        Self {
            runtime,
            record: RunRecord::default(),
            ended: None,
            interrupt: None,
            reported: false,
            job: Job::default(),
        }
    }

    /// Until the job has ended, or the experiment wants no more of the lease. Gives its last action.
    fn govern(&mut self, mut action: Action, experiment: &mut dyn Experiment) -> Result<Action> {
        while action == Action::CarryOn {
            action = self.turn(experiment)?;
            if self.ended.is_some() {
                break;
            }
            if action == Action::CarryOn {
                self.runtime.wait(IDLE_TICK);
            }
        }
        Ok(action)
    }

    pub fn turn(&mut self, experiment: &mut dyn Experiment) -> Result<Action> {
        let news = self.poll();
        if news.interrupt.is_some() {
            let action = self.obey(experiment.on_interrupt(), experiment);
            if action != Action::CarryOn {
                return Ok(action);
            }
        }
        for event in news.events.into_iter().map(Some).chain([None]) {
            let action = experiment.on_job(news.since_start, event.as_ref())?;
            if let Some(event) = event {
                self.runtime.submit(Request::Job(event));
            }
            if self.obey(action, experiment) != Action::CarryOn {
                return Ok(action);
            }
        }
        let notices = self.runtime.tick();
        self.deliver(notices, experiment)
    }

    fn poll(&mut self) -> JobNews {
        let news = self.runtime.poll_job();
        self.ended = self.ended.or(news.exit.map(|exit| (exit, news.since_start)));
        self.interrupt = news.interrupt.or(self.interrupt);
        self.reported |= !news.events.is_empty();
        for event in &news.events {
            if let JobEvent::Start(job) = event {
                self.job = job.clone();
            }
        }
        news
    }

    /// Passes a result on, and carries out a change of spec, after which the lease carries on.
    pub fn obey(&mut self, action: Action, experiment: &mut dyn Experiment) -> Action {
        if let Some(result) = experiment.take_result() {
            self.runtime.submit(Request::Remember(Box::new(result)));
        }
        if action != Action::Respecify {
            return action;
        }
        self.runtime.submit(Request::Open(experiment.spec()));
        Action::CarryOn
    }

    fn deliver(&mut self, notices: Vec<Notice>, experiment: &mut dyn Experiment) -> Result<Action> {
        let mut notices = VecDeque::from(notices);
        while let Some(notice) = notices.pop_front() {
            self.record.add(&notice);
            let action = experiment.on_notice(notice)?;
            if self.obey(action, experiment) != Action::CarryOn {
                return Ok(action);
            }
            if action == Action::Respecify {
                notices.extend(self.runtime.tick());
            }
        }
        Ok(Action::CarryOn)
    }

    fn close(&mut self, experiment: &mut dyn Experiment) -> Result<()> {
        for notice in self.runtime.close_lease() {
            // These would announce a clock that the job will never have.
            if !matches!(notice, Notice::Ready(_) | Notice::Chose(_)) {
                self.record.add(&notice);
                experiment.on_notice(notice)?;
            }
        }
        Ok(())
    }

    /// Waits for a job that has outlived its experiment, and may run for hours. The owner's limits
    /// on power bind it all the same.
    fn keep_limits(&mut self) {
        if self.ended.is_some() {
            return;
        }
        let spec = LeaseSpec::Ungoverned { limits: Default::default(), power_limit_w: None };
        let kept = catch_unwind(AssertUnwindSafe(|| {
            let mut notices = self.runtime.open_lease(spec)?;
            loop {
                notices.iter().for_each(log_notice);
                self.poll();
                if self.ended.is_some() {
                    return anyhow::Ok(self.runtime.close_lease());
                }
                self.runtime.wait(IDLE_TICK);
                notices = self.runtime.tick();
            }
        }));
        match kept {
            Ok(Ok(_)) => {}
            Ok(Err(error)) => log::warn!("no limit on power is kept: {error:#}"),
            Err(_) => self.give_up(),
        }
    }

    /// Drops the lease after a panic.
    fn give_up(&mut self) {
        self.runtime.abandon_lease();
        self.record.was_lost = true;
        log::warn!(
            "jetgov has failed, so the job runs ungoverned from here on; please report this"
        );
    }

    /// Waits for the job, and keeps reading its events so that it never blocks on a write.
    fn finish(mut self) -> Outcome {
        loop {
            self.poll();
            if let Some((exit, time)) = self.ended {
                let Self { interrupt, reported, job, record, .. } = self;
                return Outcome { exit, interrupt, time, reported, job, record, failure: None };
            }
            self.runtime.wait(IDLE_TICK);
        }
    }
}
