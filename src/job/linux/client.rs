//! A command's connection to the service. It never blocks, and it outlasts a restart.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use jetgov_core::governor::LeaseSpec;
use jetgov_core::outcome::{Loss, Notice};
use jetgov_daemon::engine::Request;
use jetgov_daemon::linux::wait;
use jetgov_daemon::protocol;
use jetgov_daemon::protocol::{Call, Lines, Reply};
use jetgov_daemon::status::Status;
use log::Level;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, UnixAddr, connect, socket};

use super::replay::Replay;

pub const ANSWER_TIME: Duration = Duration::from_secs(3);
const REDIAL_PERIOD: Duration = Duration::from_millis(500);
const MAX_UNSENT_BYTES: usize = 4 << 20;

struct Connection {
    stream: UnixStream,
    lines: Lines,
    unsent: Vec<u8>,
}

impl Connection {
    fn dial(path: &Path) -> io::Result<Self> {
        let flags = SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC;
        let fd = socket(AddressFamily::Unix, SockType::Stream, flags, None)?;
        connect(fd.as_raw_fd(), &UnixAddr::new(path)?)?;
        Ok(Self { stream: fd.into(), lines: Lines::default(), unsent: Vec::new() })
    }

    /// Connects for a lease.
    fn open(path: &Path) -> io::Result<Self> {
        let mut connection = Self::dial(path)?;
        if log::log_enabled!(Level::Debug) {
            connection.queue(&Call::Explain);
        }
        Ok(connection)
    }

    fn queue(&mut self, call: &Call) {
        self.unsent.extend(protocol::encode(call));
    }

    /// Sends and receives what it can. False once the connection is of no more use.
    fn exchange(&mut self, replies: &mut Vec<Reply>) -> bool {
        if !self.unsent.is_empty()
            && let Ok(count) = self.stream.write(&self.unsent)
        {
            self.unsent.drain(..count);
        }
        let mut bytes = [0; 4096];
        loop {
            match self.stream.read(&mut bytes) {
                Ok(0) => return false,
                Ok(count) => self.lines.feed(&bytes[..count], |line| {
                    let reply = line.map(protocol::decode_reply);
                    replies.extend(reply.map(|reply| reply.unwrap_or_else(Reply::Refused)));
                }),
                Err(error) => {
                    return error.kind() == ErrorKind::WouldBlock
                        && self.unsent.len() < MAX_UNSENT_BYTES;
                }
            }
        }
    }
}

/// Gives None if no service answers.
pub fn status(path: &Path) -> Option<Result<Status>> {
    ask(path, &Call::Status).ok()
}

/// Makes a call that is answered with the status. The outer error says why no service has answered.
pub fn ask(path: &Path, call: &Call) -> io::Result<Result<Status>> {
    let mut connection = Connection::dial(path)?;
    let started = Instant::now();
    connection.queue(call);
    loop {
        let mut replies = Vec::new();
        let is_open = connection.exchange(&mut replies);
        match replies.pop() {
            Some(Reply::Status(status)) => return Ok(Ok(*status)),
            Some(Reply::Refused(why)) => return Ok(Err(anyhow!(why))),
            _ if !is_open => return Err(ErrorKind::ConnectionAborted.into()),
            _ => {
                let left = ANSWER_TIME.checked_sub(started.elapsed()).ok_or(ErrorKind::TimedOut)?;
                wait(&[connection.stream.as_fd()], None, Some(left));
            }
        }
    }
}

pub struct Client {
    path: PathBuf,
    connection: Option<Connection>,
    replay: Replay,
    redial_at: Duration,
    has_complained: bool,
    /// Why the service is about to hang up.
    refusal: Option<String>,
}

impl Client {
    /// Gives None if no service is listening.
    pub fn open(path: &Path) -> Option<Self> {
        let connection = match Connection::open(path) {
            Ok(connection) => Some(connection),
            Err(error)
                if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::WouldBlock) =>
            {
                None
            }
            Err(_) => return None,
        };
        Some(Self { connection, ..Self::unconnected(path) })
    }

    /// It dials whenever it is ticked with a lease to hold.
    pub fn unconnected(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            connection: None,
            replay: Replay::default(),
            redial_at: Duration::ZERO,
            has_complained: false,
            refusal: None,
        }
    }

    pub fn submit(&mut self, request: Request) {
        self.replay.note(&request);
        if let Some(connection) = &mut self.connection {
            connection.queue(&Call::Lease(request));
        }
    }

    pub fn tick(&mut self, now: Duration) -> Vec<Notice> {
        if self.next_wake().is_some_and(|at| at <= now)
            && let Err(error) = self.redial(now)
        {
            return self.cut(now, explain(&self.path, &error)).into_iter().collect();
        }
        let Some(connection) = &mut self.connection else { return Vec::new() };
        let mut replies = Vec::new();
        let mut notices = Vec::new();
        let is_open = connection.exchange(&mut replies);
        for reply in replies {
            match reply {
                Reply::Notice(notice) => {
                    self.has_complained = false;
                    notices.push(*notice);
                }
                Reply::Refused(refusal) => self.refusal = Some(refusal),
                Reply::Status(_) => {}
            }
        }
        if !is_open {
            let stopped = || "the service has stopped; jetgov reconnects when it is back".into();
            let why = self.refusal.take().unwrap_or_else(stopped);
            notices.extend(self.cut(now, why));
        }
        notices
    }

    pub fn next_wake(&self) -> Option<Duration> {
        (self.connection.is_none() && self.replay.spec.is_some()).then_some(self.redial_at)
    }

    pub fn is_connected(&self) -> bool {
        self.connection.is_some()
    }

    /// Whether a service has answered since the connection was last lost.
    pub fn is_served(&self) -> bool {
        !self.has_complained
    }

    /// What the lease is for, while it waits for a service.
    pub fn unserved_spec(&self) -> Option<&LeaseSpec> {
        self.replay.spec.as_ref().filter(|_| !self.is_served())
    }

    /// Asks for the lease again, so that the service tries the board at once.
    pub fn reopen(&mut self, now: Duration) {
        if let Some((connection, open)) = self.connection.as_mut().zip(self.replay.open(now)) {
            connection.queue(&Call::Lease(open));
        }
    }

    /// The socket, and whether there is something to send on it.
    pub fn fd(&self) -> Option<(BorrowedFd<'_>, bool)> {
        let connection = self.connection.as_ref()?;
        Some((connection.stream.as_fd(), !connection.unsent.is_empty()))
    }

    fn redial(&mut self, now: Duration) -> io::Result<()> {
        self.redial_at = now + REDIAL_PERIOD;
        let connection = self.connection.insert(Connection::open(&self.path)?);
        if self.replay.has_job() {
            connection.queue(&Call::Rejoin { age: now, steps: self.replay.steps });
        }
        for request in self.replay.requests(now) {
            connection.queue(&Call::Lease(request));
        }
        Ok(())
    }

    fn cut(&mut self, now: Duration, why: String) -> Option<Notice> {
        self.connection = None;
        self.redial_at = now + REDIAL_PERIOD;
        if std::mem::replace(&mut self.has_complained, true) {
            return None;
        }
        // As in the governor, a measurement does not carry on by itself.
        self.replay.spec.take_if(|spec| spec.is_measurement());
        Some(Notice::Lost(Loss::Unavailable(why)))
    }
}

fn explain(path: &Path, error: &io::Error) -> String {
    let remedy = match error.kind() {
        ErrorKind::PermissionDenied => {
            "join its group (sudo adduser $USER jetgov) and log in again"
        }
        _ => "see `systemctl status jetgov`",
    };
    format!("cannot reach the service at {}: {error}; {remedy}", path.display())
}
