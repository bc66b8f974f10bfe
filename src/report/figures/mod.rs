//! The files of `compare --figures`: plots as SVG, and the tables behind them as CSV.

mod tables;

use std::collections::BTreeSet;

use anyhow::Result;
use jetgov_core::measure::Estimate;
use jetgov_core::model::Model;
use jetgov_core::types::{Gain, Goal, Hertz};
use jetgov_daemon::words::{Describe, stock_phrase};

use self::tables::{modes_table, points_table, policies_table, savings_table};
use super::plot::savings::{self, Saving};
use super::plot::{Look, curves, pareto, tree};
use super::rules::origin_words;
use super::{comparison as words, modes as mode_words};
use crate::compare::live::{Contender, Difference, LiveComparison};
use crate::compare::modes::Modes;
use crate::compare::{Comparison, Origin, PickSource, Strategy, Workload};
use crate::dataset::{Curve, Point};

/// A file's name and its text.
pub type File = (String, String);

pub fn of_curves(comparison: &Comparison) -> Result<Vec<File>> {
    let credit = comparison.credit.map(|credit| format!(" {credit}")).unwrap_or_default();
    let base = comparison.goal.base_power_w.map(|power| format!(", and a base power of {power}"));
    let source = format!("Data: {}{}.", comparison.platform.describe(), base.unwrap_or_default());
    let goal = Some(Goal { base_power_w: None, ..comparison.goal }).filter(|it| !it.is_default());
    let goal = goal.map(|goal| format!(" The clocks are chosen for {}.", goal.describe()));
    let source = source + &goal.unwrap_or_default();
    let bars = margins(comparison.workloads.iter().map(|one| one.curve));
    let caption = format!("{source}{bars}{credit}");
    let shown = words::shown(comparison);
    let mut files = Vec::new();
    for (index, (name, one)) in shown.iter().enumerate() {
        files.push((
            numbered("u-curve", index, name),
            curves::with_picks(one, comparison.goal).figure(name, &caption)?,
        ));
        if let Some(plot) = pareto::plot(one, comparison.goal) {
            let caption = format!("{source}{credit}");
            files.push((numbered("energy-time", index, name), plot.figure(name, &caption)?));
        }
    }
    for (index, some) in shown.chunks(Look::DISTINCT).enumerate() {
        let name = if index == 0 { String::new() } else { format!("-{}", index + 1) };
        let svg = curves::overlaid(some).figure("Energy against GPU clock", &caption)?;
        files.push((format!("u-curves{name}.svg"), svg));
    }

    let of_shown = Vec::from_iter(shown.iter().map(|(name, one)| {
        let mark = if one.under(Strategy::Tree).breaks_bound { " (too slow)" } else { "" };
        (format!("{name}{mark}"), tree_savings(one))
    }));
    let is_timed = comparison.workloads.iter().any(|one| one.curve.is_timed());
    let times = if is_timed { "" } else { " The data has no times, so the slowdown is unknown." };
    let selection = words::selection_note(comparison).map(|note| format!(" {note}"));
    let caption = format!(
        "{source} {}{bars}{times}{}{credit}",
        scoring(comparison),
        selection.unwrap_or_default()
    );
    let title = "What the tree's clock saves";
    files.push(("savings.svg".into(), savings::figure(&of_shown, title, &caption)?));
    let of_all = words::named(comparison).into_iter().map(|(name, one)| (name, tree_savings(one)));
    files.push(savings_table(&Vec::from_iter(of_all), &comparison.platform)?);
    files.push(policies_table(comparison)?);
    files.push(points_table(
        words::named(comparison).into_iter().map(|(name, one)| (name, one.curve)),
    )?);
    files.push(tree_figure(&comparison.model()?, &credit)?);
    Ok(files)
}

pub fn of_modes(modes: &Modes) -> Result<Vec<File>> {
    let credit = modes.credit.map(|credit| format!(" {credit}")).unwrap_or_default();
    let all = || modes.modes.iter().flat_map(|mode| &mode.workloads);
    let bars = margins(all().map(|one| one.curve));
    let caption = format!("{}{bars}{credit}", mode_words::introduction(modes));
    let mut files = Vec::new();
    for index in 0..mode_words::count(modes).min(words::MAX_SHOWN) {
        let name = mode_words::name(modes, index);
        let svg = curves::by_mode(modes, index).figure(&name, &caption)?;
        files.push((numbered("u-curve", index, &name), svg));
    }
    files.push(modes_table(modes)?);
    files.push(points_table(all().map(|one| (one.workload.to_owned(), one.curve)))?);
    Ok(files)
}

/// `trials` has at least one live comparison, each with its workload's name.
pub fn of_trials(trials: &[(&str, &LiveComparison)]) -> Result<Vec<File>> {
    let first = trials[0].1;
    let savings = |trial: &LiveComparison| {
        let saving = |it: &Difference| Saving {
            against: it.against,
            baseline: match it.against {
                Contender::Stock => stock_phrase(&trial.platform).to_owned(),
                other => format!("the {}", other.name(&trial.platform)),
            },
            saving_pct: it.saving_pct,
            slowdown_pct: Some(it.slowdown_pct),
        };
        Vec::from_iter(trial.differences.iter().rev().map(saving))
    };
    let all = Vec::from_iter(
        trials.iter().map(|(name, trial)| (super::trial::named(name, trial), savings(trial))),
    );
    let is_disturbed = trials.iter().any(|(_, trial)| !trial.marks.is_empty());
    let doubt = if is_disturbed { " Some runs were disturbed." } else { "" };
    let caption = format!(
        "Measured live: {} Error bars are 95% margins.{doubt}",
        super::trial::introduction(first)
    );
    let mut files = vec![
        ("savings.svg".into(), savings::figure(&all, "What jetgov saves", &caption)?),
        savings_table(&all, &first.platform)?,
    ];
    files.extend(first.model.as_ref().map(|model| tree_figure(model, "")).transpose()?);
    Ok(files)
}

/// Says whether the tree had seen the workloads, and which clock is the fixed one.
fn scoring(comparison: &Comparison) -> String {
    let count = if comparison.tree == PickSource::CrossValidated { 1 } else { usize::MAX };
    let scopes = Vec::from_iter(comparison.summaries.iter().take(count).map(words::scope_title));
    let clocks = comparison.workloads.iter().map(|one| one.under(Strategy::Fixed).gpu_hz);
    let clocks = Vec::from_iter(BTreeSet::from_iter(clocks).iter().map(Hertz::to_string));
    let why = if clocks.len() > 1 { ", whichever is best for the other workloads" } else { "" };
    format!("{}. The fixed clock is {}{why}.", scopes.join(". "), clocks.join(" or "))
}

/// Gives a sentence on the error bars, if `curves` have any.
fn margins<'a>(mut curves: impl Iterator<Item = &'a Curve>) -> &'static str {
    let has_any = curves.any(|curve| curve.points.values().any(|it| it.margin_pct.is_some()));
    if has_any { " Error bars are 95% margins." } else { "" }
}

fn tree_figure(model: &Model, note: &str) -> Result<File> {
    let caption = format!("Fitted to {}.{note}", origin_words(&Origin::of(model)));
    Ok(("tree.svg".into(), tree::figure(&model.tree, "The first GPU clock of a job", &caption)?))
}

fn tree_savings(one: &Workload) -> Vec<Saving> {
    let tree = one.under(Strategy::Tree).point();
    let saving = |(against, baseline, point): (Contender, &str, Point)| {
        let Gain { saving_pct, slowdown_pct } = tree.against(&point);
        // A point does not differ from itself, whatever its own margin.
        let margin = tree.saving_margin_pct(&point).filter(|_| point != tree);
        Saving {
            against,
            baseline: baseline.to_owned(),
            saving_pct: Estimate { mean: saving_pct, margin },
            slowdown_pct: slowdown_pct.map(|mean| Estimate { mean, margin: None }),
        }
    };
    let stock = one.stock.map(|point| (Contender::Stock, stock_phrase(&one.curve.platform), point));
    let clocks = [
        (Contender::Top, "the top clock", one.under(Strategy::Top).point()),
        (Contender::Fixed, "the fixed clock", one.under(Strategy::Fixed).point()),
    ];
    stock.into_iter().chain(clocks).map(saving).collect()
}

/// The number keeps apart two names that differ only in what a file's name can't hold.
fn numbered(kind: &str, index: usize, name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name: String = words.flat_map(|word| ["-", word]).flat_map(str::chars).take(60).collect();
    format!("{kind}-{:02}{}.svg", index + 1, name.to_ascii_lowercase())
}
