//! The private socket of one `run` or `collect`, with the Python hook beside it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jetgov_core::outcome::Notice;
use jetgov_core::types::JobEvent;
use jetgov_daemon::linux::{PeerEvent, SocketServer, hook};
use jetgov_daemon::logging::Throttle;
use jetgov_daemon::protocol;
use jetgov_daemon::text::printable;
use log::Level;
use tempfile::TempDir;

use super::hand_over;

pub const SOCKET_NAME: &str = "jetgov.sock";
const SOCKET_VARIABLE: &str = "JETGOV_SOCKET";

pub struct JobSocket {
    pub clients: SocketServer,
    /// Laid out like /run/jetgov. It is open to all, for a container's users, but lies inside a
    /// folder that only the job's user can enter.
    pub folder: PathBuf,
    /// The old file that the job is about to save over. It waits to be ended.
    pub endangered: Option<String>,
    subscribers: BTreeSet<u64>,
    log: Throttle,
    _outer: TempDir,
}

impl JobSocket {
    pub fn open() -> Result<Self> {
        // TMPDIR can be too long for a socket's path.
        let opened =
            Self::open_in(&std::env::temp_dir()).or_else(|_| Self::open_in(Path::new("/tmp")));
        opened.context("cannot make the job's socket; set TMPDIR to a writable folder with space")
    }

    fn open_in(parent: &Path) -> Result<Self> {
        let private = Permissions::from_mode(0o700);
        let outer =
            tempfile::Builder::new().prefix("jetgov-").permissions(private).tempdir_in(parent)?;
        let folder = outer.path().join("job");
        fs::create_dir(&folder)?;
        fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
        let listener = UnixListener::bind(folder.join(SOCKET_NAME))?;
        fs::set_permissions(folder.join(SOCKET_NAME), Permissions::from_mode(0o666))?;
        hook::unpack(&folder)?;
        hand_over(outer.path());
        Ok(Self {
            clients: SocketServer::new(listener, false)?,
            folder,
            endangered: None,
            subscribers: BTreeSet::new(),
            log: Throttle::default(),
            _outer: outer,
        })
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join(SOCKET_NAME)
    }

    pub fn environment(&self) -> Vec<(&'static str, OsString)> {
        vec![(SOCKET_VARIABLE, self.path().into()), self.python_path()]
    }

    /// Without the variable, the hook would find the service.
    pub fn muted_environment(socket: Option<&Self>) -> Vec<(&'static str, OsString)> {
        let nowhere = (SOCKET_VARIABLE, "/dev/null".into());
        [nowhere].into_iter().chain(socket.map(Self::python_path)).collect()
    }

    fn python_path(&self) -> (&'static str, OsString) {
        let mut python_path = self.folder.join(hook::FOLDER).into_os_string();
        if let Some(own) = std::env::var_os("PYTHONPATH").filter(|own| !own.is_empty()) {
            python_path.extend([":".as_ref(), own.as_os_str()]);
        }
        ("PYTHONPATH", python_path)
    }

    /// Gives the job's gauges to those of its processes that asked for them.
    pub fn pass_on(&mut self, notice: &Notice) {
        if let Notice::Gauges(gauges) = notice {
            let line = protocol::gauges_line(*gauges);
            self.subscribers.retain(|id| self.clients.has(*id));
            self.subscribers.iter().for_each(|id| self.clients.offer(*id, &line));
        }
    }

    /// The events that have come, or None if no client stirred.
    pub fn events(&mut self) -> Option<Vec<JobEvent>> {
        let mut events = Vec::new();
        let mut complain = |fault| self.log.log(Level::Debug, format_args!("{fault}"));
        let stirred = self.clients.turn(|id, traffic| {
            if let PeerEvent::Line(line) = traffic
                && let Some(path) = overwritten(line)
            {
                self.endangered.get_or_insert(path);
                return true;
            }
            let event = match traffic {
                PeerEvent::Line(line) => protocol::parse_event(line, &mut complain),
                PeerEvent::LineTooLong => {
                    complain(protocol::TOO_LONG.to_owned());
                    None
                }
                PeerEvent::Gone => None,
            };
            self.subscribers.extend((event == Some(JobEvent::Subscribe)).then_some(id));
            let made_sense = event.is_some();
            // The command has named the job already.
            events.extend(event.filter(|event| !matches!(event, JobEvent::Name { .. })));
            made_sense
        });
        stirred.then_some(events)
    }
}

/// This event is for a job's own `collect` alone, and means nothing to the service.
fn overwritten(line: &[u8]) -> Option<String> {
    #[derive(serde::Deserialize)]
    #[serde(tag = "event", rename_all = "lowercase")]
    enum HookEvent {
        Overwrite { path: String },
    }
    let HookEvent::Overwrite { path } = serde_json::from_slice(line).ok()?;
    Some(printable(&path))
}
