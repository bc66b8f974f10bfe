//! What a sweep fills in: a curve, or a profile of phases.

use anyhow::Result;
use jetgov_core::governor::Options;
use jetgov_core::measure::Measurement;
use jetgov_core::outcome::{Correction, SearchResult, Visit};
use jetgov_core::types::{Capabilities, Goal, Hertz, Job};
use jetgov_daemon::text::counted;
use jetgov_daemon::words::Describe;

use super::curve::CurveCollector;
use crate::dataset::Curve;
use crate::learn::Judge;

/// A faster clock with no more regret than this can't be told from the best.
const SAME_COST: f64 = 0.005;

pub trait Collector {
    fn capabilities(&mut self) -> &mut Capabilities;
    /// The job has warmed up, as `reported`. It `is_even` if its passes were all alike.
    fn begin(&mut self, reported: &Job, is_even: bool) -> Result<()>;
    fn is_still(&self, reported: &Job) -> bool;
    /// The visits that are still to be measured. The list may grow when a window is recorded.
    fn missing(&self) -> Vec<Visit>;
    /// Stores a finished window, and reports it with the time left at `each_s` a window.
    fn record(&mut self, visit: Visit, measurement: Measurement, each_s: f64) -> Result<()>;
    fn correct(&mut self, _corrections: &[Correction]) -> Result<()> {
        Ok(())
    }
    /// Whether whole runs could measure it too.
    fn is_curve(&self) -> bool {
        false
    }
    /// What later runs of the job can start from, once nothing is missing.
    fn result(&self) -> Option<SearchResult> {
        None
    }
    /// How the job is to run on, once nothing is missing. None leaves it to the stock governor.
    fn best_options(&self, goal: Goal) -> Option<Options>;
}

/// Says what was kept of a run that stopped early.
pub fn kept_so_far(new_rows: usize) -> Option<String> {
    let kept = counted(new_rows, "new row");
    (new_rows > 0).then(|| format!("stopped with {kept} kept (the same command resumes)"))
}

/// Gives None if the stock governor beats every clock by more than its own margin.
fn best_clock(mut curve: Curve, goal: Goal) -> Option<Hertz> {
    goal.base_power_w.inspect(|base| curve.add_base(*base));
    let judge = Judge::new(&curve, goal);
    let stock = judge.stock_regret().zip(curve.stock.and_then(|stock| stock.margin_pct));
    if stock.is_some_and(|(regret, margin_pct)| 100.0 * regret < -margin_pct) {
        return None;
    }
    let is_as_good =
        |clock: &Hertz| judge.regret(*clock) <= SAME_COST && judge.overshoot(*clock) == 0.0;
    curve.points.keys().copied().rfind(is_as_good)
}

impl Collector for CurveCollector<'_> {
    fn capabilities(&mut self) -> &mut Capabilities {
        &mut self.capabilities
    }

    fn begin(&mut self, reported: &Job, is_even: bool) -> Result<()> {
        self.is_even = is_even;
        self.identify(Some(reported));
        self.announce_resume();
        Ok(())
    }

    fn is_still(&self, reported: &Job) -> bool {
        CurveCollector::is_still(self, reported)
    }

    fn missing(&self) -> Vec<Visit> {
        CurveCollector::missing(self)
    }

    fn record(&mut self, visit: Visit, measurement: Measurement, each_s: f64) -> Result<()> {
        CurveCollector::record(self, visit, measurement, each_s)
    }

    fn correct(&mut self, corrections: &[Correction]) -> Result<()> {
        CurveCollector::correct(self, corrections)
    }

    fn is_curve(&self) -> bool {
        true
    }

    fn result(&self) -> Option<SearchResult> {
        CurveCollector::result(self)
    }

    fn best_options(&self, goal: Goal) -> Option<Options> {
        let curve = self.whole_curve()?;
        let clock = best_clock(curve.clone(), goal)?;
        let gain = curve.points[&clock].against(&curve.top().1);
        log::info!(
            "the job gets {clock}, the fastest of the best clocks; against the top clock: {}",
            gain.describe()
        );
        let (found_gpu_busy, is_clock_measured) = (self.busy, true);
        Some(Options {
            fixed_hz: Some(clock),
            found_gpu_busy,
            is_clock_measured,
            ..Options::default()
        })
    }
}
