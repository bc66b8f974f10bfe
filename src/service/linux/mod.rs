//! The parts that need a real Linux machine: sockets, processes, signals and /run.

mod container;
pub mod guardian;
mod hook;
mod hub;
mod job;
mod job_socket;
mod link;
mod live;
mod notebook;
mod observer;
mod remote;
mod run_dir;
mod server;
mod signals;
mod steering;
mod user;
mod watch;

use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

pub use job::{JobCommand, SpawnError};
pub use link::Link;
pub use live::Live;
pub use observer::observe;
pub use run_dir::RunDir;
pub use server::{Config, Server};
pub use signals::die_of;
pub use user::hand_over;

use super::{Engine, Keeper, Status};
use crate::board::jetson::Jetson;
use crate::policy::Options;

/// Where this module's warnings go, as it prints nothing itself.
pub type Say = fn(std::fmt::Arguments);

fn keeper(root: &Path, run_dir: RunDir) -> Keeper<Jetson, RunDir> {
    Keeper::new(Jetson::new(root), run_dir)
}

/// Asks the service, which can read sensors that only root may, and else the board itself.
pub fn status(root: &Path) -> anyhow::Result<Status> {
    match remote::status(&RunDir::new(root).socket()) {
        Some(answer) => answer,
        None => {
            Engine::new(keeper(root, RunDir::new(root)), Options::default()).status(Duration::ZERO)
        }
    }
}

/// Sleeps until one of `readable` or `writable` is ready, or `timeout` has passed.
fn wait(readable: &[BorrowedFd], writable: Option<BorrowedFd>, timeout: Option<Duration>) {
    let readable = readable.iter().map(|fd| PollFd::new(*fd, PollFlags::POLLIN));
    let mut fds: Vec<_> =
        readable.chain(writable.map(|fd| PollFd::new(fd, PollFlags::POLLOUT))).collect();
    // Rounded up, or the loop would spin through the last millisecond.
    let milliseconds =
        timeout.map(|time| u16::try_from(time.as_micros().div_ceil(1000)).unwrap_or(u16::MAX));
    // Every caller looks at its sources again, so an interrupted wait needs no handling.
    let _ = poll(&mut fds, PollTimeout::from(milliseconds));
}
