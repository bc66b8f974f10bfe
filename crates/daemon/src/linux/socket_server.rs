//! A listening socket and its clients, none of whom can stall the others or fill the memory.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};

use jetgov_core::types::Process;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::socket::getsockopt;
use nix::sys::socket::sockopt::PeerCredentials;
use nix::unistd::Pid;

use crate::procfs;
use crate::protocol::Lines;

const MAX_PEERS: usize = 2048;
/// Descriptors kept free for the board's files.
const SPARE_DESCRIPTORS: u64 = 64;
/// The unfinished lines of all clients together may take this many bytes.
const MAX_HELD_BYTES: usize = 4 << 20;
/// One turn reads at most this much from each of at most `TURN_PEERS` clients.
const TURN_BYTES: usize = 4096;
const TURN_PEERS: usize = 64;
/// At most this many clients' processes are watched, as each costs the reading of a file.
const MOST_WATCHED_PEERS: usize = 16;
const LISTENER: u64 = u64::MAX;

pub type PeerId = u64;

pub struct SocketServer {
    listener: UnixListener,
    epoll: Epoll,
    peers: BTreeMap<PeerId, Peer>,
    next_id: PeerId,
    most_peers: usize,
    held_bytes: usize,
    /// Forked workers inherit a socket, so its closing alone can come long after the job's end.
    follows_processes: bool,
}

struct Peer {
    stream: UnixStream,
    lines: Lines,
    pid: Option<Pid>,
    /// Readable once the process has died. Linux has these since 5.3.
    pidfd: Option<OwnedFd>,
    has_spoken: bool,
    is_stopped: bool,
}

pub enum PeerEvent<'a> {
    Line(&'a [u8]),
    LineTooLong,
    Gone,
}

impl SocketServer {
    pub fn new(listener: UnixListener, follows_processes: bool) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        epoll.add(&listener, EpollEvent::new(EpollFlags::EPOLLIN, LISTENER))?;
        let descriptors = getrlimit(Resource::RLIMIT_NOFILE)?.0.saturating_sub(SPARE_DESCRIPTORS);
        Ok(Self {
            listener,
            epoll,
            peers: BTreeMap::new(),
            next_id: 0,
            most_peers: (descriptors / 2).clamp(1, MAX_PEERS as u64) as usize,
            held_bytes: 0,
            follows_processes,
        })
    }

    /// Readable whenever [`Self::turn`] has something to do.
    pub fn fd(&self) -> BorrowedFd<'_> {
        self.epoll.0.as_fd()
    }

    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        self.peers.values().filter_map(|peer| peer.pid)
    }

    /// Serves those who are ready, without waiting, and says whether there were any. `hear`
    /// answers whether a line made sense.
    pub fn turn(&mut self, mut hear: impl FnMut(PeerId, PeerEvent) -> bool) -> bool {
        let mut ready = [EpollEvent::empty(); TURN_PEERS];
        let count = self.epoll.wait(&mut ready, EpollTimeout::ZERO).unwrap_or(0);
        for token in ready[..count].iter().map(EpollEvent::data) {
            let id = token / 2;
            let gone = match token {
                LISTENER => self.accept(),
                _ if token % 2 == 1 || !self.read(id, &mut hear) => vec![id],
                _ => Vec::new(),
            };
            for id in gone {
                self.remove(id);
                hear(id, PeerEvent::Gone);
            }
        }
        count > 0
    }

    /// Removes the clients whose death the kernel could not announce.
    pub fn reap(&mut self) -> Vec<PeerId> {
        let is_dead = |pid| nix::sys::signal::kill(pid, None) == Err(Errno::ESRCH);
        let unwatched = self.peers.iter().filter(|(_, peer)| peer.pidfd.is_none());
        let dead: Vec<_> = unwatched
            .filter(|(_, peer)| peer.pid.is_some_and(is_dead))
            .map(|(id, _)| *id)
            .collect();
        dead.iter().for_each(|id| self.remove(*id));
        dead
    }

    /// The clients whose process has been stopped or continued since the last call. New stops are
    /// only looked for if `is_wanted`, and among a few clients.
    pub fn stops(&mut self, is_wanted: bool) -> Vec<(PeerId, bool)> {
        let mut changes = Vec::new();
        for (index, (id, peer)) in self.peers.iter_mut().enumerate() {
            let is_watched = peer.is_stopped || (is_wanted && index < MOST_WATCHED_PEERS);
            if is_watched && peer.pid.is_some_and(is_stopped) != peer.is_stopped {
                peer.is_stopped = !peer.is_stopped;
                changes.push((*id, peer.is_stopped));
            }
        }
        changes
    }

    /// Gives false if the client is gone, or has stopped reading.
    pub fn send(&mut self, id: PeerId, line: &[u8]) -> bool {
        self.peers.get_mut(&id).is_some_and(|peer| peer.stream.write_all(line).is_ok())
    }

    /// Sends a line that the client need not read.
    pub fn offer(&mut self, id: PeerId, line: &[u8]) {
        if self.has_room(id) {
            self.send(id, line);
        }
    }

    pub fn has(&self, id: PeerId) -> bool {
        self.peers.contains_key(&id)
    }

    /// Names the client's process by its unit, or as the kernel does. Reading its command line could wait on the
    /// process's memory.
    pub fn process(&self, id: PeerId) -> Process {
        let pid = self.peers.get(&id).and_then(|peer| peer.pid);
        Process {
            name: pid
                .and_then(|pid| procfs::unit(pid).or(procfs::name(pid)))
                .unwrap_or_else(|| "unknown".to_owned()),
            pid: pid.map(|pid| pid.as_raw().unsigned_abs()),
        }
    }

    /// Linux calls a socket writable while three quarters of its buffer are free.
    pub fn has_room(&self, id: PeerId) -> bool {
        self.peers.get(&id).is_some_and(|peer| {
            let mut socket = [PollFd::new(peer.stream.as_fd(), PollFlags::POLLOUT)];
            poll(&mut socket, PollTimeout::ZERO) == Ok(1)
        })
    }

    pub fn remove(&mut self, id: PeerId) {
        if let Some(peer) = self.peers.remove(&id) {
            self.held_bytes -= peer.lines.held_bytes();
            // A child between fork and exec shares the descriptor, and would keep it registered.
            let _ = self.epoll.delete(&peer.stream);
            let _ = peer.pidfd.map(|pidfd| self.epoll.delete(pidfd));
        }
    }

    /// Gives the clients that must make room.
    fn accept(&mut self) -> Vec<PeerId> {
        let mut evicted = Vec::new();
        for _ in 0..TURN_PEERS {
            let Ok((stream, _)) = self.listener.accept() else { break };
            if self.peers.len() >= self.most_peers {
                // When the server is full of real jobs, the newcomer is turned away instead.
                let silent = self.peers.iter().find(|(_, peer)| !peer.has_spoken);
                let Some((&oldest, _)) = silent else { continue };
                self.remove(oldest);
                evicted.push(oldest);
            }
            if let Err(error) = self.admit(stream) {
                log::debug!("turned a client away: {error}");
            }
        }
        evicted
    }

    fn admit(&mut self, stream: UnixStream) -> io::Result<()> {
        let id = self.next_id;
        self.next_id += 1;
        stream.set_nonblocking(true)?;
        // A process in a namespace that this one can't see has id 0.
        let pid =
            getsockopt(&stream, PeerCredentials).map(|peer| peer.pid()).ok().filter(|pid| *pid > 0);
        let pidfd = if self.follows_processes { pid.and_then(open_pidfd) } else { None };
        self.epoll.add(&stream, EpollEvent::new(EpollFlags::EPOLLIN, id * 2))?;
        if let Some(pidfd) = &pidfd {
            self.epoll.add(pidfd, EpollEvent::new(EpollFlags::EPOLLIN, id * 2 + 1))?;
        }
        let pid = pid.map(Pid::from_raw);
        self.peers.insert(
            id,
            Peer {
                stream,
                lines: Lines::default(),
                pid,
                pidfd,
                has_spoken: false,
                is_stopped: false,
            },
        );
        Ok(())
    }

    /// False once the client has closed its end.
    fn read(&mut self, id: PeerId, hear: &mut impl FnMut(PeerId, PeerEvent) -> bool) -> bool {
        let Some(peer) = self.peers.get_mut(&id) else { return true };
        let mut bytes = [0; TURN_BYTES];
        let count = match peer.stream.read(&mut bytes) {
            Ok(0) => return false,
            Ok(count) => count,
            Err(error) => {
                return matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted);
            }
        };
        self.held_bytes -= peer.lines.held_bytes();
        peer.lines.feed(&bytes[..count], |line| {
            peer.has_spoken |= hear(id, line.map_or(PeerEvent::LineTooLong, PeerEvent::Line));
        });
        self.held_bytes += peer.lines.held_bytes();
        while self.held_bytes > MAX_HELD_BYTES
            && let Some(greediest) =
                self.peers.values_mut().max_by_key(|peer| peer.lines.held_bytes())
        {
            self.held_bytes -= greediest.lines.held_bytes();
            greediest.lines.skip_line();
        }
        true
    }
}

fn is_stopped(pid: Pid) -> bool {
    procfs::stat(pid).is_some_and(|stat| stat.state == 'T')
}

fn open_pidfd(pid: i32) -> Option<OwnedFd> {
    use rustix::process::{Pid, PidfdFlags, pidfd_open};
    pidfd_open(Pid::from_raw(pid)?, PidfdFlags::empty()).ok()
}
