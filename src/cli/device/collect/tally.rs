//! What became of each workload of a plan.

use serde::Serialize;

use crate::dataset::{Gain, Platform};
use crate::report::curve::CurveSummary;
use crate::report::table::{percent, table, time_change, wrapped};
use crate::text::counted;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum WorkloadOutcome {
    Measured,
    AlreadyThere,
    /// Every clock was visited, but some rows are marked.
    Disturbed,
    Failed,
    Interrupted,
    NotStarted,
}

#[derive(Debug, Serialize)]
pub struct WorkloadResult {
    pub workload: String,
    pub outcome: WorkloadOutcome,
    pub error: Option<String>,
    /// Only a complete one.
    pub curve: Option<CurveSummary>,
}

impl WorkloadResult {
    pub fn is_complete(&self) -> bool {
        self.curve.is_some()
    }

    fn row(&self) -> Vec<String> {
        let outcome = match self.outcome {
            WorkloadOutcome::Measured => "measured",
            WorkloadOutcome::AlreadyThere => "already there",
            WorkloadOutcome::Disturbed => "disturbed",
            WorkloadOutcome::Failed => "failed",
            WorkloadOutcome::Interrupted => "interrupted",
            WorkloadOutcome::NotStarted => "not started",
        };
        let mut row = vec![self.workload.clone(), outcome.to_owned()];
        if let Some(curve) = &self.curve {
            let stock = curve.against_stock.map(gain).unwrap_or_default();
            row.extend([curve.best_hz.to_string(), gain(curve.against_top), stock]);
        }
        row
    }
}

fn gain(Gain { saving_pct, slowdown_pct }: Gain) -> String {
    let time = slowdown_pct.map_or("no times".to_owned(), time_change);
    format!("{} ({time})", percent(saving_pct))
}

pub fn text(entries: &[WorkloadResult], platform: &Platform) -> String {
    let against = |baseline: &str| format!("saving (time) against\n{baseline}");
    let (top, stock) = (against("the top clock"), against(platform.stock_name()));
    let headings = ["workload", "outcome", "best clock", &top, &stock];
    let mut lines = vec![table(&headings, entries.iter().map(WorkloadResult::row)), String::new()];
    for WorkloadResult { workload, error, .. } in entries {
        lines.extend(error.as_ref().map(|error| wrapped(&format!("{workload}: {error}"))));
    }
    let complete = entries.iter().filter(|entry| entry.is_complete()).count();
    let rest = if complete < entries.len() { " The same command tries the rest." } else { "" };
    let all = counted(entries.len(), "workload");
    lines.push(wrapped(&format!("{complete} of {all} complete, on {platform}.{rest}")));
    lines.join("\n")
}
