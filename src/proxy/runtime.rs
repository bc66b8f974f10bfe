//! The proxy, and the server if jetgov starts that, as one job for the supervisor.

use std::time::{Duration, Instant};

use anyhow::Result;
use jetgov_core::governor::LeaseSpec;
use jetgov_core::outcome::{Notice, Reason};
use jetgov_core::types::{JobEvent, Process};
use jetgov_daemon::board::DeviceSelector;
use jetgov_daemon::engine::Request;

use super::Proxy;
use super::sensor::LoadSensor;
use super::watch::Witness;
use crate::job::linux::{PreparedJob, ProcessRuntime};
use crate::job::{Exit, JobNews, Runtime};

pub struct ProxyRuntime {
    machine: ProcessRuntime,
    proxy: Proxy,
    sensor: LoadSensor,
    witness: Witness,
    started: Instant,
    /// The name that the owner gave the job.
    name: Option<String>,
    has_command: bool,
    /// How to exit, once the replies in flight have ended.
    ending: Option<Exit>,
}

impl ProxyRuntime {
    pub fn new(
        mut machine: ProcessRuntime,
        proxy: Proxy,
        board: &DeviceSelector,
        name: Option<String>,
    ) -> Self {
        machine.awaits_service = true;
        let (sensor, witness) = (LoadSensor::new(board), Witness::default());
        Self {
            machine,
            proxy,
            sensor,
            witness,
            started: Instant::now(),
            name,
            has_command: false,
            ending: None,
        }
    }

    fn end_as(&mut self, exit: Exit) {
        self.ending.get_or_insert(exit);
        self.proxy.stop();
    }
}

/// A new lease is given a clock for training, which a server will never have.
fn of_a_server(mut notices: Vec<Notice>) -> Vec<Notice> {
    notices.retain(|notice| match notice {
        Notice::Chose(choice) => {
            matches!(choice.reason, Reason::Serving { .. } | Reason::Fixed | Reason::OnlyMeasuring)
        }
        _ => true,
    });
    notices
}

impl Runtime for ProxyRuntime {
    type Job = Option<PreparedJob>;

    fn open_lease(&mut self, spec: LeaseSpec) -> Result<Vec<Notice>> {
        self.machine.open_lease(spec).map(of_a_server)
    }

    fn submit(&mut self, request: Request) {
        self.machine.submit(request);
    }

    fn tick(&mut self) -> Vec<Notice> {
        of_a_server(self.machine.tick())
    }

    fn close_lease(&mut self) -> Vec<Notice> {
        self.machine.close_lease()
    }

    fn abandon_lease(&mut self) {
        self.machine.abandon_lease();
    }

    fn start_job(&mut self, command: Self::Job) -> Result<()> {
        self.has_command = command.is_some();
        let Some(command) = command else {
            let name = self.name.clone().unwrap_or_else(|| "jetgov proxy".to_owned());
            let own = Process { name, pid: Some(std::process::id()) };
            self.machine.submit(Request::Process(own));
            return Ok(());
        };
        self.machine.start_job(command)
    }

    fn poll_job(&mut self) -> JobNews {
        let JobNews { interrupt, exit, .. } = self.machine.poll_job();
        let now = self.started.elapsed();
        self.proxy.inbox.take().into_iter().for_each(|report| self.witness.hear(now, report));
        if self.witness.next_look().is_some_and(|due| due <= now) {
            self.witness.see(now, self.sensor.look());
        }
        let is_hurried = interrupt.is_some() && self.ending.is_some();
        let has_closed = self.proxy.inbox.is_closed();
        if let Some(exit) = exit {
            self.end_as(exit);
        } else if interrupt.is_some() && !self.has_command {
            self.end_as(Exit::Code(0));
        } else if has_closed && self.ending.is_none() {
            log::error!("the proxy has failed; please report this");
            self.end_job();
        }
        let exit = self.ending.filter(|_| has_closed || is_hurried);
        let events = self.witness.take(now, exit.is_some());
        let events = events.into_iter().map(JobEvent::Server).collect();
        JobNews { since_start: now, events, interrupt, exit }
    }

    fn end_job(&mut self) {
        self.machine.end_job();
        self.end_as(Exit::Ended);
    }

    fn wait(&mut self, at_most: Duration) {
        let until_look =
            self.witness.next_look().map(|due| due.saturating_sub(self.started.elapsed()));
        let at_most = until_look.map_or(at_most, |time| time.min(at_most));
        self.machine.wait_also_for(Some(self.proxy.inbox.fd()), at_most);
    }
}
