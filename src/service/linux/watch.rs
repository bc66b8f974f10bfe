//! A running job: its signals, its events and its end.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::job::JobProcess;
use super::job_socket::JobSocket;
use super::link::GovernorHandle;
use super::steering::Steering;
use super::{ProcessRunner, RunDir, wait};
use crate::policy::JobEvent;
use crate::service::{Exit, Outcome};

const IDLE_TICK: Duration = Duration::from_secs(1);
/// Bounds the reading of what a job sent just before it ended, as its orphans may talk on.
const LAST_TURNS: usize = 100;

pub struct Watch<'a> {
    live: &'a ProcessRunner,
    job: JobProcess,
    socket: Option<JobSocket>,
    started: Instant,
    ended: Option<(Exit, Duration)>,
    interrupt: Option<i32>,
    reported: bool,
}

impl<'a> Watch<'a> {
    pub fn new(live: &'a ProcessRunner, job: JobProcess, socket: Option<JobSocket>) -> Self {
        Self {
            live,
            job,
            socket,
            started: Instant::now(),
            ended: None,
            interrupt: None,
            reported: false,
        }
    }

    /// Returns when the job has ended, or the director wants no more of the lease.
    pub fn govern(&mut self, lease: &mut Steering) -> Result<()> {
        loop {
            if self.attend() && !lease.interrupt() {
                return Ok(());
            }
            let turns = if self.ended.is_some() { LAST_TURNS } else { 1 };
            let events: Vec<_> =
                std::iter::from_fn(|| self.events()).take(turns).flatten().collect();
            for event in events.into_iter().map(Some).chain([None]) {
                if !lease.hear(self.started.elapsed(), event)? {
                    return Ok(());
                }
            }
            let notices = lease.link.as_mut().map(GovernorHandle::tick).unwrap_or_default();
            if !lease.deliver(notices)? || self.ended.is_some() {
                return Ok(());
            }
            lease.link.as_ref().inspect(|link| link.wait(&self.fds(), IDLE_TICK));
        }
    }

    /// Passes signals on and notes the job's end. Says whether a signal asked to stop.
    fn attend(&mut self) -> bool {
        let mut interrupted = false;
        while let Some(caught) = self.live.signals.next() {
            if self.ended.is_none() {
                self.job.pass_on(caught);
            }
            if caught.asks_to_stop() {
                (self.interrupt, interrupted) = (Some(caught.signal as i32), true);
            }
        }
        self.ended = self.ended.or_else(|| Some((self.job.exit()?, self.started.elapsed())));
        interrupted
    }

    fn events(&mut self) -> Option<Vec<JobEvent>> {
        self.socket.as_mut()?.events().inspect(|events| self.reported |= !events.is_empty())
    }

    fn fds(&self) -> Vec<std::os::fd::BorrowedFd<'_>> {
        let socket = self.socket.as_ref().map(|socket| socket.clients.fd());
        [self.live.signals.fd()].into_iter().chain(socket).collect()
    }

    pub fn warn_unless_ended(&self, error: &anyhow::Error) {
        if self.ended.is_none() {
            (self.live.say)(format_args!(
                "warning: {error:#}. The job runs on, with the clock put back"
            ));
        }
    }

    pub fn end_job(&mut self) {
        if self.ended.is_some() {
            return;
        }
        for pid in self.job.end(self.socket.iter().flat_map(|socket| socket.clients.pids())) {
            (self.live.say)(format_args!(
                "warning: process {pid} of the job is still running; stop it or its container \
                 before it saves a model"
            ));
        }
        self.ended = Some((Exit::Ended, self.started.elapsed()));
    }

    /// Waits for the job, and keeps reading its socket so that it never blocks on a write.
    pub fn finish(mut self) -> Outcome {
        let _guest = RunDir::new(&self.live.selector.root).register_guest();
        loop {
            self.attend();
            self.events();
            if let Some((exit, time)) = self.ended {
                return Outcome {
                    exit,
                    interrupt: self.interrupt,
                    time,
                    totals: None,
                    reported: self.reported,
                };
            }
            wait(&self.fds(), None, None);
        }
    }
}
