//! A live comparison, for the terminal and as a page.

use jetgov_core::measure::Estimate;
use jetgov_core::types::{Joules, Setting};
use jetgov_daemon::text::{counted, seconds};
use jetgov_daemon::words::Describe;
use maud::html;

use super::html::page::{self, Bar};
use super::html::tree;
use super::recommendation::Recommendation;
use super::table::{Titled, percent, wrapped};
use crate::compare::live::{Contender, Difference, LiveComparison};
use crate::dataset::WorkUnit;
use crate::experiment::trials::PlannedTrial;

const UNCOUNTED: &str = "reported no steps or frames, so its runs are taken to do the same work. \
    If it runs for a set time, count its work with --progress.";

pub fn text(trial: &LiveComparison) -> String {
    let notes = own_notes(trial).join(" ");
    [
        wrapped(&introduction(trial)),
        policies(trial).text(),
        differences(trial).text(),
        wrapped(&notes),
    ]
    .join("\n\n")
}

pub fn page(trial: &LiveComparison, recommendation: &Recommendation) -> String {
    let most = trial.policies.iter().map(|entry| entry.energy_j.mean).fold(0.0, f64::max);
    let bars = trial.policies.iter().map(|entry| Bar {
        name: entry.policy.name(&trial.platform).to_owned(),
        class: match entry.policy {
            Contender::Tree | Contender::Refined => "tree",
            Contender::Fixed => "fixed",
            Contender::Top | Contender::Stock => "stock",
        },
        share: entry.energy_j.mean / most,
        label: Joules(entry.energy_j.mean).to_string(),
    });
    let body = html! {
        (page::recommendation(recommendation))
        div.figures { @for difference in trial.differences.iter().rev() {
            @let baseline = format!("jetgov against: {}", difference.against.name(&trial.platform));
            (page::gain(&baseline, difference.gain(), verdict(difference)))
        } }
        h2 { "Savings" }
        div.pair {
            (page::table(&policies(trial), page::bars(bars)))
            (page::table(&differences(trial), html! {}))
        }
        @if let Some(model) = &trial.model {
            h2 { "The tree" }
            div.card { (tree::draw(model)) }
        }
    };
    page::page("One job under each policy", &introduction(trial), body, &own_notes(trial))
}

pub(super) fn introduction(trial: &LiveComparison) -> String {
    let runs = counted(trial.policies[0].runs.len(), "run");
    let base = trial.policies[0].runs.first().and_then(|run| run.base_power_w);
    let base = base.map(|power| format!(", and a base power of {power}")).unwrap_or_default();
    format!("{runs} of each policy, in alternating order ({}{base}).", trial.platform.describe())
}

/// One table of a whole list of workloads, and what went wrong.
pub fn list_text(trials: &[PlannedTrial]) -> String {
    let (introduction, notes) = list_words(trials);
    let notes = Vec::from_iter(notes.iter().map(|note| wrapped(note))).join("\n");
    format!("{}\n\n{}\n\n{notes}", wrapped(&introduction), list_table(trials).text())
}

pub fn list_page(trials: &[PlannedTrial]) -> String {
    let (introduction, notes) = list_words(trials);
    let body = page::table(&list_table(trials), html! {});
    page::page("Each workload under each policy", &introduction, body, &notes)
}

fn list_table(trials: &[PlannedTrial]) -> Titled {
    let rows = |one: &PlannedTrial| {
        let Some(trial) = &one.comparison else {
            let outcome = if one.error.is_some() { "not finished" } else { "not started" };
            return vec![vec![one.workload.clone(), outcome.to_owned()]];
        };
        let first =
            [named(&one.workload, trial), Setting::gpu(trial.policies[0].gpu_hz).to_string()];
        let starts = [first].into_iter().chain(std::iter::repeat_with(Default::default));
        let cells = differences(trial).rows.into_iter().rev();
        starts.zip(cells).map(|(start, cells)| [start.into(), cells].concat()).collect()
    };
    Titled {
        headings: ["workload", "its clock", "baseline", "saving", "slowdown", "verdict"]
            .map(String::from)
            .into(),
        rows: trials.iter().flat_map(rows).collect(),
        ..Titled::new("jetgov against each baseline")
    }
}

fn list_words(trials: &[PlannedTrial]) -> (String, Vec<String>) {
    let compared = trials.iter().filter_map(|one| one.comparison.as_ref());
    let first = compared.clone().find(|trial| trial.marks.is_empty());
    let mut all = first.map(notes).unwrap_or_default();
    for PlannedTrial { workload, comparison, error } in trials {
        let marks = comparison.as_ref().map(|trial| &trial.marks).filter(|marks| !marks.is_empty());
        let doubt =
            marks.map(|marks| format!("do not rely on it, as in some runs {}", marks.describe()));
        all.extend(error.clone().or(doubt).map(|why| format!("{workload}: {why}")));
        let uncounted = comparison.as_ref().filter(|trial| is_uncounted(trial));
        all.extend(uncounted.map(|_| format!("{workload} {UNCOUNTED}")));
    }
    let complete = trials.iter().filter(|one| one.is_complete()).count();
    let rest = if complete < trials.len() { " The same command tries the rest." } else { "" };
    all.push(format!("{complete} of {} complete.{rest}", counted(trials.len(), "workload")));
    let none = "No workload was compared.".to_owned();
    (compared.clone().next().map_or(none, introduction), all)
}

fn with_margin(estimate: Estimate, show: impl Fn(f64) -> String) -> String {
    let margin = estimate.margin.map(|margin| format!(" ± {}", show(margin)));
    show(estimate.mean) + &margin.unwrap_or_default()
}

/// The margin is a share, since it would often have another unit than the energy.
fn energy_with_margin(Estimate { mean, margin }: Estimate) -> String {
    let margin = margin.map(|margin| format!(" ± {}", percent(100.0 * margin / mean)));
    Joules(mean).to_string() + &margin.unwrap_or_default()
}

fn policies(trial: &LiveComparison) -> Titled {
    let rows = trial.policies.iter().map(|entry| {
        let mut row = vec![
            entry.policy.name(&trial.platform).to_owned(),
            Setting::gpu(entry.gpu_hz).to_string(),
            energy_with_margin(entry.energy_j),
            with_margin(entry.time_s, seconds),
        ];
        if trial.per != WorkUnit::Run {
            let work = Estimate::of(entry.runs.iter().map(|run| run.steps as f64)).mean;
            row.extend([format!("{work:.0}"), Joules(entry.energy_j.mean / work).to_string()]);
        }
        row
    });
    let mut headings = Vec::from(["policy", "GPU clock", "energy", "time"].map(String::from));
    if trial.per != WorkUnit::Run {
        headings.extend([format!("{}s", trial.per.name()), format!("a {}", trial.per.name())]);
    }
    Titled { headings, rows: rows.collect(), ..Titled::new("The mean of a run") }
}

pub fn differences(trial: &LiveComparison) -> Titled {
    let rows = trial.differences.iter().map(|difference| {
        vec![
            difference.against.name(&trial.platform).to_owned(),
            with_margin(difference.saving_pct, percent),
            with_margin(difference.slowdown_pct, percent),
            verdict(difference).to_owned(),
        ]
    });
    let headings = ["baseline", "saving", "slowdown", "verdict"].map(String::from).into();
    let title = named("jetgov against each baseline", trial);
    Titled { headings, rows: rows.collect(), ..Titled::new(title) }
}

/// Adds to `name` what its figures are for, unless that is a whole run.
pub(super) fn named(name: &str, trial: &LiveComparison) -> String {
    match trial.per {
        WorkUnit::Run => name.to_owned(),
        per => format!("{name}, per {}", per.name()),
    }
}

fn verdict(difference: &Difference) -> &'static str {
    match difference.saving_pct {
        Estimate { margin: None, .. } => "may be noise",
        _ if difference.is_noise => "noise",
        Estimate { mean, .. } if mean > 0.0 => "jetgov saves",
        _ => "jetgov loses",
    }
}

fn is_uncounted(trial: &LiveComparison) -> bool {
    trial.policies[0].runs.iter().all(|run| run.steps == 0)
}

fn own_notes(trial: &LiveComparison) -> Vec<String> {
    let uncounted = is_uncounted(trial).then(|| format!("The job {UNCOUNTED}"));
    uncounted.into_iter().chain(notes(trial)).collect()
}

/// The notes that hold for all workloads of a list too.
fn notes(trial: &LiveComparison) -> Vec<String> {
    let mut notes = vec![match trial.policies[0].runs.len() {
        1 => "One run gives no confidence interval; raise --repeats.".to_owned(),
        _ => "± is the 95% confidence interval; more --repeats narrow it.".to_owned(),
    }];
    notes
        .push("Only a whole curve shows the best possible clock: see `jetgov collect`.".to_owned());
    if trial.policies[0].policy == Contender::Refined {
        notes.push(
            "A first run that searched for the clock and settled is not counted. jetgov's clock is \
             the best that its last run had found; its figures include the others that it tried."
                .to_owned(),
        );
    }
    if !trial.marks.is_empty() {
        notes.push(format!(
            "Do not rely on these figures: in some runs {}.",
            trial.marks.describe()
        ));
    }
    notes
}
