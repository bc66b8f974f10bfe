//! Whether a new tree would start jobs better than they start now, judged on jobs that neither saw.

use std::collections::BTreeMap;

use jetgov_core::governor::Options;
use jetgov_core::measure::Estimate;
use jetgov_core::model::Model;
use jetgov_core::types::{Goal, Hertz};
use serde::Serialize;

use super::{HeldOut, Judge, was_trained_on};
use crate::dataset::Curve;

/// A difference of fewer percentage points of regret is not worth a change of the config.
const LEAST_DIFFERENCE_PCT: f64 = 0.2;

/// What gives a job its first clock today.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Incumbent {
    ConfiguredTree,
    FixedClock,
    BuiltInTree,
    /// The built-in tree is of another board or power mode.
    StockGovernor,
    /// The top clock stands in for the stock governor, in data that lacks it.
    TopClock,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TreeOutcome {
    Better,
    /// The data's best single clock is better than what is in use, and the tree's rules only spoil it.
    OneClock,
    Worse,
    /// The difference may be chance, or is too small to matter.
    Undecided,
    /// None can be held out.
    OneWorkload,
    /// The tree in use was trained on all of them.
    NoNewWorkload,
    /// A tree that was given to `compare` may have been trained on all of them.
    NotHeldOut,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct TreeVerdict {
    pub outcome: TreeOutcome,
    pub in_use: Incumbent,
    #[serde(flatten)]
    pub margin: Option<Margin>,
}

/// Each workload counts once, however many curves it has.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Margin {
    pub workloads: usize,
    pub regret_pct: f64,
    pub in_use_regret_pct: f64,
    /// The 95% margin of their difference, in which a broken bound outweighs any regret.
    pub margin_pct: Option<f64>,
    pub broken_bounds: usize,
    pub in_use_broken_bounds: usize,
    /// How far the new picks are ahead, with broken bounds weighed as in that margin.
    #[serde(skip)]
    lead_pct: f64,
}

/// This is the one judgement of a tree, which `train` and `compare` both lead with. `held_out` has the
/// picks for `curves`, by the grouping that says most of new work. `config` has the board's defaults.
pub fn verdict(
    curves: &[Curve],
    held_out: Option<&HeldOut>,
    goal: Goal,
    config: &Options,
) -> TreeVerdict {
    let rival = Rival::in_use(curves, config);
    let Some(HeldOut { tree, fixed, .. }) = held_out else {
        return TreeVerdict { outcome: TreeOutcome::OneWorkload, in_use: rival.kind, margin: None };
    };
    let (of_tree, of_clock) = (rival.judge(curves, tree, goal), rival.judge(curves, fixed, goal));
    let lead_pct = |verdict: TreeVerdict| verdict.margin.map(|margin| margin.lead_pct);
    let (verdict, picks) = match of_clock.outcome {
        TreeOutcome::Better if lead_pct(of_clock) > lead_pct(of_tree) => {
            (TreeVerdict { outcome: TreeOutcome::OneClock, ..of_clock }, fixed)
        }
        _ => (of_tree, tree),
    };
    // Beating a bad tree is no reason to use one that takes more than the stock governor.
    let of_stock = Rival { kind: Incumbent::StockGovernor, model: None }.judge(curves, picks, goal);
    let is_won = matches!(verdict.outcome, TreeOutcome::Better | TreeOutcome::OneClock);
    let takes_more = of_stock.margin.is_some_and(|it| it.regret_pct > it.in_use_regret_pct);
    // The stock governor keeps no bound, so it is a fair rival only without one.
    if is_won && takes_more && goal.max_slowdown.is_none() { of_stock } else { verdict }
}

/// What a clock costs on one curve, as [`Judge`] has it.
struct Score {
    regret: f64,
    loss: f64,
}

impl Score {
    fn breaks_bound(&self) -> bool {
        self.loss != self.regret
    }
}

struct Rival {
    kind: Incumbent,
    /// The stock governor has none.
    model: Option<Model>,
}

impl Rival {
    fn in_use(curves: &[Curve], config: &Options) -> Self {
        let shipped = Model::shipped();
        let is_foreign = !shipped.was_measured_on(&curves[0].platform);
        let (kind, model) = match (&config.model, config.fixed_hz) {
            (Some(model), _) => (Incumbent::ConfiguredTree, Some(Model::clone(model))),
            (None, Some(clock)) => (Incumbent::FixedClock, Some(Model::constant(clock))),
            (None, None) if is_foreign && curves.iter().any(|curve| curve.stock.is_some()) => {
                (Incumbent::StockGovernor, None)
            }
            (None, None) if is_foreign && curves[0].platform.board.is_some() => {
                (Incumbent::TopClock, Some(Model::constant(top_hz(curves))))
            }
            (None, None) => (Incumbent::BuiltInTree, Some(shipped)),
        };
        Self { kind, model }
    }

    fn judge(&self, curves: &[Curve], picks: &[Hertz], goal: Goal) -> TreeVerdict {
        let (in_use, model) = (self.kind, &self.model);
        let seen = match model {
            Some(model) if matches!(in_use, Incumbent::ConfiguredTree | Incumbent::BuiltInTree) => {
                was_trained_on(model, curves)
            }
            _ => vec![Some(false); curves.len()],
        };

        let top_hz = top_hz(curves);
        let mut scores = BTreeMap::<_, Vec<(Score, Score)>>::new();
        for ((curve, &pick), seen) in curves.iter().zip(picks).zip(seen) {
            let judge = Judge::new(curve, goal);
            let score = |clock| Score { regret: judge.regret(clock), loss: judge.loss(clock) };
            let old = match model {
                Some(model) => Some(score(model.predict(&curve.features).gpu_hz.min(top_hz))),
                None => judge.stock_regret().map(|regret| Score { regret, loss: regret }),
            };
            if let Some(old) = old.filter(|_| seen == Some(false)) {
                scores.entry(&curve.workload).or_default().push((score(pick), old));
            }
        }
        if scores.is_empty() {
            return TreeVerdict { outcome: TreeOutcome::NoNewWorkload, in_use, margin: None };
        }
        let mean_pct = |of: fn(&(Score, Score)) -> f64| {
            let mean = |pairs: &Vec<_>| pairs.iter().map(of).sum::<f64>() / pairs.len() as f64;
            Estimate::of(scores.values().map(|pairs| 100.0 * mean(pairs)))
        };
        let count = |is_so: fn(&(Score, Score)) -> bool| {
            scores.values().filter(|pairs| pairs.iter().any(is_so)).count()
        };
        let lead = mean_pct(|(new, old)| old.loss - new.loss);
        let outcome = match lead.mean {
            mean if lead.may_be_zero() || mean.abs() < LEAST_DIFFERENCE_PCT => {
                TreeOutcome::Undecided
            }
            mean if mean > 0.0 => TreeOutcome::Better,
            _ => TreeOutcome::Worse,
        };
        let margin = Margin {
            workloads: scores.len(),
            regret_pct: mean_pct(|(new, _)| new.regret).mean,
            in_use_regret_pct: mean_pct(|(_, old)| old.regret).mean,
            margin_pct: lead.margin,
            broken_bounds: count(|(new, _)| new.breaks_bound()),
            in_use_broken_bounds: count(|(_, old)| old.breaks_bound()),
            lead_pct: lead.mean,
        };
        TreeVerdict { outcome, in_use, margin: Some(margin) }
    }
}

/// A clock above this becomes it, as it would on the board.
fn top_hz(curves: &[Curve]) -> Hertz {
    curves.iter().map(|curve| curve.top().0).max().unwrap_or(*Hertz::PLAUSIBLE.end())
}
