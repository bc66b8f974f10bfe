//! The service: every connection to its socket is a lease.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use jetgov_core::outcome::{HistoryRecord, Notice};
use jetgov_core::types::{BoardLimits, JobEvent, LeaseId, LimitKind};
use log::Level;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use sd_notify::NotifyState;

use super::board_log::BoardLog;
use super::config_watch::ConfigWatch;
use super::kept_limits::KeptLimits;
use super::listener::listen;
use super::socket_server::PeerId;
use super::{PeerEvent, RunDir, Signals, SocketServer, StateDir, actuator, hook, wait};
use crate::board::DeviceSelector;
use crate::board::machine::Machine;
use crate::config::Config;
use crate::engine::{Engine, Request};
use crate::logging::Throttle;
use crate::metrics::Textfile;
use crate::protocol::{Call, Reply};
use crate::status::Status;
use crate::words::Describe;
use crate::{files, procfs, protocol, words};

/// Each of these clients may make the service hold a model.
const MAX_COMMANDS: usize = 64;
const REAP_PERIOD: Duration = Duration::from_millis(400);
/// The metrics file has the counters meanwhile.
const STORE_SPACING: Duration = Duration::from_secs(60);

pub struct Service {
    engine: Engine<Machine, RunDir>,
    clients: SocketServer,
    signals: Signals,
    started: Instant,
    /// The clients that are `run`, `collect` or `compare`, and so read what they are told, each
    /// with the finest level that it wants.
    commands: BTreeMap<PeerId, Level>,
    /// The config's limits that hold with no job too.
    configured_limits: BoardLimits,
    kept_limits: KeptLimits,
    board_log: BoardLog,
    log: Throttle,
    reaped_at: Duration,
    /// When the counters were last stored, and whether a run has ended since.
    stored_at: Option<Duration>,
    has_unstored: bool,
    // These wait for the disk when they are dropped, so they come after the clock's owner.
    state_dir: StateDir,
    metrics: Textfile,
    _lock: File,
}

/// The one answer that ends a connection.
enum LastAnswer {
    Status,
    Limit { limits: BoardLimits, clears: Vec<LimitKind> },
    Refusal(String),
}

impl Service {
    pub fn open(selector: &DeviceSelector, config: Config) -> Result<Self> {
        let root = &selector.root;
        let signals = Signals::catch()?;
        // Under systemd the unit's ExecStopPost does the guardian's work.
        let under_systemd = std::env::var_os("NOTIFY_SOCKET").is_some();
        let mut run_dir = if under_systemd { RunDir::new(root) } else { RunDir::guarded(root) };
        let lock = match run_dir.lock("service.lock")? {
            Ok(lock) => lock,
            Err(holder) => {
                bail!("the service is already running, as process {holder}; stop that one first")
            }
        };
        run_dir.start_guardian()?;
        if let Err(error) = hook::unpack(run_dir.path()) {
            log::warn!("containers will not find the Python hook: {error:#}");
        }
        let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files);

        let socket = run_dir.socket();
        let mut state_dir = StateDir::new(root);
        let last_page = config.metrics.as_ref().filter(|file| file.is_file());
        let last_page = last_page.and_then(|file| files::read_text(file, 1 << 20).ok());
        let mut totals = state_dir.totals().at_least(&last_page.unwrap_or_default());
        let recovered = state_dir.recover();
        recovered.iter().for_each(|saved_j| totals.add_saving(*saved_j));
        let (configured_limits, power_limit) =
            (config.standing_limits(), config.standing_power_limit());
        let mut metrics = Textfile::default();
        metrics.configure(&config);
        let mut kept_limits = KeptLimits::load(&run_dir);
        let mut engine = Engine::new(actuator(selector, run_dir), config.defaults);
        engine.metrics.totals = totals;
        engine.set_cache(state_dir.recall());
        engine.set_standing_limits(Duration::ZERO, configured_limits.and(kept_limits.run_time()));
        engine.set_standing_power_limit(power_limit);
        engine.set_absent_limits(Duration::ZERO, kept_limits.update(std::iter::empty()));
        engine.record_board(Duration::ZERO, config.record_board);
        // A standing power limit takes over what a killed service left, so that it is never off.
        match power_limit.map_or_else(|| engine.actuator.repair(), |_| Ok(Vec::new())) {
            Ok(repairs) => repairs.iter().for_each(|repair| log::info!("{repair}")),
            Err(error) => log::warn!("{error:#}"),
        }
        if let Err(error) = engine.status(Duration::ZERO) {
            log::warn!("waiting for the GPU: {error:#}");
        }
        let clients = listen(&socket, root).with_context(|| {
            format!("cannot listen on {}; its path must be short and writable", socket.display())
        })?;
        if let Some(budget) = engine.budget_state().filter(|budget| !budget.always) {
            log::info!("the power budget is {}", budget.describe());
        }
        log::info!("listening on {}", socket.display());
        Ok(Self {
            engine,
            clients,
            signals,
            started: Instant::now(),
            commands: BTreeMap::new(),
            configured_limits,
            kept_limits,
            board_log: BoardLog::new(root),
            log: Throttle::default(),
            reaped_at: Duration::ZERO,
            stored_at: None,
            has_unstored: !recovered.is_empty(),
            state_dir,
            metrics,
            _lock: lock,
        })
    }

    /// Serves until a signal says to stop. `reload` gives the config anew, on SIGHUP or
    /// when `watch` sees a change.
    pub fn serve(
        mut self,
        reload: impl Fn() -> Result<Config>,
        mut watch: Option<ConfigWatch>,
    ) -> Result<()> {
        self.turn(self.started.elapsed());
        let _ = sd_notify::notify(&[NotifyState::Ready]);
        let heartbeat = sd_notify::watchdog_enabled().map(|limit| limit / 2);
        let mut next_beat = heartbeat;
        loop {
            let reload_at = watch.as_ref().and_then(|watch| watch.due);
            let wakes = [self.engine.latest_wake(), self.metrics.next_wake(), next_beat, reload_at];
            let wake = wakes.into_iter().flatten().min();
            let timeout = wake.map(|at| at.saturating_sub(self.started.elapsed()));
            let sources = [self.clients.fd(), self.signals.fd()].into_iter();
            wait(
                &Vec::from_iter(sources.chain(watch.as_ref().map(ConfigWatch::fd))),
                None,
                timeout,
            );
            let now = self.started.elapsed();
            while let Some(caught) = self.signals.next() {
                match caught.signal {
                    Signal::SIGHUP => self.reload(now, reload()),
                    Signal::SIGINT | Signal::SIGQUIT | Signal::SIGTERM => return self.stop(now),
                    _ => {}
                }
            }
            if watch.as_mut().is_some_and(|watch| watch.has_changed(now)) {
                self.reload(now, reload());
            }
            self.turn(now);
            self.store_totals(now);
            if self.board_log.is_due(now) {
                self.log_board(now);
            }
            let engine = &self.engine;
            let limits = (engine.budget_state(), engine.limits_state(), engine.keeps_limits());
            self.metrics
                .update(now, &engine.metrics, engine.jobs(), limits, || engine.running(now));
            if next_beat.is_some_and(|at| at <= now) {
                let _ = sd_notify::notify(&[NotifyState::Watchdog]);
                next_beat = heartbeat.map(|period| now + period);
            }
        }
    }

    fn store_totals(&mut self, now: Duration) {
        let is_due = self.stored_at.is_none_or(|at| now >= at + STORE_SPACING);
        if self.has_unstored && is_due && self.metrics.is_kept() {
            self.has_unstored = !self.state_dir.keep_totals(self.engine.metrics.totals);
            self.stored_at = Some(now);
        }
    }

    fn log_board(&mut self, now: Duration) {
        let used = self.engine.take_board_use();
        self.board_log.add(now, used, &self.engine.metrics.platform.rails, &mut self.state_dir);
    }

    fn stop(mut self, now: Duration) -> Result<()> {
        let _ = sd_notify::notify(&[NotifyState::Stopping]);
        let state = self.engine.limits_state();
        for limit in state.limits.each().filter(|_| state.in_force) {
            log::warn!("the service no longer keeps {}", limit.describe());
        }
        self.log_board(now);
        self.board_log.close(&mut self.state_dir);
        // The jobs go on, and what they have done so far is recorded.
        let last = self.engine.close_all(now);
        for (LeaseId(id), notice) in &last {
            if matches!(notice, Notice::Closed(_)) && self.commands.contains_key(id) {
                let reply = Reply::Notice(notice.clone().into());
                self.clients.offer(*id, &protocol::encode(&reply));
            }
        }
        self.state_dir.keep(&last);
        self.has_unstored |= !last.is_empty();
        self.stored_at = None;
        self.store_totals(now);
        self.metrics.close(&self.engine.metrics);
        let _ = fs::remove_file(self.engine.actuator.store.socket());
        self.engine.actuator.release().context("the clock was not put back; run `jetgov restore`")
    }

    fn reload(&mut self, now: Duration, config: Result<Config>) {
        match config {
            Ok(config) => {
                let reach = config.reach();
                self.configured_limits = config.standing_limits();
                self.engine.set_standing_power_limit(config.standing_power_limit());
                self.metrics.configure(&config);
                let Config { defaults, record_board, .. } = config;
                self.engine.set_cache(self.state_dir.recall());
                self.engine.set_defaults(now, defaults);
                self.engine.record_board(now, record_board);
                self.renew_standing_limits(now);
                log::info!("reloaded the config and the model; {reach}");
            }
            Err(error) => {
                self.metrics.note_refusal();
                log::warn!("keeping the old config and model: {error:#}");
            }
        }
    }

    fn renew_standing_limits(&mut self, now: Duration) {
        self.engine
            .set_standing_limits(now, self.configured_limits.and(self.kept_limits.run_time()));
    }

    /// Gives the answer, which shows the new limits at work.
    fn limit(&mut self, now: Duration, limits: BoardLimits, clears: &[LimitKind]) -> Vec<u8> {
        if let Err(error) = self.engine.actuator.check_limits(limits) {
            return protocol::encode(&Reply::Refused(format!("{error:#}")));
        }
        let kept = self.kept_limits.run_time().without(clears);
        self.kept_limits.set_run_time(limits.each().fold(kept, BoardLimits::with));
        self.renew_standing_limits(now);
        self.deliver(now);
        self.status(now)
    }

    fn turn(&mut self, now: Duration) {
        let leaving = self.hear_clients(now);
        if now - self.reaped_at >= REAP_PERIOD {
            self.reaped_at = now;
            self.clients.reap().into_iter().for_each(|id| self.dismiss(now, id));
            // Alone, a stopped job is in nobody's way, and its silence soon ends a probe.
            for (id, is_stopped) in self.clients.stops(self.engine.jobs() > 1) {
                self.engine.submit(now, LeaseId(id), Request::Stopped(is_stopped));
            }
        }
        let mut status = None;
        for (id, answer) in leaving {
            let line = match answer {
                LastAnswer::Refusal(why) => {
                    self.log.log(Level::Debug, format_args!("job {id}: refused: {why}"));
                    &protocol::encode(&Reply::Refused(why))
                }
                LastAnswer::Limit { limits, clears } => &self.limit(now, limits, &clears),
                LastAnswer::Status => &*status.get_or_insert_with(|| self.status(now)),
            };
            self.clients.send(id, line);
            self.dismiss(now, id);
        }
        let absent_limits = self.kept_limits.update(self.engine.job_limits());
        self.engine.set_absent_limits(now, absent_limits);
        // Dismissing a client that no longer reads gives the engine more to do.
        while self.deliver(now) {}
    }

    fn hear_clients(&mut self, now: Duration) -> BTreeMap<PeerId, LastAnswer> {
        let mut leaving = BTreeMap::new();
        let (mut newcomers, mut rejoined) = (BTreeSet::new(), BTreeMap::new());
        let mut names = BTreeMap::new();
        let Self { clients, engine, commands, log, .. } = self;
        clients.turn(|id, traffic| {
            let mut complain = |fault| log.log(Level::Debug, format_args!("job {id}: {fault}"));
            let line = match traffic {
                // What a refused client sent after the refusal must not open a lease.
                PeerEvent::Line(_) if leaving.contains_key(&id) => return false,
                PeerEvent::Line(line) => line,
                PeerEvent::LineTooLong => {
                    complain(protocol::TOO_LONG.to_owned());
                    return false;
                }
                PeerEvent::Gone => {
                    commands.remove(&id);
                    engine.submit(now, LeaseId(id), Request::Close);
                    return true;
                }
            };
            if !protocol::is_private(line) {
                let Some(event) = protocol::parse_event(line, &mut complain) else { return false };
                newcomers.extend((!engine.has_lease(LeaseId(id))).then_some(id));
                match event {
                    JobEvent::Name { given, script } => drop(names.insert(id, (given, script))),
                    event => engine.submit(now, LeaseId(id), Request::Job(event)),
                }
                return true;
            }
            let call = if commands.len() >= MAX_COMMANDS && !commands.contains_key(&id) {
                Err(format!(
                    "the service already serves {MAX_COMMANDS} commands; wait for one to end"
                ))
            } else {
                protocol::decode_call(line)
            };
            match call {
                Ok(Call::Lease(request)) => {
                    commands.entry(id).or_insert(Level::Info);
                    newcomers.extend((!engine.has_lease(LeaseId(id))).then_some(id));
                    engine.submit(now, LeaseId(id), request);
                }
                Ok(Call::Rejoin { age, steps }) => drop(rejoined.insert(id, (age, steps))),
                Ok(Call::Explain) => drop(commands.insert(id, Level::Debug)),
                Ok(Call::Status) => drop(leaving.insert(id, LastAnswer::Status)),
                Ok(Call::Limit { limits, clears }) => {
                    drop(leaving.insert(id, LastAnswer::Limit { limits, clears }));
                }
                Err(why) => drop(leaving.insert(id, LastAnswer::Refusal(why))),
            }
            true
        });
        for (id, (given, script)) in names.into_iter().filter(|(id, _)| self.clients.has(*id)) {
            let given = given.or_else(|| procfs::unit(self.clients.process(id).pid?));
            self.engine.submit(now, LeaseId(id), Request::Job(JobEvent::Name { given, script }));
        }
        for id in newcomers {
            self.admit(now, id, rejoined.remove(&id));
        }
        leaving
    }

    /// Joins a new lease to what its job did under the last service. A command that rejoins tells its
    /// age and its steps.
    fn admit(&mut self, now: Duration, id: PeerId, rejoined: Option<(Duration, u64)>) {
        let (lease, process) = (LeaseId(id), self.clients.process(id));
        if !self.engine.has_lease(lease) {
            return;
        }
        // A command that is younger than the service lost this very one, which has recorded that part.
        let rejoined = rejoined.filter(|(age, _)| *age > now);
        let admit = |pid| self.state_dir.admit(lease, pid, rejoined.is_some());
        let mut earlier = process.pid.and_then(admit);
        if let Some((age, steps)) = rejoined {
            let unseen = || {
                let mut record = HistoryRecord::default();
                record.add_gap(age.as_secs_f64());
                record
            };
            earlier.get_or_insert_with(unseen).steps = (steps > 0).then_some(steps);
        }
        earlier.into_iter().for_each(|earlier| self.engine.resume(now, lease, earlier));
        if !self.commands.contains_key(&id) {
            self.engine.submit(now, lease, Request::Process(process));
        }
    }

    fn status(&mut self, now: Duration) -> Vec<u8> {
        let run_time_limits = self.kept_limits.run_time();
        protocol::encode(&match self.engine.status(now) {
            Ok(status) => {
                Reply::Status(Box::new(Status { service: true, run_time_limits, ..status }))
            }
            Err(error) => Reply::Refused(format!("{error:#}")),
        })
    }

    fn dismiss(&mut self, now: Duration, id: PeerId) {
        self.clients.remove(id);
        self.commands.remove(&id);
        self.engine.submit(now, LeaseId(id), Request::Close);
    }

    fn is_for_command(&self, id: PeerId, notice: &Notice) -> bool {
        let Some(&finest) = self.commands.get(&id) else { return false };
        // A command acts on these, though it prints them only under `-v`.
        let is_needed =
            matches!(notice, Notice::Ready(_) | Notice::Measured(..) | Notice::Corrected(_));
        // Explanations must not fill the socket of a stopped command, which would lose its lease.
        let is_explained = || finest >= Level::Debug && self.clients.has_room(id);
        match notice {
            Notice::Gauges(_) => self.clients.has_room(id),
            _ => is_needed || words::level(notice) <= Level::Info || is_explained(),
        }
    }

    /// Says whether a client was dismissed.
    fn deliver(&mut self, now: Duration) -> bool {
        let mut dismissed = false;
        let notices = self.engine.tick(now);
        self.state_dir.keep(&notices);
        for (LeaseId(id), notice) in notices {
            let level = words::level(&notice);
            if LeaseId(id) == LeaseId::BOARD {
                self.log.log(level, format_args!("{}", notice.describe()));
            } else if log::log_enabled!(level) {
                self.log.log(level, format_args!("job {id}: {}", notice.describe()));
            }
            self.has_unstored |= notice.history_record().is_some();
            if let Notice::Gauges(gauges) = notice
                && !self.commands.contains_key(&id)
            {
                self.clients.offer(id, &protocol::gauges_line(gauges));
            }
            if self.is_for_command(id, &notice)
                && !self.clients.send(id, &protocol::encode(&Reply::Notice(notice.into())))
            {
                self.log.log(Level::Debug, format_args!("job {id}: it has stopped reading"));
                self.dismiss(now, id);
                dismissed = true;
            }
        }
        if let Some(error) = self.engine.take_restore_failure() {
            let line = format_args!("the clock is not back yet; trying again: {error:#}");
            self.log.log(Level::Warn, line);
        }
        dismissed
    }
}
