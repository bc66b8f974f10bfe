//! The simulator as the place where a job and its lease run, under the same supervisor as a real one.

use std::time::Duration;

use anyhow::Result;
use jetgov_core::governor::LeaseSpec;
use jetgov_core::outcome::{Notice, SearchResult};
use jetgov_core::types::{Capabilities, Process};
use jetgov_daemon::engine::Request;
use jetgov_daemon::status::Status;

use super::playback::Playback;
use super::{LEASE, SimJob, Simulator};
use crate::job::{Exit, Experiment, JobNews, JobRunner, NotStarted, Outcome, Runtime, supervise};

impl Runtime for Simulator {
    type Job = SimJob;

    fn open_lease(&mut self, spec: LeaseSpec) -> Result<Vec<Notice>> {
        self.submit(Request::Open(spec));
        Ok(self.tick())
    }

    fn submit(&mut self, request: Request) {
        self.engine.submit(self.now, LEASE, request);
    }

    fn tick(&mut self) -> Vec<Notice> {
        self.tick_engine();
        let own = self.notices.extract_if(.., |(lease, _)| *lease == LEASE);
        own.map(|(_, notice)| notice).collect()
    }

    fn close_lease(&mut self) -> Vec<Notice> {
        self.submit(Request::Close);
        self.tick()
    }

    /// No real job is at stake here, and figures from a broken engine must not be reported.
    fn abandon_lease(&mut self) {
        panic!("the engine has failed in the simulator");
    }

    fn start_job(&mut self, job: SimJob) -> Result<()> {
        self.playback = Some(Playback::new(job, self.now));
        self.submit(Request::Process(Process { name: "simulated".to_owned(), pid: None }));
        Ok(())
    }

    fn poll_job(&mut self) -> JobNews {
        let Some(playback) = &mut self.playback else { return JobNews::default() };
        let exit = if playback.was_ended { Exit::Ended } else { Exit::Code(0) };
        let news = JobNews {
            since_start: self.now - playback.started,
            events: std::mem::take(&mut playback.events),
            interrupt: None,
            exit: playback.is_over().then_some(exit),
        };
        if news.exit.is_some() {
            self.playback = None;
            self.board().load = 0.0;
        }
        news
    }

    fn end_job(&mut self) {
        if let Some(playback) = &mut self.playback {
            playback.was_ended = true;
        }
    }

    fn wait(&mut self, at_most: Duration) {
        self.advance(self.now + at_most);
    }
}

impl JobRunner for Simulator {
    fn status(&mut self) -> Result<Status> {
        self.engine.status(self.now)
    }

    fn load(&mut self) -> Option<f64> {
        Some(self.status().ok()?.load_pct? / 100.0)
    }

    fn capabilities(&mut self) -> Result<Capabilities> {
        self.probe()
    }

    /// A job that has been started stands still meanwhile.
    fn rest(&mut self, time: Duration) -> Result<()> {
        let until = self.now + time;
        let paused = self.playback.take();
        while self.now < until {
            self.advance(until);
        }
        self.playback = paused;
        Ok(())
    }

    fn remember(&mut self, result: SearchResult) -> Result<()> {
        self.tell_governor(result)
    }

    fn run(&mut self, experiment: &mut dyn Experiment) -> Result<Outcome> {
        let job = self.job.clone();
        supervise(self, job, experiment).map_err(NotStarted::into_error)?.or_failure()
    }
}
