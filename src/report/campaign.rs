//! What became of each workload of a plan.

use jetgov_core::types::{Gain, Platform};
use jetgov_daemon::text::counted;
use jetgov_daemon::words::{Describe, stock_name};
use serde_json::json;

use super::curve::CurveSummary;
use crate::experiment::campaign::{WorkloadOutcome, WorkloadResult};
use crate::report::table::{percent, table, time_change, wrapped};

fn row(result: &WorkloadResult) -> Vec<String> {
    let outcome = match result.outcome {
        WorkloadOutcome::Measured => "measured",
        WorkloadOutcome::AlreadyThere => "already there",
        WorkloadOutcome::Disturbed => "disturbed",
        WorkloadOutcome::Failed => "failed",
        WorkloadOutcome::Interrupted => "interrupted",
        WorkloadOutcome::NotStarted => "not started",
    };
    let mut row = vec![result.workload.clone(), outcome.to_owned()];
    if let Some(curve) = result.curve.as_ref().map(CurveSummary::of) {
        let stock = curve.against_stock.map(gain).unwrap_or_default();
        row.extend([curve.best_hz.to_string(), gain(curve.against_top), stock]);
    }
    row
}

fn gain(Gain { saving_pct, slowdown_pct }: Gain) -> String {
    let time = slowdown_pct.map_or("no times".to_owned(), time_change);
    format!("{} ({time})", percent(saving_pct))
}

pub fn document(results: &[WorkloadResult]) -> serde_json::Value {
    let workload = |WorkloadResult { workload, outcome, error, curve }: &WorkloadResult| {
        let curve = curve.as_ref().map(CurveSummary::of);
        json!({ "workload": workload, "outcome": outcome, "error": error, "curve": curve })
    };
    let complete = results.iter().all(WorkloadResult::is_complete);
    json!({ "complete": complete, "workloads": Vec::from_iter(results.iter().map(workload)) })
}

pub fn text(entries: &[WorkloadResult], platform: &Platform) -> String {
    let against = |baseline: &str| format!("saving (time) against\n{baseline}");
    let top = against("the top clock");
    let stock = against(stock_name(platform));
    let headings = ["workload", "outcome", "best clock", &top, &stock];
    let mut lines = vec![table(&headings, entries.iter().map(row)), String::new()];
    for WorkloadResult { workload, error, .. } in entries {
        lines.extend(error.as_ref().map(|error| wrapped(&format!("{workload}: {error}"))));
    }
    let complete = entries.iter().filter(|entry| entry.is_complete()).count();
    let rest = if complete < entries.len() { " The same command tries the rest." } else { "" };
    let all = counted(entries.len(), "workload");
    lines
        .push(wrapped(&format!("{complete} of {all} complete, on {}.{rest}", platform.describe())));
    lines.join("\n")
}
