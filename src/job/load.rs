//! Looks for work on the GPU that no job has reported.

use std::time::Duration;

use anyhow::Result;
use jetgov_daemon::status::{RunningJob, Status};

const BUSY_LOAD: f64 = 0.1;
/// A reading of the load covers a moment, and can fall between a camera's frames. This gap is in step
/// with no common frame rate.
const LOOK_GAP: Duration = Duration::from_millis(19);
const FIRST_LOOKS: u32 = 11;
/// A desktop's redraw can hit one look, so the mean of these decides.
const FURTHER_LOOKS: u32 = 27;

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
