//! Each policy's means over the workloads.

use std::collections::BTreeMap;

use jetgov_core::types::Gain;
use serde::Serialize;

use super::{Strategy, StrategyOutcome, Workload};

/// How the scored workloads stand to the tree's training data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    WorkloadLeftOut,
    ModelLeftOut,
    Unseen,
    PerhapsTrainedOn,
    TrainedOn,
}

#[derive(Debug, Serialize)]
pub struct StrategySummary {
    pub scope: Scope,
    /// Only then do the figures say how the tree will do on new work.
    pub held_out: bool,
    pub curves: usize,
    /// The workloads or models that cross-validation left out.
    pub groups: Option<usize>,
    /// The number of folds. It equals `groups` where each group was left out alone.
    pub folds: Option<usize>,
    pub policies: BTreeMap<Strategy, RegretScore>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct RegretScore {
    pub mean_regret_pct: f64,
    pub worst_regret_pct: f64,
    /// The curves that it makes slower than --max-slowdown allows.
    pub broken_bounds: usize,
    pub against_top: Mean,
    /// The mean against the stock governor, over only the curves that measured it.
    pub against_stock: Option<Mean>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Mean {
    pub curves: usize,
    /// How many of `curves` the slowdown is a mean over.
    pub timed_curves: usize,
    #[serde(flatten)]
    pub gain: Gain,
}

impl StrategySummary {
    /// Gives `None` if no workload has this `scope`.
    pub fn of(scope: Scope, workloads: &[Workload]) -> Option<Self> {
        let workloads: Vec<_> = workloads.iter().filter(|one| one.scope == scope).collect();
        let score = |policy| {
            let outcomes: Vec<_> = workloads.iter().map(|one| one.under(policy)).collect();
            Some((policy, RegretScore::of(&outcomes)?))
        };
        Some(Self {
            scope,
            held_out: !matches!(scope, Scope::TrainedOn | Scope::PerhapsTrainedOn),
            curves: workloads.len(),
            groups: None,
            folds: None,
            policies: Strategy::ALL.into_iter().map(score).collect::<Option<_>>()?,
        })
    }

    pub fn with_folds(self, groups: usize, folds: usize) -> Self {
        Self { groups: Some(groups), folds: Some(folds), ..self }
    }

    pub fn under(&self, policy: Strategy) -> &RegretScore {
        &self.policies[&policy]
    }
}

impl RegretScore {
    fn of(outcomes: &[&StrategyOutcome]) -> Option<Self> {
        let regrets: Vec<_> = outcomes.iter().map(|outcome| outcome.regret_pct).collect();
        Some(Self {
            mean_regret_pct: mean(&regrets)?,
            worst_regret_pct: regrets.into_iter().fold(0.0, f64::max),
            broken_bounds: outcomes.iter().filter(|outcome| outcome.breaks_bound).count(),
            against_top: Mean::of(outcomes.iter().map(|outcome| outcome.against_top))?,
            against_stock: Mean::of(outcomes.iter().filter_map(|outcome| outcome.against_stock)),
        })
    }
}

impl Mean {
    pub(super) fn of(gains: impl Iterator<Item = Gain>) -> Option<Self> {
        let (savings, slowdowns): (Vec<_>, Vec<_>) =
            gains.map(|gain| (gain.saving_pct, gain.slowdown_pct)).unzip();
        let slowdowns: Vec<_> = slowdowns.into_iter().flatten().collect();
        let gain = Gain { saving_pct: mean(&savings)?, slowdown_pct: mean(&slowdowns) };
        Some(Self { curves: savings.len(), timed_curves: slowdowns.len(), gain })
    }
}

fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}
