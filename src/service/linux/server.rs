//! The service: every connection to its socket is a lease.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use sd_notify::NotifyState;

use super::clients::{PeerId, SocketServer, Traffic};
use super::signals::Signals;
use super::state_dir::StateDir;
use super::{RunDir, Say, actuator, hook, user, wait};
use crate::board::DeviceSelector;
use crate::board::machine::Machine;
use crate::policy::{LeaseId, Notice, Options};
use crate::service::metrics::Textfile;
use crate::service::protocol::{self, Call, Reply};
use crate::service::{Engine, Request, Status};

/// Each of these clients may make the service hold a model.
const MAX_COMMANDS: usize = 64;
/// No client can make the service log more than this many lines a minute.
const LOG_LINES_A_MINUTE: u32 = 60;
const REAP_PERIOD: Duration = Duration::from_millis(400);

/// What the service is started with, and reads anew on SIGHUP.
pub struct Config {
    pub defaults: Options,
    pub metrics: Option<PathBuf>,
}

pub struct Server {
    engine: Engine<Machine, RunDir>,
    state_dir: StateDir,
    metrics: Textfile,
    clients: SocketServer,
    signals: Signals,
    started: Instant,
    /// The clients that are `run`, `collect` or `compare`, and so read what they are told.
    commands: BTreeSet<PeerId>,
    log: Log,
    reaped_at: Duration,
    _lock: File,
}

struct Log {
    say: Say,
    minute: u64,
    lines: u32,
}

impl Log {
    fn write(&mut self, now: Duration, line: std::fmt::Arguments) {
        if self.minute != now.as_secs() / 60 {
            (self.minute, self.lines) = (now.as_secs() / 60, 0);
        }
        self.lines = self.lines.saturating_add(1);
        match self.lines {
            ..LOG_LINES_A_MINUTE => (self.say)(line),
            LOG_LINES_A_MINUTE => {
                (self.say)(format_args!("too much to log; silent for up to a minute"))
            }
            _ => {}
        }
    }
}

impl Server {
    pub fn open(selector: &DeviceSelector, config: Config, say: Say) -> Result<Self> {
        let (defaults, mut metrics) = (config.defaults, Textfile::default());
        metrics.configure(config.metrics, &defaults);
        super::footprint::shed();
        let (root, signals) = (&selector.root, Signals::catch()?);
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
            say(format_args!("warning: containers will not find the Python hook: {error:#}"));
        }
        let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files);

        let socket = run_dir.socket();
        let mut engine = Engine::new(actuator(selector, run_dir), defaults);
        let state_dir = StateDir::new(root);
        engine.set_cache(state_dir.recall());
        match engine.actuator.repair() {
            Ok(repairs) => repairs.iter().for_each(|repair| say(format_args!("{repair}"))),
            Err(error) => say(format_args!("warning: {error:#}")),
        }
        if let Err(error) = engine.status(Duration::ZERO) {
            say(format_args!("warning: waiting for the GPU: {error:#}"));
        }
        let clients = listen(&socket, user::group_id(root), say).with_context(|| {
            format!("cannot listen on {}; its path must be short and writable", socket.display())
        })?;
        say(format_args!("listening on {}", socket.display()));
        let (commands, log) = (BTreeSet::new(), Log { say, minute: 0, lines: 0 });
        let (started, reaped_at) = (Instant::now(), Duration::ZERO);
        Ok(Self {
            engine,
            state_dir,
            metrics,
            clients,
            signals,
            started,
            commands,
            log,
            reaped_at,
            _lock: lock,
        })
    }

    /// Serves until a signal says to stop. `reload` gives the config anew, on SIGHUP.
    pub fn serve(mut self, reload: impl Fn() -> Result<Config>) -> Result<()> {
        let _ = sd_notify::notify(&[NotifyState::Ready]);
        super::footprint::shed();
        let heartbeat = sd_notify::watchdog_enabled().map(|limit| limit / 2);
        let mut next_beat = heartbeat;
        loop {
            let wakes = [self.engine.next_wake(), self.metrics.next_wake(), next_beat];
            let wake = wakes.into_iter().flatten().min();
            let timeout = wake.map(|at| at.saturating_sub(self.started.elapsed()));
            wait(&[self.clients.fd(), self.signals.fd()], None, timeout);
            let now = self.started.elapsed();
            while let Some(caught) = self.signals.next() {
                match caught.signal {
                    Signal::SIGHUP => self.reload(now, reload()),
                    Signal::SIGINT | Signal::SIGQUIT | Signal::SIGTERM => return self.stop(),
                    _ => {}
                }
            }
            self.turn(now);
            if let Err(error) = self.metrics.update(now, &self.engine.metrics, self.engine.jobs()) {
                self.log.write(now, format_args!("warning: no metrics: {error:#}"));
            }
            if next_beat.is_some_and(|at| at <= now) {
                let _ = sd_notify::notify(&[NotifyState::Watchdog]);
                next_beat = heartbeat.map(|period| now + period);
            }
        }
    }

    fn stop(mut self) -> Result<()> {
        let _ = sd_notify::notify(&[NotifyState::Stopping]);
        self.metrics.close(&self.engine.metrics);
        let _ = fs::remove_file(self.engine.actuator.store.socket());
        self.engine.actuator.release().context("the clock was not put back; run `jetgov restore`")
    }

    fn reload(&mut self, now: Duration, config: Result<Config>) {
        match config {
            Ok(Config { defaults, metrics }) => {
                self.metrics.configure(metrics, &defaults);
                self.engine.set_cache(self.state_dir.recall());
                self.engine.set_defaults(now, defaults);
                (self.log.say)(format_args!("reloaded the config and the model"));
            }
            Err(error) => {
                (self.log.say)(format_args!("warning: keeping the old config and model: {error:#}"))
            }
        }
    }

    fn turn(&mut self, now: Duration) {
        // The clients whose one answer ends the connection: a refusal, or else the status.
        let mut leaving: BTreeMap<PeerId, Option<String>> = BTreeMap::new();
        let (engine, commands) = (&mut self.engine, &mut self.commands);
        self.clients.turn(|id, traffic| {
            let call = match traffic {
                Traffic::Gone => {
                    commands.remove(&id);
                    Ok(Call::Lease(Request::Close))
                }
                Traffic::Line(line) if !protocol::is_private(line) => {
                    match protocol::parse_event(line) {
                        Some(event) => Ok(Call::Lease(Request::Job(event))),
                        None => return false,
                    }
                }
                Traffic::Line(_) if commands.len() >= MAX_COMMANDS && !commands.contains(&id) => {
                    Err(format!(
                        "the service already serves {MAX_COMMANDS} commands; wait for one to end"
                    ))
                }
                Traffic::Line(line) => protocol::decode(line).inspect(|call| {
                    commands.extend(matches!(call, Call::Lease(_)).then_some(id));
                }),
            };
            match call {
                Ok(Call::Lease(request)) => engine.submit(now, LeaseId(id), request),
                Ok(Call::Status) => drop(leaving.insert(id, None)),
                Err(why) => drop(leaving.insert(id, Some(why))),
            }
            true
        });
        if now - self.reaped_at >= REAP_PERIOD {
            self.reaped_at = now;
            self.clients.reap().into_iter().for_each(|id| self.dismiss(now, id));
        }
        let mut status = None;
        for (id, refusal) in leaving {
            let answer = match refusal {
                Some(why) => &protocol::encode(&Reply::Refused(why)),
                None => &*status.get_or_insert_with(|| self.status(now)),
            };
            self.clients.send(id, answer);
            self.dismiss(now, id);
        }
        // Dismissing a client that no longer reads gives the engine more to do.
        while self.deliver(now) {}
    }

    fn status(&mut self, now: Duration) -> Vec<u8> {
        protocol::encode(&match self.engine.status(now) {
            Ok(status) => Reply::Status(Box::new(Status { service: true, ..status })),
            Err(error) => Reply::Refused(format!("{error:#}")),
        })
    }

    fn dismiss(&mut self, now: Duration, id: PeerId) {
        self.clients.remove(id);
        self.commands.remove(&id);
        self.engine.submit(now, LeaseId(id), Request::Close);
    }

    /// Says whether a client was dismissed.
    fn deliver(&mut self, now: Duration) -> bool {
        let mut dismissed = false;
        for (LeaseId(id), notice) in self.engine.tick(now) {
            if let Some(line) = log_line(&notice) {
                self.log.write(now, format_args!("job {id}: {line}"));
            }
            if self.commands.contains(&id)
                && !self.clients.send(id, &protocol::encode(&Reply::Notice(Box::new(notice))))
            {
                self.dismiss(now, id);
                dismissed = true;
            }
        }
        let results = self.engine.take_results();
        if !results.is_empty() {
            super::footprint::shed();
            for warning in self.state_dir.keep_all(results) {
                self.log.write(now, format_args!("warning: {warning}"));
            }
            super::footprint::shed();
        }
        if let Some(error) = self.engine.take_restore_failure() {
            self.log.write(
                now,
                format_args!("warning: the clock is not back yet; trying again: {error:#}"),
            );
        }
        dismissed
    }
}

fn log_line(notice: &Notice) -> Option<String> {
    match notice {
        Notice::Ready(_) | Notice::Measured(..) => None,
        Notice::Chose(choice) => Some(choice.to_string()),
        Notice::Note(note) => Some(note.clone()),
        Notice::Warning(warning) => Some(format!("warning: {warning}")),
        Notice::Lost(loss) => Some(format!("warning: not governed: {}", loss.message)),
        Notice::Verdict(verdict) => Some(verdict.to_string()),
        Notice::Budget(record) => Some(record.to_string()),
        Notice::Served(served) if served.is_missed() => Some(format!("warning: {served}")),
        Notice::Served(served) => Some(served.to_string()),
        Notice::Closed(totals) => Some(format!("ended after {totals}")),
    }
}

/// The socket gets its name only once it has its permissions and is listening.
fn listen(socket: &Path, group: Option<u32>, say: Say) -> std::io::Result<SocketServer> {
    let unready = socket.with_extension("new");
    let _ = fs::remove_file(&unready);
    let umask = nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o177));
    let listener = UnixListener::bind(&unready);
    nix::sys::stat::umask(umask);
    let clients = SocketServer::new(listener?, true)?;
    match group.map(|group| std::os::unix::fs::chown(&unready, None, Some(group))) {
        Some(Ok(())) => fs::set_permissions(&unready, fs::Permissions::from_mode(0o660))?,
        Some(Err(error)) => {
            say(format_args!("warning: the jetgov group can't use the socket: {error}"))
        }
        None => say(format_args!(
            "warning: there is no jetgov group, so only this user can use the socket; add it with \
             `sudo groupadd --system jetgov` and restart the service"
        )),
    }
    fs::rename(&unready, socket)?;
    Ok(clients)
}
