//! A collected curve, as the memory that `run` starts from and that `train` learns from.

use jetgov_core::measure::Measurement;
use jetgov_core::outcome::{Case, Remembered, SearchResult, Settled};
use jetgov_core::types::{Capabilities, Goal, Job, Joules, Setting};

use crate::dataset::{Curve, Point};

/// A point that has no margin is taken to have this standard deviation, as a share.
const UNKNOWN_STD_DEV: f64 = 0.02;
/// A window is of the work that takes this long at the top clock, so that rounding loses nothing.
const WINDOW_S: f64 = 2.0;

/// Gives None for a job that can't be told from others.
pub fn result(curve: &Curve, job: &Job, capabilities: &Capabilities) -> Option<SearchResult> {
    let work = WINDOW_S / curve.top().1.time_s?;
    let window = |(setting, point): (Setting, Point)| {
        let energy_j = Some(Joules(work * point.energy_j.0));
        let time_s = work * point.time_s?;
        Some((setting, Measurement { time_s, energy_j, work: Some(1.0), ..Default::default() }))
    };
    Some(SearchResult {
        settled: settled(curve, job, capabilities)?,
        job: job.clone(),
        windows: curve.gpu_settings().filter_map(window).collect(),
    })
}

fn settled(curve: &Curve, job: &Job, capabilities: &Capabilities) -> Option<Settled> {
    let (best_hz, best) = curve.best();
    let remembered = |(setting, point): (Setting, Point)| {
        Some(Remembered {
            setting,
            time: (point.time_s? / best.time_s?) as f32,
            energy: (point.energy_j / best.energy_j) as f32,
            std_dev: point.margin_pct.map_or(UNKNOWN_STD_DEV, |margin| margin / 200.0) as f32,
        })
    };
    let remembered =
        curve.gpu_settings().chain(curve.grid.clone()).filter_map(remembered).collect();
    let is_stock_best = curve.stock.is_some_and(|stock| stock.energy_j <= best.energy_j);
    let setting = Setting::gpu((!is_stock_best).then_some(best_hz));
    Settled::new(Case::of(job, capabilities, Goal::default(), &[]), job, setting, remembered)
}
