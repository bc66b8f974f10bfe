//! What to do, going by a comparison on recorded curves.

use jetgov_core::governor::Options;
use jetgov_core::types::{Knob, Objective};

use super::{Comparison, PickSource, Strategy, StrategySummary};
use crate::learn::{self, TreeOutcome};

/// A saving of fewer percentage points than this is within the noise of most measurements.
const WORTHWHILE_PCT: f64 = 3.0;
/// A tree is worth keeping if it beats one clock by this many percentage points of regret.
const LEAD_OF_TREE_PCT: f64 = 0.5;

#[derive(Clone, Debug, PartialEq)]
pub enum Advice {
    KeepStock,
    /// Tuning these clocks beside the GPU's would pay.
    TuneMoreClocks(Vec<Knob>),
    TrainTree,
    UseGivenTree,
    /// No new tree is known to help, and the search on the job needs none.
    Refine,
}

impl Comparison<'_> {
    /// The one that says most of new work.
    pub fn hardest(&self) -> &StrategySummary {
        self.summaries.iter().rfind(|summary| summary.held_out).unwrap_or(&self.summaries[0])
    }

    /// Whether the tree wins, as `train` would say on a board with no config. The tree must be
    /// cross-validated.
    fn beats_first_clocks(&self) -> bool {
        let curves = Vec::from_iter(self.workloads.iter().map(|one| one.curve.clone()));
        let picks =
            Vec::from_iter(self.workloads.iter().map(|one| one.under(Strategy::Tree).gpu_hz));
        let verdict = learn::verdict(&curves, Some(&picks), self.goal, &Options::default());
        verdict.outcome == TreeOutcome::Better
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
        let regret = |policy| summary.under(policy).mean_regret_pct;
        let has_lead = summary.held_out
            && summary.under(Strategy::Tree).broken_bounds == 0
            && regret(Strategy::Tree) + LEAD_OF_TREE_PCT <= regret(Strategy::Fixed);
        match self.tree {
            _ if self.goal.objective == Objective::Energy && saving_pct < WORTHWHILE_PCT => {
                Advice::KeepStock
            }
            PickSource::CrossValidated if has_lead && self.beats_first_clocks() => {
                Advice::TrainTree
            }
            PickSource::Given if has_lead => Advice::UseGivenTree,
            _ => Advice::Refine,
        }
    }
}
