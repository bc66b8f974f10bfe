//! A tree as rules that a person reads at a glance.

use jetgov_core::model::{Model, Node, Prediction};
use jetgov_core::workload::Features;
use jetgov_daemon::text::{counted, printable};
use jetgov_daemon::words::{Words, phrase};

use super::table::{percent, table};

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
        text += &format!("The clocks aim for {}.\n", model.goal.words());
    }
    if root.split.is_some() {
        text += "A job takes the clock of the deepest rule that it is known to meet.\n";
    }
    text + &format!("Saving and slowdown are in-sample means {}.\n", baseline(model))
}

/// The clock for one job, and each answer that led to it.
pub fn path(model: &Model, features: &Features, prediction: &Prediction) -> String {
    let mut text = format!("{}: {}\n", prediction.gpu_hz, prediction.words());
    for (condition, holds) in &prediction.path {
        let value = features.get(condition.feature).map(|value| value.to_string());
        let feature = condition.feature;
        let answer = if *holds { "yes" } else { "no" };
        text += &format!(
            "  {}? {answer}, {feature} is {}\n",
            condition.words(),
            value.unwrap_or_default()
        );
    }
    if let Some(feature) = prediction.missing {
        let flag = feature.name().replace('_', "-");
        text += &format!("  the next rule needs {feature}; give --{flag} for a closer answer\n");
    }
    if let Some(saving_pct) = prediction.saving_pct {
        let slowdown = prediction
            .slowdown_pct
            .map_or_else(|| "unknown (the data has no times)".to_owned(), percent);
        text += &format!(
            "Expected saving {}, slowdown {slowdown}.\nThis is the in-sample mean of {} {}.\n",
            percent(saving_pct),
            counted(prediction.curves, "curve"),
            baseline(model)
        );
    }
    if prediction.saving_pct.is_none() {
        text += "The saving is unknown: no curve measured both this clock and the top one.\n";
    }
    if !model.scores.validated() {
        text += "The model is not validated.\n";
    }
    text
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
