//! Real processes, and a lease through the service or without it.

mod client;
mod container;
mod handle;
mod observer;
mod process;
pub mod relay;
mod replay;
mod roster;
mod runner;
mod runtime;
mod socket;
mod stopgap;
mod suspension;
mod user;

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use jetgov_core::types::{BoardLimits, LimitKind};
use jetgov_daemon::board::jetson::Jetson;
use jetgov_daemon::board::machine::Machine;
use jetgov_daemon::board::{Board, DeviceSelector, Gpu, Gpus};
use jetgov_daemon::config;
use jetgov_daemon::engine::Engine;
use jetgov_daemon::linux::{KeptLimits, RunDir, actuator};
use jetgov_daemon::protocol::Call;
use jetgov_daemon::status::Status;

pub use self::handle::GovernorHandle;
pub use self::observer::observe;
pub use self::process::{JobCommand, JobOptions, SpawnError};
pub use self::runner::ProcessRunner;
pub use self::runtime::{PreparedJob, ProcessRuntime};
pub use self::user::hand_over;
use super::busy_load_pct;

/// Asks the service, which can read sensors that only root may, and else the board itself.
pub fn status(selector: &DeviceSelector) -> anyhow::Result<Status> {
    let run_dir = RunDir::new(&selector.root);
    match client::status(&run_dir.socket()) {
        Some(answer) if is_about(chosen_node(selector)?.as_deref(), &answer) => answer,
        _ => {
            let config = config::load_limits(&selector.root);
            let run_time_limits = KeptLimits::load(&run_dir).run_time();
            let standing_limits = config.standing_limits().and(run_time_limits);
            let mut engine = Engine::new(actuator(selector, run_dir), config.defaults);
            engine.set_standing_limits(Duration::ZERO, standing_limits);
            let status = engine.status(Duration::ZERO)?;
            Ok(Status { running: roster::jobs(&selector.root), run_time_limits, ..status })
        }
    }
}

/// Fails unless the service answers. It does so without a GPU too, with why it has none.
pub fn ping(root: &Path) -> anyhow::Result<anyhow::Result<Status>> {
    let socket = RunDir::new(root).socket();
    client::ask(&socket, &Call::Status).with_context(|| {
        format!("the service does not answer on {}; see its log", socket.display())
    })
}

/// Sets limits on the running service, after it `clears` those of some kinds that were set so before.
pub fn set_limits(
    root: &Path,
    limits: BoardLimits,
    clears: Vec<LimitKind>,
) -> anyhow::Result<Status> {
    let socket = RunDir::new(root).socket();
    match client::ask(&socket, &Call::Limit { limits, clears }) {
        Ok(answer) => answer,
        Err(error) if error.kind() == ErrorKind::PermissionDenied => bail!(
            "only root and the jetgov group may set limits; join it with `sudo adduser $USER jetgov`, \
             and log in again"
        ),
        Err(error) => bail!(
            "the service keeps the limits, and does not answer on {} ({error}); start it with `sudo \
             systemctl enable --now jetgov`",
            socket.display()
        ),
    }
}

/// As [`status`], and watches the load for a moment, since one reading can fall between two frames.
pub fn watched_status(selector: &DeviceSelector) -> anyhow::Result<Status> {
    let mut status = status(selector)?;
    // A job that has yet to report may be the cause of the load, and only its governor can tell.
    if !status.running.iter().any(|job| job.uses_gpu) {
        let jetson = Jetson::discovered(selector);
        let load_after = |wait| {
            std::thread::sleep(wait);
            Ok(jetson.as_ref().and_then(Jetson::load))
        };
        status.ungoverned_work |= busy_load_pct(&status, load_after)?.is_some();
    }
    Ok(status)
}

/// The GPUs that were chosen, if any were, as [`Status::node`] names them. UUIDs need no driver.
fn chosen_node(selector: &DeviceSelector) -> anyhow::Result<Option<String>> {
    Ok(match &selector.gpu {
        None => None,
        Some(Gpus::Listed(cards)) if cards.iter().all(|card| matches!(card, Gpu::Uuid(_))) => {
            Some(Vec::from_iter(cards.iter().map(Gpu::to_string)).join(","))
        }
        Some(_) => Some(Machine::new(selector).discover()?.node()),
    })
}

/// The service's cards need not be those that were chosen.
fn is_about(node: Option<&str>, answer: &anyhow::Result<Status>) -> bool {
    node.is_none_or(|node| answer.as_ref().is_ok_and(|status| status.is_of(node)))
}
