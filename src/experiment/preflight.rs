//! What to know about the board before a job starts.

use std::time::Duration;

use anyhow::{Result, bail};
use jetgov_core::types::{Capabilities, Quirk};
use jetgov_daemon::words::Describe;

use crate::job::{JobRunner, busy_load_pct};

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
