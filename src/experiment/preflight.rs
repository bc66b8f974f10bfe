//! What to know about the board before a job starts.

use std::time::Duration;

use anyhow::{Result, bail};
use jetgov_core::types::{Capabilities, Quirk};
use jetgov_daemon::status::{RunningJob, Status};
use jetgov_daemon::words::Describe;

use crate::job::JobRunner;

const BUSY_LOAD: f64 = 0.1;
/// A reading of the load covers a moment, and can fall between a camera's frames. This gap is in step
/// with no common frame rate.
const LOOK_GAP: Duration = Duration::from_millis(19);
const FIRST_LOOKS: u32 = 11;
/// A desktop's redraw can hit one look, so the mean of these decides.
const FURTHER_LOOKS: u32 = 27;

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
    if let Some(error) = &status.power_error {
        bail!("energy can't be measured: {error}");
    }
    for warning in limitations(&capabilities) {
        log::warn!("{warning}");
    }
    let busy = busy_load_pct(&status, |wait| runner.rest(wait).map(|()| runner.load()))?;
    if let Some(load_pct) = busy {
        log::warn!(
            "the GPU is already {load_pct:.0}% busy with other work, which a low clock slows too; \
             stop it, or protect it with min_clock in the config. What is measured now is marked `busy` and \
             not learnt from"
        );
    }
    Ok((capabilities, busy.is_some()))
}

/// The GPU's load, if no job has reported the work. `load_after` waits, and then reads the load as
/// a share. Where it gives none, the load in `status` is already a mean over time.
pub fn busy_load_pct(
    status: &Status,
    mut load_after: impl FnMut(Duration) -> Result<Option<f64>>,
) -> Result<Option<f64>> {
    let is_working = |job: &RunningJob| job.uses_gpu && job.steps.max(job.requests) > Some(0);
    if status.running.iter().any(is_working) {
        return Ok(None);
    }
    let Some(mut load) = load_after(Duration::ZERO)? else {
        return Ok(status.load_pct.filter(|load_pct| *load_pct >= 100.0 * BUSY_LOAD));
    };
    for _ in 0..FIRST_LOOKS {
        if load < BUSY_LOAD {
            load = load_after(LOOK_GAP)?.unwrap_or_default();
        }
    }
    if load < BUSY_LOAD {
        return Ok(None);
    }
    let mut mean = 0.0;
    for _ in 0..FURTHER_LOOKS {
        mean += load_after(LOOK_GAP)?.unwrap_or_default() / f64::from(FURTHER_LOOKS);
    }
    Ok((mean >= BUSY_LOAD).then_some(100.0 * mean))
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
        warnings.push(format!("{list} MHz can't be reached: {}", reason.describe()));
    }
    if let Some(reason) = &capabilities.floor_reason {
        let (reason, floor) = (reason.describe(), capabilities.floor);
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
