//! A tree as rules that a person reads at a glance.

use jetgov_core::model::{Model, Node, Prediction};
use jetgov_core::types::{Feature, Features};
use jetgov_daemon::text::{counted, printable};
use jetgov_daemon::words::{Describe, phrase};

use super::table::{percent, table, wrapped};
use crate::compare::{Origin, covers_module};

pub(super) const PART_OF_MODULE: &str = "These rails are only a part of the module. The rest draws \
    power for as long as the job runs, so the whole module saves less, or nothing.";

/// A larger tree is shown only down to the level that fits.
const MAX_LINES: usize = 127;

/// Every node with its clock, curves and expected saving.
pub fn tree(model: &Model) -> String {
    let root = &model.tree;
    let levels = (1..=root.depth()).take_while(|&levels| lines(root, levels) <= MAX_LINES).count();
    let mut rows = vec![row("any job".to_owned(), root)];
    branches(root, "", levels, &mut rows);

    let mut text = table(&["rule", "clock", "curves", "saving", "slowdown"], rows);
    text += "\n\n";
    if levels < root.depth() {
        text +=
            &format!("The model file holds {}.\n", counted(root.depth() - levels, "more level"));
    }
    if !model.goal.is_default() {
        text += &format!("The clocks aim for {}.\n", model.goal.describe());
    }
    if root.split.is_some() {
        text += "A job takes the clock of the deepest rule that it is known to meet.\n";
    }
    text + &format!("Saving and slowdown are in-sample means {}.\n", baseline(model))
}

/// The clock for one job, and each answer that led to it.
pub fn path(model: &Model, features: &Features, prediction: &Prediction) -> String {
    let mut text = format!("{}: {}\n", prediction.gpu_hz, prediction.describe());
    for (condition, holds) in &prediction.path {
        let value = features.get(condition.feature).map(|value| value.to_string());
        let feature = condition.feature;
        let answer = if *holds { "yes" } else { "no" };
        text += &format!(
            "  {}? {answer}, {feature} is {}\n",
            condition.describe(),
            value.unwrap_or_default()
        );
    }
    if let Some(feature) = prediction.missing {
        let flag = flag_of(feature);
        text += &format!("  the next rule needs {feature}; give {flag} for a closer answer\n");
    }
    if !model.scores.validated() {
        text += "The model is not validated.\n";
    }
    text
}

/// The flag that states `feature`, such as --batch-size.
pub fn flag_of(feature: Feature) -> String {
    format!("--{}", feature.name().replace('_', "-"))
}

/// What the clock saved on the tree's own curves. That is no figure for a job or a board unlike
/// those, so it is then not given.
pub fn saving(model: &Model, prediction: &Prediction, is_familiar: bool) -> String {
    let origin = Origin::of(model);
    let data = origin_words(&origin);
    let sentences = match prediction.saving_pct {
        None => vec![
            "The saving is unknown: no curve measured both this clock and the top one.".to_owned(),
        ],
        Some(_) if !is_familiar => vec![format!(
            "The saving is unknown: the tree's curves ({data}) do not cover this case. \
             `jetgov compare -- CMD` measures it."
        )],
        Some(saving_pct) => {
            let slowdown = prediction.slowdown_pct.map_or_else(
                || "The slowdown is unknown, as the data has no times.".to_owned(),
                |pct| format!("The slowdown was {}.", percent(pct)),
            );
            let measured = format!(
                "On {} that the tree was fitted to ({data}), this clock saved a mean of {} against the \
                 top clock ({}), not the stock governor. {slowdown}",
                counted(prediction.curves, "curve"),
                percent(saving_pct),
                model.top_hz,
            );
            let work = origin.work.map(|work| {
                format!("That holds for {work} only; for inference the saving is unknown.")
            });
            let rails = (covers_module(&model.rails) == Some(false)).then(|| PART_OF_MODULE.into());
            [Some(measured), work, rails].into_iter().flatten().collect()
        }
    };
    String::from_iter(sentences.iter().map(|sentence| wrapped(sentence) + "\n"))
}

/// "fine-tuning on agx-orin, MAXN, rails A+B".
pub(super) fn origin_words(origin: &Origin) -> String {
    let work = origin.work.map(|work| format!("{work} on ")).unwrap_or_default();
    work + &origin.platform.describe()
}

fn baseline(model: &Model) -> String {
    let rails = match model.rails.as_slice() {
        [] => "rails that the data does not name".to_owned(),
        rails => printable(&rails.join("+")),
    };
    format!("against the top clock ({}),\nnot the stock governor, on {rails}", model.top_hz)
}

fn lines(node: &Node, levels: usize) -> usize {
    let (Some(split), 1..) = (&node.split, levels) else { return 1 };
    1 + lines(&split.yes, levels - 1) + lines(&split.no, levels - 1)
}

fn branches(node: &Node, indent: &str, levels: usize, rows: &mut Vec<Vec<String>>) {
    let (Some(split), 1..) = (&node.split, levels) else { return };
    for (side, holds, fork, below) in
        [(&split.yes, true, "├─", "│ "), (&split.no, false, "└─", "  ")]
    {
        let cut = if levels == 1 && side.split.is_some() { " …" } else { "" };
        rows.push(row(format!("{indent}{fork} {}{cut}", phrase(&split.condition, holds)), side));
        branches(side, &format!("{indent}{below} "), levels - 1, rows);
    }
}

fn row(rule: String, node: &Node) -> Vec<String> {
    let (saving, slowdown) = match node.saving_pct {
        None => ("not measured".to_owned(), String::new()),
        Some(pct) => (percent(pct), node.slowdown_pct.map_or("no times".to_owned(), percent)),
    };
    vec![rule, node.gpu_hz.to_string(), node.curves.to_string(), saving, slowdown]
}
