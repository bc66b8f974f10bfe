//! What to do, going by a comparison on recorded curves.

use jetgov_core::types::{Knob, Objective};

use super::{Comparison, PickSource, Strategy, StrategySummary};
use crate::learn::TreeOutcome;

/// A saving of fewer percentage points than this is within the noise of most measurements.
const WORTHWHILE_PCT: f64 = 3.0;

#[derive(Clone, Debug, PartialEq)]
pub enum Advice {
    KeepStock,
    /// Tuning these clocks beside the GPU's would pay.
    TuneMoreClocks(Vec<Knob>),
    TrainTree,
    TrainOneClock,
    UseGivenTree,
    /// The given tree has seen the jobs, so its figures say nothing of it.
    CrossValidate,
    KeepTree,
    /// The verdict is for no new tree, and the search on the job needs none.
    Refine,
}

impl Comparison<'_> {
    /// The one that says most of new work.
    pub fn hardest(&self) -> &StrategySummary {
        self.summaries.iter().rfind(|summary| summary.held_out).unwrap_or(&self.summaries[0])
    }

    pub fn advice(&self) -> Advice {
        let summary = self.hardest();
        let best = summary.under(Strategy::Best);
        let gpu_pct = best.against_top.gain.saving_pct;
        if self.all_clocks.is_some_and(|all| all.gain.saving_pct >= gpu_pct + WORTHWHILE_PCT) {
            let bests = || self.workloads.iter().filter_map(|one| one.best_of_grid);
            let is_used = |knob: &Knob| bests().any(|best| best.setting.get(*knob).is_some());
            return Advice::TuneMoreClocks(
                [Knob::Cpu, Knob::Mem].into_iter().filter(is_used).collect(),
            );
        }
        let saving_pct = best.against_stock.map_or(gpu_pct, |mean| mean.gain.saving_pct);
        match (self.tree, self.verdict.outcome) {
            _ if self.goal.objective == Objective::Energy && saving_pct < WORTHWHILE_PCT => {
                Advice::KeepStock
            }
            (PickSource::Given, TreeOutcome::Better) => Advice::UseGivenTree,
            (_, TreeOutcome::Better) => Advice::TrainTree,
            (_, TreeOutcome::OneClock) => Advice::TrainOneClock,
            (_, TreeOutcome::NotHeldOut) => Advice::CrossValidate,
            (_, TreeOutcome::NoNewWorkload) => Advice::KeepTree,
            _ => Advice::Refine,
        }
    }
}
