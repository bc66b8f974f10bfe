//! The parts that need a real Linux machine: sockets, signals and /run.

mod board_log;
mod checkpoint;
mod cli;
mod config_watch;
pub mod guardian;
pub mod hook;
mod kept_limits;
mod listener;
mod run_dir;
mod server;
mod signals;
mod socket_server;
mod state_dir;

use std::os::fd::BorrowedFd;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

pub use self::cli::{DaemonCli, GovernArgs, govern, main};
pub use self::kept_limits::KeptLimits;
pub use self::run_dir::RunDir;
pub use self::signals::{Caught, Signals, die_of};
pub use self::socket_server::{PeerEvent, SocketServer};
pub use self::state_dir::StateDir;
use crate::actuator::Actuator;
use crate::board::DeviceSelector;
use crate::board::machine::Machine;

/// Makes the actuator for this machine's own board.
pub fn actuator(selector: &DeviceSelector, run_dir: RunDir) -> Actuator<Machine, RunDir> {
    Actuator::new(Machine::new(selector), run_dir)
}

/// Sleeps until one of `readable` or `writable` is ready, or `timeout` has passed.
pub fn wait(readable: &[BorrowedFd], writable: Option<BorrowedFd>, timeout: Option<Duration>) {
    let readable = readable.iter().map(|fd| PollFd::new(*fd, PollFlags::POLLIN));
    let mut fds: Vec<_> =
        readable.chain(writable.map(|fd| PollFd::new(fd, PollFlags::POLLOUT))).collect();
    // Rounded up, or the loop would spin through the last millisecond.
    let milliseconds =
        timeout.map(|time| u16::try_from(time.as_micros().div_ceil(1000)).unwrap_or(u16::MAX));
    // Every caller looks at its sources again, so an interrupted wait needs no handling.
    let _ = poll(&mut fds, PollTimeout::from(milliseconds));
}
