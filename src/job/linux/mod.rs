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

use std::time::Duration;

use jetgov_daemon::board::jetson::Jetson;
use jetgov_daemon::board::machine::Machine;
use jetgov_daemon::board::{Board, DeviceSelector, Gpu};
use jetgov_daemon::config;
use jetgov_daemon::engine::Engine;
use jetgov_daemon::linux::{RunDir, actuator};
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
            let limits = config::load_limits(&selector.root);
            let mut engine = Engine::new(actuator(selector, run_dir), limits.defaults);
            let mut status = engine.status(Duration::ZERO)?;
            status.power_budget.iter_mut().for_each(|it| it.always = limits.power_budget_always);
            Ok(Status { running: roster::jobs(&selector.root), ..status })
        }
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
