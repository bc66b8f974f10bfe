//! The parts that need a real Linux machine: sockets, processes, signals and /run.

mod container;
mod footprint;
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
use crate::board::machine::Machine;
use crate::board::{Board, Gpu, Place};
use crate::policy::Options;

/// Where this module's warnings go, as it prints nothing itself.
pub type Say = fn(std::fmt::Arguments);

fn keeper(place: &Place, run_dir: RunDir) -> Keeper<Machine, RunDir> {
    Keeper::new(Machine::new(place), run_dir)
}

/// Asks the service, which can read sensors that only root may, and else the board itself.
pub fn status(place: &Place) -> anyhow::Result<Status> {
    let run_dir = RunDir::new(&place.root);
    match remote::status(&run_dir.socket()) {
        Some(answer) if is_about(chosen_node(place)?.as_deref(), &answer) => answer,
        _ => Engine::new(keeper(place, run_dir), Options::default()).status(Duration::ZERO),
    }
}

/// The GPU that was chosen, if one was, as [`Status::node`] names it.
fn chosen_node(place: &Place) -> anyhow::Result<Option<String>> {
    Ok(match &place.gpu {
        None => None,
        Some(Gpu::Uuid(uuid)) => Some(uuid.clone()),
        Some(Gpu::Index(_)) => Some(Machine::new(place).survey()?.gpu().id.clone()),
    })
}

/// The service governs one card, which need not be the one that was chosen.
fn is_about(node: Option<&str>, answer: &anyhow::Result<Status>) -> bool {
    node.is_none_or(|node| {
        answer.as_ref().is_ok_and(|status| status.node.eq_ignore_ascii_case(node))
    })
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
