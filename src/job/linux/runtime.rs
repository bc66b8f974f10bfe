//! This machine as the place where a job and its lease run.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Result, bail};
use jetgov_core::governor::LeaseSpec;
use jetgov_core::outcome::Notice;
use jetgov_core::types::{JobEvent, Process};
use jetgov_daemon::board::DeviceSelector;
use jetgov_daemon::board::jetson::Jetson;
use jetgov_daemon::engine::Request;
use jetgov_daemon::linux::{RunDir, Signals, wait};
use jetgov_daemon::status::Status;

use super::process::JobProcess;
use super::relay::Relays;
use super::socket::JobSocket;
use super::suspension::Suspension;
use super::{GovernorHandle, JobCommand, JobOptions, container};
use crate::job::{Exit, Interrupted, JobNews, NotStarted, Runtime, job_name};

/// Bounds the reading of what a job sent just before it ended, as its orphans may talk on.
const LAST_TURNS: usize = 100;

pub struct ProcessRuntime {
    selector: DeviceSelector,
    /// The board whose load is read. It is discovered at the first reading.
    jetson: OnceCell<Option<Jetson>>,
    signals: Signals,
    lease: Option<OpenLease>,
    job: Option<ChildJob>,
    /// While this is open, the clock's owner knows of a job that it does not govern.
    guest_lock: Option<File>,
    /// The old file that the last job was ended for.
    pub spared: Option<String>,
    /// A lease that this process can't hold goes to a service that starts later.
    pub awaits_service: bool,
}

struct OpenLease {
    governor: GovernorHandle,
    is_measurement: bool,
    /// The job runs although another jetgov may own the clock.
    is_guest: bool,
    /// It wishes for no clock, so its being in force does not show that this process owns that.
    is_passive: bool,
    suspension: Option<Suspension>,
}

impl OpenLease {
    /// A stopped process must hold no clock, and the job stops with this one.
    fn tick(&mut self) -> Vec<Notice> {
        let mut notices = Vec::new();
        if let Some(suspension) = self.suspension.as_ref().filter(|it| it.is_asked()) {
            self.governor.submit(Request::Stopped(true));
            notices = self.governor.tick();
            suspension.obey();
            self.governor.submit(Request::Stopped(false));
        }
        notices.extend(self.governor.tick());
        notices
    }
}

struct ChildJob {
    process: JobProcess,
    /// The lease hears of this at the first poll, where a panic can no longer orphan the job.
    unannounced: Option<Process>,
    /// The job's socket, unless it could not be made.
    socket: Option<JobSocket>,
    options: JobOptions,
    relays: Relays,
    started: Instant,
    was_ended: bool,
}

impl ProcessRuntime {
    pub fn new(selector: DeviceSelector) -> Result<Self> {
        let (jetson, lease, job, guest_lock, spared, awaits_service) = Default::default();
        let signals = Signals::catch()?;
        Ok(Self { selector, jetson, signals, lease, job, guest_lock, spared, awaits_service })
    }

    pub fn status(&mut self) -> Result<Status> {
        let own = self.lease.as_mut().and_then(|lease| lease.governor.own_status());
        own.unwrap_or_else(|| super::status(&self.selector))
    }

    /// The service's reading of the load can be a second old, so this one comes from the board.
    pub fn load(&self) -> Option<f64> {
        self.jetson.get_or_init(|| Jetson::discovered(&self.selector)).as_ref()?.load()
    }

    pub fn rest(&self, time: Duration) -> Result<()> {
        let started = Instant::now();
        while let Some(left) = time.checked_sub(started.elapsed()) {
            wait(&[self.signals.fd()], None, Some(left));
            self.check_interrupt()?;
        }
        Ok(())
    }

    /// As [`Runtime::wait`], or until `other` is readable.
    pub fn wait_also_for(&mut self, other: Option<BorrowedFd>, at_most: Duration) {
        self.follow(&[]);
        let socket = self.job.as_ref().and_then(|job| job.socket.as_ref());
        let mut sources = vec![self.signals.fd()];
        sources.extend(other);
        sources.extend(socket.map(|socket| socket.clients.fd()));
        sources.extend(self.lease.iter().flat_map(|it| &it.suspension).map(Suspension::fd));
        match &self.lease {
            Some(lease) => lease.governor.wait(&sources, at_most),
            None => wait(&sources, None, Some(at_most)),
        }
    }

    fn check_interrupt(&self) -> Result<()> {
        match std::iter::from_fn(|| self.signals.next()).find(|caught| caught.asks_to_stop()) {
            Some(caught) => bail!(Interrupted(caught.signal as i32)),
            None => Ok(()),
        }
    }

    /// Tells the clock's owner of the job, for as long as its own lease is not in force.
    fn follow(&mut self, notices: &[Notice]) {
        if let Some(lease) = &mut self.lease {
            for notice in notices {
                match notice {
                    Notice::Ready(_) => lease.is_guest = false,
                    Notice::Lost(loss) if !loss.gave_way() => {
                        lease.is_guest = !lease.is_measurement
                    }
                    _ => {}
                }
            }
        }
        let is_guest = self.lease.as_ref().map_or(self.job.is_some(), |lease| {
            let is_apart = lease.is_guest || (lease.is_passive && lease.governor.only_watches());
            is_apart && !lease.governor.is_idle()
        });
        if !is_guest {
            self.guest_lock = None;
        } else if self.guest_lock.is_none() {
            self.guest_lock = RunDir::new(&self.selector.root).register_guest();
        }
    }
}

/// Gives the job's environment, and mounts the socket where the command starts a container.
fn connect(command: &mut JobCommand, socket: &JobSocket) -> Vec<(&'static str, OsString)> {
    let JobOptions { asks_for_phases, keeps_before, .. } = command.options;
    let mut variables = Vec::from_iter(asks_for_phases.then(|| ("JETGOV_PHASES", "1".to_owned())));
    variables.extend(keeps_before.map(|time| {
        let unix_s = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        ("JETGOV_KEEP_BEFORE", unix_s.to_string())
    }));
    // The hook would count the same frames again.
    variables.extend(command.options.progress.is_some().then(|| ("JETGOV_FRAMES", "0".to_owned())));
    if let Some(prepared) = container::prepare(&command.words, &socket.folder, &variables) {
        command.words = prepared.words;
        if let Some(advice) = prepared.advice {
            log::warn!("{advice}");
        }
    }
    let mut environment = socket.environment();
    environment.extend(variables.iter().map(|(name, value)| (*name, value.into())));
    environment
}

/// A command, and the socket that it is to report on.
pub struct PreparedJob {
    command: JobCommand,
    socket: Option<JobSocket>,
    is_muted: bool,
}

impl JobCommand {
    /// Gives itself back if the socket can't be made.
    pub fn with_socket(self) -> Result<PreparedJob, NotStarted<PreparedJob>> {
        match JobSocket::open() {
            Ok(socket) => Ok(PreparedJob { command: self, socket: Some(socket), is_muted: false }),
            Err(cause) => {
                let job = Box::new(PreparedJob { command: self, socket: None, is_muted: false });
                Err(NotStarted::Ungovernable { job, cause })
            }
        }
    }

    /// Prepares a job that another reports on. It can import the Python package as under `run`, and
    /// reaches no governor with it.
    pub fn muted(self) -> PreparedJob {
        PreparedJob { command: self, socket: JobSocket::open().ok(), is_muted: true }
    }
}

impl Runtime for ProcessRuntime {
    type Job = PreparedJob;

    fn open_lease(&mut self, spec: LeaseSpec) -> Result<Vec<Notice>> {
        let suspension = Suspension::hold();
        let mut governor = match &spec {
            LeaseSpec::Ungoverned { .. } => GovernorHandle::for_limits(&self.selector)?,
            LeaseSpec::Govern { options, .. } if self.awaits_service => {
                GovernorHandle::awaiting_service(&self.selector, options)?
            }
            spec if spec.is_passive() => GovernorHandle::for_watching(&self.selector)?,
            LeaseSpec::Govern { .. } => GovernorHandle::open(&self.selector)?.until_service(),
            _ => GovernorHandle::open(&self.selector)?,
        };
        let is_measurement = spec.is_measurement();
        let is_passive = spec.is_passive();
        let notices = governor.begin(spec);
        self.lease =
            Some(OpenLease { governor, is_measurement, is_guest: false, is_passive, suspension });
        self.follow(&notices);
        Ok(notices)
    }

    fn submit(&mut self, request: Request) {
        let Some(lease) = &mut self.lease else { return };
        if let Request::Open(spec) = &request {
            lease.is_measurement = spec.is_measurement();
        }
        lease.governor.submit(request);
    }

    fn tick(&mut self) -> Vec<Notice> {
        let notices = self.lease.as_mut().map(OpenLease::tick).unwrap_or_default();
        self.follow(&notices);
        if let Some(socket) = self.job.as_mut().and_then(|job| job.socket.as_mut()) {
            notices.iter().for_each(|notice| socket.pass_on(notice));
        }
        notices
    }

    fn close_lease(&mut self) -> Vec<Notice> {
        self.guest_lock = None;
        self.lease.take().map(|lease| lease.governor.close()).unwrap_or_default()
    }

    fn abandon_lease(&mut self) {
        self.lease = None;
    }

    fn start_job(&mut self, job: PreparedJob) -> Result<()> {
        let PreparedJob { mut command, socket, is_muted } = job;
        let name =
            command.options.name.clone().unwrap_or_else(|| job_name(&command.words, Path::is_file));
        let environment = match is_muted {
            true => Some(JobSocket::muted_environment(socket.as_ref())),
            false => socket.as_ref().map(|socket| connect(&mut command, socket)),
        };
        self.check_interrupt()?;
        let options = command.options.clone();
        let mut relays = Relays::default();
        let outputs =
            options.progress.as_ref().zip(socket.as_ref()).and_then(|(pattern, socket)| {
                let started = relays.start(pattern, &socket.path(), options.stdout_to_stderr);
                started
                    .inspect_err(|error| log::warn!("cannot read the job's output: {error}"))
                    .ok()
            });
        let mask = self.signals.inherited_mask;
        let started = Instant::now();
        let process = command.spawn(&environment.unwrap_or_default(), outputs, mask)?;
        let unannounced = Some(Process { name, pid: Some(process.id()) });
        let was_ended = false;
        self.job =
            Some(ChildJob { process, unannounced, socket, options, relays, started, was_ended });
        Ok(())
    }

    fn poll_job(&mut self) -> JobNews {
        if let Some(process) = self.job.as_mut().and_then(|job| job.unannounced.take()) {
            self.submit(Request::Process(process));
        }
        let mut news = JobNews::default();
        while let Some(caught) = self.signals.next() {
            if let Some(job) = self.job.as_mut().filter(|job| !job.was_ended) {
                job.process.pass_on(caught);
            }
            if caught.asks_to_stop() {
                news.interrupt = Some(caught.signal as i32);
            }
        }
        let Some(job) = &mut self.job else { return news };
        news.exit = if job.was_ended { Some(Exit::Ended) } else { job.process.exit() };
        news.since_start = job.started.elapsed();
        if news.exit.is_some() {
            job.relays.await_end();
        }
        if let Some(socket) = &mut job.socket {
            let turns = if news.exit.is_some() { LAST_TURNS } else { 1 };
            news.events = std::iter::from_fn(|| socket.events()).take(turns).flatten().collect();
        }
        if job.options.progress.is_some() {
            // The hook would count the same work again.
            news.events.retain(|it| !matches!(it, JobEvent::Pass { .. } | JobEvent::Step { .. }));
        }
        let endangered = job.socket.as_mut().and_then(|socket| socket.endangered.take());
        if endangered.is_some() && job.options.keeps_before.is_some() && !job.was_ended {
            self.spared = endangered;
            self.end_job();
            news.exit = Some(Exit::Ended);
        }
        if news.exit.is_some() {
            self.job = None;
            self.follow(&[]);
        }
        news
    }

    fn end_job(&mut self) {
        let Some(job) = &mut self.job else { return };
        for pid in job.process.end(job.socket.iter().flat_map(|socket| socket.clients.pids())) {
            log::warn!(
                "process {pid} of the job is still running; stop it or its container before it \
                 saves a model"
            );
        }
        job.was_ended = true;
    }

    fn wait(&mut self, at_most: Duration) {
        self.wait_also_for(None, at_most);
    }
}
