//! What `train` and `compare` lead with: whether to use a new tree, and what it lacks.

use std::path::Path;

use jetgov_core::model::Model;
use jetgov_core::types::{Goal, Objective};
use jetgov_daemon::text::{counted, listed};
use jetgov_daemon::words::{Describe, phrase};

use super::table::{percent, wrapped};
use crate::learn::{Incumbent, LeafCause, LoneLeaf, Margin, TreeOutcome, TreeVerdict};

/// With so many curves on each side, a rule still stands when one is left out.
const CURVES_A_SIDE: usize = 3;

pub fn text(verdict: &TreeVerdict, goal: Goal) -> String {
    let in_use = match verdict.in_use {
        Incumbent::ConfiguredTree => "the config's tree",
        Incumbent::FixedClock => "the config's fixed clock",
        Incumbent::BuiltInTree => "the built-in tree",
        Incumbent::StockGovernor => "the stock governor",
        Incumbent::TopClock => "the top clock",
    };
    let Some(figures) = verdict.margin else {
        return wrapped(&match verdict.outcome {
            TreeOutcome::OneWorkload => format!(
                "Verdict: none yet. One job is too few to test a tree against {in_use}, so collect \
                 more."
            ),
            TreeOutcome::NotHeldOut => {
                "Verdict: none, as no job here is known to be new to this tree.".to_owned()
            }
            _ => format!(
                "Verdict: no new tree is needed for these jobs, as {in_use} was trained on every \
                 one of them."
            ),
        });
    };
    let outcome = match verdict.outcome {
        TreeOutcome::Better => format!("this tree beats {in_use}"),
        TreeOutcome::OneClock => {
            format!("one clock for all these jobs beats {in_use}, and rules add nothing to it yet")
        }
        TreeOutcome::Worse => format!("this tree is worse than {in_use}, so don't use it"),
        _ => format!("this tree does not clearly beat {in_use}, so change nothing yet"),
    };
    let stand_in = match verdict.in_use {
        Incumbent::TopClock => {
            " The top clock stands in for the stock governor, which the data lacks."
        }
        _ => "",
    };
    let what = match goal.objective {
        Objective::Energy => "energy",
        Objective::Edp => "energy × time",
        Objective::Speed => "time",
    };
    let aim = Some(goal).filter(|goal| !goal.is_default());
    let aim = aim.map(|goal| format!(" The goal is {}.", goal.describe())).unwrap_or_default();
    let within = if goal.max_slowdown.is_some() { " within the bound" } else { "" };
    let more =
        |pct: f64| format!("{} {}", percent(pct.abs()), if pct < -0.05 { "less" } else { "more" });
    let margin = match figures {
        Margin { broken_bounds: 0, in_use_broken_bounds: 0, margin_pct, .. } => match margin_pct {
            Some(margin) => format!("The difference has a 95% margin of ± {margin:.1} points."),
            None => "One job gives no margin.".to_owned(),
        },
        Margin { broken_bounds, in_use_broken_bounds, .. } => {
            let sides = [("this tree", broken_bounds), (in_use, in_use_broken_bounds)];
            let breaks = sides.into_iter().filter(|(_, jobs)| *jobs > 0);
            let breaks = breaks.map(|(who, jobs)| format!("by {who} on {}", counted(jobs, "job")));
            format!(
                "The bound was broken {}, and that weighs more than any saving.",
                Vec::from_iter(breaks).join(" and ")
            )
        }
    };
    wrapped(&format!(
        "Verdict: {outcome}. On {} that it had not seen, it took {} {what} than each job's best \
         clock{within}, and {in_use} took {}. {margin}{aim}{stand_in}",
        counted(figures.workloads, "job"),
        more(figures.regret_pct),
        more(figures.in_use_regret_pct),
    ))
}

/// `out` is where the tree was written.
pub fn next_step(verdict: &TreeVerdict, model: &Model, out: Option<&Path>) -> Option<String> {
    if verdict.outcome == TreeOutcome::OneClock && model.tree.split.is_some() {
        return Some("To keep only that clock, train again with --max-depth 0.".to_owned());
    }
    let Some(out) = out else {
        return Some("Nothing was written; to keep this tree, add --out mine.json.".to_owned());
    };
    let out = super::recommendation::quoted(out);
    matches!(verdict.outcome, TreeOutcome::Better | TreeOutcome::OneClock).then(|| {
        format!("Use it with `jetgov run --model {out}`, or name it as `model` in the config.")
    })
}

pub fn lone_leaf(leaf: &LoneLeaf) -> String {
    let worst = percent(leaf.worst_regret_pct);
    let best = format!("although the curves' best clocks differ ({})", listed(&leaf.best_hz));
    let (why, next) = match &leaf.cause {
        LeafCause::OneWorkload => (
            "because all curves share one workload name, so none can test a rule. On a board, \
             all runs of one model share a name, even with other batch sizes"
                .to_owned(),
            "Run other models, a much smaller and a much larger one first.".to_owned(),
        ),
        LeafCause::OneClockSuitsAll => (
            format!("because it needs none: its clock is within {worst} of every curve's best"),
            "Only jobs unlike these could change that.".to_owned(),
        ),
        LeafCause::NoFeatureTells => (
            format!("{best}, because no feature tells those curves apart"),
            "Give the features that a job does not report as flags, such as --params.".to_owned(),
        ),
        LeafCause::Unconfirmed { condition, sides: [(yes_hz, yes), (no_hz, no)] } => {
            let [is, is_not] = [true, false].map(|holds| phrase(condition, holds));
            let more = |has: usize| CURVES_A_SIDE.saturating_sub(has).max(1);
            (
                format!(
                    "{best}. A rule is kept only if it also helps a job that it was not learnt \
                     from, and none did. One clock costs these curves up to {worst}. The likeliest \
                     rule is {yes_hz} for {is} ({}) and {no_hz} for {is_not} ({})",
                    counted(*yes, "curve"),
                    counted(*no, "curve"),
                ),
                format!(
                    "To test it, collect {} with {is} and {} with {is_not}, each of another model.",
                    counted(more(*yes), "more job"),
                    more(*no)
                ),
            )
        }
    };
    let unvaried = (!leaf.unvaried.is_empty() && leaf.cause != LeafCause::OneWorkload).then(|| {
        format!(
            " No rule can use these features, as no two curves differ in them: {}. Collect jobs in \
             which they are much smaller and much larger.",
            listed(&leaf.unvaried)
        )
    });
    wrapped(&format!("The tree has no rule, {why}. {next}{}", unvaried.unwrap_or_default()))
}
