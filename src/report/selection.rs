//! The table of cross-validated candidates.

use jetgov_core::model::{Score, Scores};
use jetgov_core::types::Goal;
use jetgov_daemon::words::Describe;

use super::table::{percent, table};
use crate::learn::{CandidateTree, TreeMethod};

fn meaning(goal: Goal) -> String {
    match goal.max_slowdown {
        _ if goal.is_default() => "energy above each held-out curve's own minimum".to_owned(),
        None => format!("how far each held-out curve is from its {}", goal.describe()),
        Some(_) => format!(
            "how far each held-out curve is from its\n{}; a broken bound counts as over 100%",
            goal.describe()
        ),
    }
}

/// Each method's regret under each grouping, or why there is none.
pub fn candidates(candidates: &[CandidateTree], goal: Goal) -> String {
    let selected = candidates.iter().find(|it| it.method == TreeMethod::SelectedTree);
    let Some(tree) = selected.map(|candidate| candidate.scores) else {
        return "Not validated: all curves are of one workload, so none can be held out.\n\
                To learn and score rules, collect other workloads, each under its own name.\n"
            .to_owned();
    };

    let mut headings = vec!["\nmethod".to_owned()];
    let mut notes = Vec::new();
    for (group, score) in groupings(tree) {
        headings.extend([format!("new {group}\nmean"), "\nworst".to_owned()]);
        notes.push(format!("New {group}: {}.", folding(group, score)));
    }
    if tree.by_model.is_none() {
        notes.push("A score on new models needs two models in the `model` column.".to_owned());
    }
    notes.push("This tree's settings, unless given, were chosen anew inside each fold.".to_owned());

    let rows = candidates.iter().map(|candidate| {
        let figures = groupings(candidate.scores)
            .flat_map(|(_, score)| [score.mean_regret_pct, score.worst_regret_pct].map(percent));
        std::iter::once(candidate.method.to_string()).chain(figures).collect()
    });
    format!(
        "Cross-validated regret: {}\n\n{}\n\n{}\n",
        meaning(goal),
        table(&Vec::from_iter(headings.iter().map(String::as_str)), rows),
        notes.join("\n")
    )
}

fn groupings(scores: Scores) -> impl Iterator<Item = (&'static str, Score)> {
    let named = [("workload", scores.by_workload), ("model", scores.by_model)];
    named.into_iter().filter_map(|(group, score)| Some((group, score?)))
}

fn folding(group: &str, Score { groups, folds, .. }: Score) -> String {
    if folds == groups {
        format!("leave-one-{group}-out over {groups} {group}s")
    } else {
        format!("{folds} folds of whole {group}s, as {groups} are too many to leave out one by one")
    }
}
