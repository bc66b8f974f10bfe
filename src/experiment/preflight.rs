//! What to know about the board before a job starts.

use std::time::Duration;

use anyhow::{Result, bail};
use jetgov_core::capabilities::{Capabilities, Quirk};
use jetgov_daemon::status::Status;
use jetgov_daemon::words::Words;

use crate::job::JobRunner;

const BUSY_LOAD_PCT: f64 = 10.0;
/// The load is one sample, and a desktop's redraw can hit it.
const LOAD_GAP: Duration = Duration::from_millis(500);

/// The clocks that can be measured, and whether other work is already on the GPU.
pub fn examine(runner: &mut dyn JobRunner) -> Result<(Capabilities, bool)> {
    let capabilities = runner.capabilities()?;
    let mut status = runner.status()?;
    for _ in 0..2 {
        if status.power_error.is_some() {
            runner.rest(Duration::from_millis(100))?;
            status = runner.status()?;
        }
    }
    if let Some(error) = status.power_error {
        bail!("energy can't be measured: {error}");
    }
    for warning in limitations(&capabilities) {
        log::warn!("{warning}");
    }
    let busy = busy_load_pct(|wait| runner.rest(wait).map(|()| runner.status().ok()))?;
    if let Some(load_pct) = busy {
        log::warn!(
            "the GPU is already {load_pct:.0}% busy with other work, which a low clock slows too; \
             stop it, or protect it with min_clock in the config. What is measured now is marked `busy` and \
             not learnt from"
        );
    }
    Ok((capabilities, busy.is_some()))
}

/// The GPU's load, if it has work that holds no lease. `status_after` waits, and then reads the board.
pub fn busy_load_pct(
    mut status_after: impl FnMut(Duration) -> Result<Option<Status>>,
) -> Result<Option<f64>> {
    let load = |status: Status| {
        let is_leased = status.running.iter().any(|job| job.uses_gpu)
            || status.pinned_hz.is_some()
            || (!status.service && status.capped_hz.is_some());
        status.load_pct.filter(|load| *load >= BUSY_LOAD_PCT && !is_leased)
    };
    if status_after(Duration::ZERO)?.and_then(load).is_none() {
        return Ok(None);
    }
    Ok(status_after(LOAD_GAP)?.and_then(load))
}

fn limitations(capabilities: &Capabilities) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Some(reason) = &capabilities.cap_reason {
        let beyond = capabilities.table.iter().filter(|clock| **clock > capabilities.cap);
        let beyond: Vec<_> = beyond.map(|clock| clock.mhz().to_string()).collect();
        let list = match beyond.as_slice() {
            [first, .., last] if beyond.len() > 12 => format!("{first} to {last}"),
            all => all.join(", "),
        };
        warnings.push(format!("{list} MHz can't be reached: {}", reason.words()));
    }
    if let Some(reason) = &capabilities.floor_reason {
        let (reason, floor) = (reason.words(), capabilities.floor);
        warnings.push(format!("{reason} leaves out the clocks under {floor}"));
    }
    if capabilities.found_pinned && !capabilities.quirks.iter().any(Quirk::stops_stock_governor) {
        warnings.push(
            "the GPU was found pinned, as by jetson_clocks, so the stock governor is not measured; \
             set the power mode again (sudo nvpmodel -m ID), or reboot"
                .to_owned(),
        );
    }
    warnings
}
