//! Experiments on a board, real or virtual: a sweep within one run, whole runs, and a live
//! comparison.

#[cfg(target_os = "linux")]
pub mod campaign;
mod collector;
mod cooling;
mod curve;
mod governed;
mod pacing;
pub mod phases;
pub mod plan_file;
mod preflight;
mod recollection;
pub mod self_test;
mod sweep;
pub mod trial;
pub mod trials;
mod unattended;
mod whole_runs;

use std::time::Duration;

use anyhow::{Context, Result};
use jetgov_core::outcome::Warning;
use jetgov_core::search::Timing;
use jetgov_core::types::{Capabilities, Goal, Job, Knob};
use jetgov_daemon::formats::Row;
use jetgov_daemon::words::Describe;

pub use self::cooling::cool;
use self::curve::CurveCollector;
pub use self::governed::{Governed, HOW_TO_SERVE};
use crate::dataset::Curve;
use crate::job::JobRunner;

/// Where an experiment's rows go.
pub trait RowStore<R = Row> {
    /// Readies the store for rows with these rails, and gives the rows that it has.
    fn open(&mut self, rails: &[String]) -> Result<Vec<R>>;
    fn keep(&mut self, row: &R) -> Result<()>;
}

/// Where a curve's rows go.
pub trait CurveStore: RowStore {
    /// Puts the second of each pair in the place of the first, which it has kept.
    fn replace(&mut self, rows: &[(Row, Row)]) -> Result<()>;
}

impl CurveStore for Vec<Row> {
    fn replace(&mut self, rows: &[(Row, Row)]) -> Result<()> {
        for (before, after) in rows {
            if let Some(row) = self.iter_mut().rfind(|row| *row == before) {
                *row = after.clone();
            }
        }
        Ok(())
    }
}

impl<R: Clone> RowStore<R> for Vec<R> {
    fn open(&mut self, _: &[String]) -> Result<Vec<R>> {
        Ok(self.clone())
    }

    fn keep(&mut self, row: &R) -> Result<()> {
        self.push(row.clone());
        Ok(())
    }
}

/// What to measure, and how.
#[derive(Clone, Debug)]
pub struct Collection {
    pub workload: String,
    /// Goes into each row, where the workload's name does not tell its command.
    pub command_id: Option<String>,
    /// Outranks what the job reports.
    pub flags: Job,
    /// The clocks besides the GPU's that are measured.
    pub knobs: Vec<Knob>,
    pub repeats: Option<u32>,
    pub method: CollectMethod,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum CollectMethod {
    Sweep { warm_up: Duration, timing: Timing, fate: JobFate },
    WholeRuns { cool_down: Duration },
}

/// What becomes of a job after its sweep.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JobFate {
    /// It runs to its end, at the clock that serves this goal best.
    Finish(Goal),
    End,
}

pub const WARM_UP: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Collected {
    pub curve: Curve,
    pub new_rows: usize,
    pub marked_rows: usize,
    /// The job failed or was stopped, but only after its curve was whole.
    pub afterwards: Option<anyhow::Error>,
}

/// The curve that `store` has under the workload's name, if [`collect`] would add nothing to it.
pub fn complete_curve(
    capabilities: &Capabilities,
    collection: &Collection,
    store: &mut dyn CurveStore,
) -> Result<Option<Curve>> {
    let mut collector = CurveCollector::open(collection, capabilities.clone(), false, store)?;
    collector.identify(None);
    Ok(if collector.missing().is_empty() { collector.curve() } else { None })
}

/// Measures what `store` lacks of the job's curve.
pub fn collect(
    runner: &mut dyn JobRunner,
    collection: &Collection,
    store: &mut dyn CurveStore,
) -> Result<Collected> {
    let (capabilities, busy) = preflight::examine(runner)?;
    Warning::of_missing_knobs(&capabilities, &collection.knobs)
        .for_each(|warning| log::warn!("{}", warning.describe()));
    let mut collector = CurveCollector::open(collection, capabilities, busy, store)?;
    let measured = match collection.method {
        CollectMethod::Sweep { warm_up, timing, fate } => {
            sweep::run(runner, &mut collector, warm_up, timing, fate)
        }
        CollectMethod::WholeRuns { cool_down } => {
            whole_runs::run(runner, &mut collector, cool_down).map(|()| None)
        }
    };
    let afterwards = match collector.kept_so_far() {
        Some(kept) => measured.context(kept),
        None => measured,
    }?;
    let result = collector.result();
    let collected = Collected { afterwards, ..collector.finish()? };
    if let Some(result) = result
        && let Err(error) = runner.remember(result)
    {
        log::warn!("`jetgov run` will not start from this curve: {error:#}");
    }
    Ok(collected)
}
