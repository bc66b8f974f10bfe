//! Measures a profile: what each phase of a step costs at each clock.

mod profiler;
mod route;
mod split;

use anyhow::{Context, Result, bail};
use jetgov_core::search::Timing;
use jetgov_core::types::{PhaseName, Setting};
use jetgov_daemon::formats::{Part, Row};
use serde::Serialize;

use self::profiler::Profiler;
use super::{CollectMethod, Collection, RowStore, collector, preflight, sweep};
use crate::job::JobRunner;

/// A phase as the job showed it at the top clock.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct PhaseSummary {
    pub phase: PhaseName,
    /// In one step, as is the time.
    pub runs: u64,
    pub time_s: f64,
    /// It is long enough to pay for a switch, so its own clock was varied.
    pub varied: bool,
}

/// The JSON of `collect --phases`.
#[derive(Debug, Serialize)]
pub struct Profiled {
    pub phases: Vec<PhaseSummary>,
    pub new_rows: usize,
    pub marked_rows: usize,
    /// A step took less time at this setting than at the top clock, which only noise explains.
    #[serde(skip)]
    pub too_fast_at: Option<Setting>,
    /// The job failed or was stopped, but only after its profile was whole.
    #[serde(skip)]
    pub afterwards: Option<anyhow::Error>,
}

/// Measures what `store` lacks of the job's profile.
pub fn profile(
    runner: &mut dyn JobRunner,
    collection: &Collection,
    store: &mut dyn RowStore<(Part, Row)>,
) -> Result<Profiled> {
    let CollectMethod::Sweep { warm_up, timing, fate } = collection.method else {
        bail!("a profile is measured within one run; leave out --whole-runs");
    };
    let timing = Timing { whole_steps: true, ..timing };
    let (capabilities, busy) = preflight::examine(runner)?;
    let mut profiler = Profiler::open(collection, capabilities, busy, store)?;
    log::info!("finding the job's phases, to measure each");
    let measured = sweep::direct(runner, &mut profiler, warm_up, timing, fate);
    let afterwards = match collector::kept_so_far(profiler.new_rows().len()) {
        Some(kept) => measured.context(kept),
        None => measured,
    }?;
    Ok(Profiled { afterwards, ..profiler.finish()? })
}
