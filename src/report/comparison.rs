//! A comparison on recorded curves as words and tables, for the terminal and for the page.

use std::collections::BTreeMap;

use jetgov_core::types::{Feature, Gain};
use jetgov_daemon::text::{counted, printable};
use jetgov_daemon::words::{Describe, stock_name, stock_phrase};

use super::rules::{PART_OF_MODULE, origin_words};
use super::table::{Titled, percent, time_change, wrapped};
use crate::compare::{
    Comparison, Mean, PickSource, Scope, Strategy, StrategyOutcome, StrategySummary, Workload,
};

/// More than a person reads. The means are always over all.
pub(super) const MAX_SHOWN: usize = 60;
const PICKERS: [Strategy; 3] = [Strategy::Tree, Strategy::Fixed, Strategy::Best];

pub fn text(comparison: &Comparison) -> String {
    let mut parts = vec![wrapped(&introduction(comparison))];
    parts.extend(workload_tables(comparison).iter().map(Titled::text));
    parts.push(wrapped(regret(comparison)));
    parts.extend(comparison.summaries.iter().map(|one| summary_table(comparison, one).text()));
    parts.extend(comparison.replayed.as_ref().map(|one| super::adaptive::summary(one).text()));
    parts.push(notes(comparison).iter().map(|note| wrapped(note)).collect::<Vec<_>>().join("\n"));
    parts.join("\n\n")
}

pub(super) fn introduction(comparison: &Comparison) -> String {
    let curves = counted(comparison.workloads.len(), "recorded curve");
    let tree = match comparison.tree {
        PickSource::CrossValidated => {
            "Each workload is scored by a tree that was fitted without it."
        }
        PickSource::Given => "The tree is the given model.",
        PickSource::Shipped => {
            "One workload cannot be cross-validated, so the tree is the shipped one."
        }
    };
    let goal = Some(comparison.goal).filter(|goal| !goal.is_default());
    let goal = goal.map(|goal| format!(" The goal is {}.", goal.describe())).unwrap_or_default();
    let origin = comparison.tree_measured_on.as_ref().filter(|_| !comparison.is_trees_own_data());
    let origin = origin.map(|origin| {
        format!(
            " It was fitted to other data ({}), and gives only its clocks here: every saving below \
             is this data's.",
            origin_words(origin)
        )
    });
    let platform = comparison.platform.describe();
    format!("Replayed from {curves} ({platform}). {tree}{}{goal}", origin.unwrap_or_default())
}

/// It stands before the first table that has the word.
pub fn regret(comparison: &Comparison) -> &'static str {
    if comparison.goal.is_default() {
        "Regret is the energy that a policy's clock takes above the curve's best clock: at 0% no \
         clock is better."
    } else {
        "Regret is how far a policy's clock lies above the curve's best clock for the goal: at 0% \
         no clock is better."
    }
}

/// The rails that every saving counts: "on A+B".
pub(super) fn on_rails(comparison: &Comparison) -> String {
    let base = comparison.goal.base_power_w.map(|power| format!(" and a base power of {power}"));
    let rails = match comparison.platform.rails.as_slice() {
        [] => "rails that the data does not name".to_owned(),
        rails => printable(&rails.join("+")),
    };
    format!("on {rails}{}", base.unwrap_or_default())
}

/// What any figure of the comparison must be read with.
pub fn caveats(comparison: &Comparison) -> Vec<String> {
    let is_part = comparison.whole_module == Some(false) && comparison.goal.base_power_w.is_none();
    let part = is_part.then(|| format!(" {PART_OF_MODULE}"));
    let rails = format!("Every saving is {}.{}", on_rails(comparison), part.unwrap_or_default());
    let times = match is_timed(comparison) {
        true => "In brackets: the change in time against the same baseline.",
        false => {
            "The data has no times, so the slowdown is unknown; a low clock can double a job's time."
        }
    };
    let credit = comparison.credit.map(|credit| format!("Shipped curves: {credit}"));
    [rails, times.to_owned()].into_iter().chain(credit).collect()
}

pub(super) fn notes(comparison: &Comparison) -> Vec<String> {
    let outcomes = || comparison.workloads.iter().flat_map(|one| one.policies.values());
    let stock = comparison.workloads.iter().any(|one| one.stock.is_some());
    let notes = [
        (
            !stock,
            "The stock governor was not measured, and may use less energy than the top clock.",
        ),
        (
            comparison.fixed_hz.is_none(),
            "The fixed clock is the best single clock of the curves that the tree was fitted to.",
        ),
        (
            outcomes().any(|outcome| outcome.is_stock),
            "The best possible is the stock governor wherever that beats every clock.",
        ),
        (outcomes().any(|outcome| outcome.breaks_bound), "! marks a clock that breaks the bound."),
        (
            outcomes_differ_in_top(comparison),
            "Each curve's baseline is the highest clock that it measured, and those differ.",
        ),
        (
            outcomes().any(|outcome| !outcome.measured),
            "~ marks a clock that the curve did not measure; its figures are estimates.",
        ),
    ];
    let notes = notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned());
    notes.chain(caveats(comparison)).collect()
}

fn outcomes_differ_in_top(comparison: &Comparison) -> bool {
    let mut tops = comparison.workloads.iter().map(|one| one.curve.top().0);
    tops.next().is_some_and(|first| tops.any(|top| top != first))
}

fn is_timed(comparison: &Comparison) -> bool {
    comparison.workloads.iter().any(|one| one.under(Strategy::Top).time_s.is_some())
}

/// The heading over what [`gain`] writes.
fn saving(comparison: &Comparison) -> &'static str {
    if is_timed(comparison) { "saving (time)" } else { "saving" }
}

/// The workloads to show: all of them, or those where the tree does worst.
pub(super) fn shown<'a>(comparison: &'a Comparison) -> Vec<(String, &'a Workload<'a>)> {
    let mut shown = named(comparison);
    if shown.len() > MAX_SHOWN {
        let regret = |one: &Workload| one.under(Strategy::Tree).regret_pct;
        shown.sort_by(|a, b| regret(b.1).total_cmp(&regret(a.1)));
        shown.truncate(MAX_SHOWN);
    }
    shown
}

/// Each workload, under a name that tells it from its namesakes.
pub(super) fn named<'a>(comparison: &'a Comparison) -> Vec<(String, &'a Workload<'a>)> {
    let mut namesakes: BTreeMap<&str, Vec<&Workload>> = BTreeMap::new();
    for one in &comparison.workloads {
        namesakes.entry(one.workload).or_default().push(one);
    }
    let name = |one: &Workload| {
        let distinction = |&feature: &Feature| {
            let value = one.features.get(feature)?;
            let mut others =
                namesakes[one.workload].iter().map(|other| other.features.get(feature));
            others.any(|other| other != Some(value)).then(|| format!(", {feature} {value}"))
        };
        one.workload.to_owned() + &String::from_iter(Feature::ALL.iter().filter_map(distinction))
    };
    comparison.workloads.iter().map(|one| (name(one), one)).collect()
}

/// Says so where [`shown`] leaves workloads out.
pub(super) fn selection_note(comparison: &Comparison) -> Option<String> {
    let all = comparison.workloads.len();
    (all > MAX_SHOWN).then(|| {
        format!("Of the {MAX_SHOWN} curves where the tree does worst; --json has all {all}.")
    })
}

/// Makes one table against the top clock, and another against the stock governor.
pub(super) fn workload_tables(comparison: &Comparison) -> Vec<Titled> {
    let shown = shown(comparison);
    let mut top = Titled::new("Energy saved against the top clock");
    top.headings.push("workload".into());
    for name in ["tree", "fixed", "best"] {
        top.headings.extend([format!("{name}\nMHz"), saving(comparison).into()]);
    }
    let mut stock =
        Titled::new(format!("Energy saved against {}", stock_phrase(&comparison.platform)));
    stock.headings.push("workload".into());
    stock.headings.extend(Strategy::ALL.map(|policy| policy_name(comparison, policy)));

    for (name, one) in &shown {
        let pick = |outcome: &StrategyOutcome| [clock(outcome), gain(outcome.against_top)];
        let mut row = vec![name.clone()];
        row.extend(PICKERS.iter().flat_map(|&policy| pick(one.under(policy))));
        if comparison.tree != PickSource::CrossValidated {
            row.push(trained_on(one.scope).into());
        }
        top.rows.push(row);
        let gains: Option<Vec<_>> =
            one.policies.values().map(|o| o.against_stock.map(gain)).collect();
        stock.rows.extend(gains.map(|gains| [vec![name.clone()], gains].concat()));
    }
    if comparison.tree != PickSource::CrossValidated {
        top.headings.push("trained\non it".into());
    }
    let tables = [top, stock].into_iter().filter(|table| !table.rows.is_empty());
    tables.map(|table| Titled { note: selection_note(comparison), ..table }).collect()
}

pub fn summary_table(comparison: &Comparison, summary: &StrategySummary) -> Titled {
    let mut table = Titled::new(scope_title(summary));
    let tree = summary.under(Strategy::Tree);
    let stock = stock_name(&comparison.platform);
    let against = |baseline: &str| format!("{} against\n{baseline}", saving(comparison));
    table.headings = vec!["policy".into(), against("the top clock")];
    table.headings.extend(tree.against_stock.map(|_| against(stock)));
    table.headings.extend(["mean\nregret", "worst\nregret"].map(String::from));
    let is_bounded = comparison.goal.max_slowdown.is_some();
    table.headings.extend(is_bounded.then(|| "bounds\nbroken".into()));
    for (&policy, score) in &summary.policies {
        let mut row = vec![policy_name(comparison, policy), gain(score.against_top.gain)];
        row.extend(score.against_stock.map(|mean| gain(mean.gain)));
        row.extend([score.mean_regret_pct, score.worst_regret_pct].map(percent));
        row.extend(is_bounded.then(|| score.broken_bounds.to_string()));
        table.rows.push(row);
    }

    let mut notes = Vec::from_iter(caveat(summary.scope).map(String::from));
    if let Some(all) =
        comparison.all_clocks.filter(|_| summary.scope == comparison.summaries[0].scope)
    {
        notes.push(format!(
            "With the CPU's and the memory's clocks too, the best possible is {} against the top clock.",
            gain(all.gain)
        ));
    }
    if let Some(Mean { curves, .. }) =
        tree.against_stock.filter(|mean| mean.curves < summary.curves)
    {
        let stock = stock_phrase(&comparison.platform);
        let curves = counted(curves, "curve");
        notes.push(format!(
            "The means against {stock} are over only the {curves} that measured it."
        ));
    }
    let partly_timed = |mean: &Mean| (1..mean.curves).contains(&mean.timed_curves);
    let mut means = summary.policies.values().flat_map(|s| [Some(s.against_top), s.against_stock]);
    if means.any(|mean| mean.as_ref().is_some_and(partly_timed)) {
        notes.push(
            "The mean times are over only the curves that measured a time at that clock.".into(),
        );
    }
    table.note = (!notes.is_empty()).then(|| notes.join(" "));
    table
}

pub(super) fn scope_title(summary: &StrategySummary) -> String {
    let curves = counted(summary.curves, "curve");
    let left_out = |group: &str| match summary.groups.zip(summary.folds) {
        Some((groups, folds)) if folds < groups => {
            format!("{folds}-fold cross-validation by {group}, {curves}")
        }
        _ => format!("Leave-one-{group}-out, {curves}"),
    };
    match summary.scope {
        Scope::WorkloadLeftOut => left_out("workload"),
        Scope::ModelLeftOut => left_out("model"),
        Scope::Unseen => format!("Held out: {curves} that the tree was not trained on"),
        Scope::PerhapsTrainedOn => format!("Not known to be held out: {curves}"),
        Scope::TrainedOn => format!("Not held out: {curves} that the tree was trained on"),
    }
}

fn caveat(scope: Scope) -> Option<&'static str> {
    match scope {
        Scope::WorkloadLeftOut | Scope::Unseen => None,
        Scope::ModelLeftOut => Some("This is the figure for a model that the tree has never seen."),
        Scope::PerhapsTrainedOn => Some(
            "These may have been in the tree's training data, which would flatter it: nothing in \
             the model file rules that out.",
        ),
        Scope::TrainedOn => Some(
            "These were in the tree's training data, so the figures flatter it and say nothing of \
             new work.",
        ),
    }
}

fn trained_on(scope: Scope) -> &'static str {
    match scope {
        Scope::TrainedOn => "yes",
        Scope::PerhapsTrainedOn => "perhaps",
        Scope::WorkloadLeftOut | Scope::ModelLeftOut | Scope::Unseen => "no",
    }
}

pub(super) fn policy_name(comparison: &Comparison, policy: Strategy) -> String {
    match (policy, comparison.fixed_hz) {
        (Strategy::Tree, _) => "tree".into(),
        (Strategy::Fixed, Some(clock)) => format!("fixed {clock}"),
        (Strategy::Fixed, None) => "fixed clock".into(),
        (Strategy::Best, _) => "best possible".into(),
        (Strategy::Top, _) => "top clock".into(),
    }
}

pub(super) fn clock(outcome: &StrategyOutcome) -> String {
    if outcome.is_stock {
        return "stock".to_owned();
    }
    let marks = [(outcome.breaks_bound, '!'), (!outcome.measured, '~')];
    let marks = marks.into_iter().filter_map(|(applies, mark)| applies.then_some(mark));
    String::from_iter(marks) + &outcome.gpu_hz.mhz().to_string()
}

/// "23.1%", or with the change in time "23.1% (+41%)".
pub(super) fn gain(gain: Gain) -> String {
    let time = gain.slowdown_pct.map(|pct| format!(" ({})", time_change(pct)));
    percent(gain.saving_pct) + &time.unwrap_or_default()
}
