//! Experiments on a host, real or virtual: a sweep within one run, whole runs, and a live comparison.

mod agenda;
mod cooling;
mod governed;
mod ledger;
pub mod phases;
mod preflight;
mod sweep;
#[cfg(test)]
mod tests;
pub mod trial;
mod whole_runs;

use std::time::Duration;

use anyhow::{Context, Result};

pub use self::cooling::cool;
pub use self::governed::Governed;
use self::ledger::Ledger;
pub use self::preflight::busy_warning;
use crate::dataset::{Curve, Row};
use crate::policy::{Job, Reach, Timing};
use crate::service::Host;
use crate::units::Knob;

/// Where an experiment's rows and words go.
pub trait Recorder<R = Row> {
    /// Readies the store for rows with these rails, and gives the rows that it has.
    fn open(&mut self, rails: &[String]) -> Result<Vec<R>>;
    fn keep(&mut self, row: &R) -> Result<()>;
}

/// Where progress and warnings go.
#[derive(Clone, Copy)]
pub struct Voice {
    pub note: fn(&str),
    pub warn: fn(&str),
}

impl Voice {
    pub const SILENT: Self = Self { note: |_| {}, warn: |_| {} };
}

impl<R: Clone> Recorder<R> for Vec<R> {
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
    /// Outranks what the job reports.
    pub flags: Job,
    /// Those besides the GPU's.
    pub knobs: Vec<Knob>,
    pub repeats: Option<u32>,
    pub method: Method,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum Method {
    Sweep { warm_up: Duration, timing: Timing, keep_running: bool },
    WholeRuns { cool_down: Duration },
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

/// The curve that `recorder` has under the workload's name, if [`collect`] would add nothing to it.
pub fn complete_curve(
    reach: &Reach,
    collection: &Collection,
    recorder: &mut dyn Recorder,
) -> Result<Option<Curve>> {
    let mut ledger = Ledger::open(collection, reach.clone(), false, recorder, Voice::SILENT)?;
    ledger.identify(None);
    Ok(ledger.curve().filter(|_| ledger.missing().is_empty()))
}

/// Measures what `recorder` lacks of the job's curve.
pub fn collect(
    host: &mut dyn Host,
    collection: &Collection,
    recorder: &mut dyn Recorder,
    voice: Voice,
) -> Result<Collected> {
    let (reach, busy) = preflight::examine(host, voice)?;
    reach.lacking(&collection.knobs).for_each(|warning| (voice.warn)(&warning));
    let mut ledger = Ledger::open(collection, reach, busy, recorder, voice)?;
    let measured = match collection.method {
        Method::Sweep { warm_up, timing, keep_running } => {
            sweep::run(host, &mut ledger, warm_up, timing, keep_running)
        }
        Method::WholeRuns { cool_down } => {
            whole_runs::run(host, &mut ledger, cool_down).map(|()| None)
        }
    };
    let afterwards = match ledger.kept_so_far() {
        Some(kept) => measured.context(kept),
        None => measured,
    }?;
    Ok(Collected { afterwards, ..ledger.finish()? })
}
