//! The parts that need a real Linux machine: sockets, processes, signals and /run.

mod clients;
mod container;
mod footprint;
pub mod guardian;
mod hook;
mod job;
mod job_socket;
mod link;
mod live;
mod observer;
mod remote;
mod run_dir;
mod server;
mod signals;
mod state_dir;
mod steering;
mod user;
mod watch;

use std::os::fd::BorrowedFd;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

pub use job::{JobCommand, SpawnError};
pub use link::GovernorHandle;
pub use live::ProcessRunner;
pub use observer::observe;
pub use run_dir::RunDir;
pub use server::{Config, Server};
pub use signals::die_of;
pub use user::hand_over;

use super::{Actuator, Engine, Status};
use crate::board::machine::Machine;
use crate::board::{Board, DeviceSelector, Gpu};
use crate::policy::Options;

/// Where this module's warnings go, as it prints nothing itself.
pub type Say = fn(std::fmt::Arguments);

fn actuator(selector: &DeviceSelector, run_dir: RunDir) -> Actuator<Machine, RunDir> {
    Actuator::new(Machine::new(selector), run_dir)
}

/// Asks the service, which can read sensors that only root may, and else the board itself.
pub fn status(selector: &DeviceSelector) -> anyhow::Result<Status> {
    let run_dir = RunDir::new(&selector.root);
    match remote::status(&run_dir.socket()) {
        Some(answer) if is_about(chosen_node(selector)?.as_deref(), &answer) => answer,
        _ => Engine::new(actuator(selector, run_dir), Options::default()).status(Duration::ZERO),
    }
}

/// The GPU that was chosen, if one was, as [`Status::node`] names it.
fn chosen_node(selector: &DeviceSelector) -> anyhow::Result<Option<String>> {
    Ok(match &selector.gpu {
        None => None,
        Some(Gpu::Uuid(uuid)) => Some(uuid.clone()),
        Some(Gpu::Index(_)) => Some(Machine::new(selector).discover()?.gpu().id.clone()),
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
