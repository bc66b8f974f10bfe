//! Runs added up: all of them, and by day, job, model and board.

use std::collections::BTreeMap;

use jetgov_core::types::Joules;
use serde::Serialize;

use super::{Price, Run, WholeBoard};

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Total {
    pub runs: usize,
    pub time_s: f64,
    /// The part of that time for which the service was away, so that its energy is missing.
    pub gap_s: f64,
    pub energy_j: Joules,
    /// The runs that measured the stock governor. All that follows is of these alone.
    pub compared_runs: usize,
    pub compared_energy_j: Joules,
    pub saved_j: Joules,
    /// The runs' margins in full, since one board's errors are alike.
    pub saved_margin_j: Joules,
    pub extra_s: f64,
    /// The price of `energy_j`, where a price is given. The next field is that of `saved_j`.
    pub cost: Option<f64>,
    pub saved_cost: Option<f64>,
}

impl Total {
    fn of<'a>(runs: impl IntoIterator<Item = &'a Run>, price: Option<&Price>) -> Self {
        let mut total = Self::default();
        for run in runs {
            let job = &run.record.job;
            let energy_j = job.energy_j.unwrap_or_default();
            let count = run.record.run_count();
            total.runs = total.runs.saturating_add(count);
            total.time_s += job.time_s;
            total.gap_s += job.gap_s.unwrap_or(0.0);
            total.energy_j += energy_j;
            if let Some(claim) = job.against_stock {
                total.compared_runs = total.compared_runs.saturating_add(count);
                total.compared_energy_j += energy_j;
                total.saved_j += claim.saved_j;
                total.saved_margin_j += claim.margin_j(energy_j);
                total.extra_s += run.extra_s.unwrap_or(0.0);
            }
        }
        total.cost = price.map(|price| price.of(total.energy_j));
        total.saved_cost = price.map(|price| price.of(total.saved_j));
        total
    }

    /// The saving, as a percentage of what the compared runs would have taken under the stock
    /// governor.
    pub fn saving_pct(&self) -> Option<f64> {
        let stock_j = self.compared_energy_j + self.saved_j;
        (stock_j.0 > 0.0).then(|| 100.0 * (self.saved_j / stock_j))
    }
}

#[derive(Debug, Serialize)]
pub struct Group {
    /// This is None for the runs that name no model or board.
    pub name: Option<String>,
    #[serde(flatten)]
    pub total: Total,
}

/// The JSON of `jetgov history`.
#[derive(Debug, Serialize)]
pub struct Summary {
    pub total: Total,
    /// The runs, grouped by the local day on which each started, the oldest first.
    pub days: Vec<Group>,
    /// These have the most energy first.
    pub jobs: Vec<Group>,
    pub models: Vec<Group>,
    pub boards: Vec<Group>,
    pub runs: Vec<Run>,
    pub whole_board: Option<WholeBoard>,
    #[serde(skip)]
    pub price: Option<Price>,
}

impl Summary {
    pub fn of(runs: Vec<Run>, price: Option<Price>) -> Self {
        let grouped = |name_of: fn(&Run) -> Option<String>| {
            let mut groups = BTreeMap::<_, Vec<_>>::new();
            runs.iter().for_each(|run| groups.entry(name_of(run)).or_default().push(run));
            let group = |(name, runs)| Group { name, total: Total::of(runs, price.as_ref()) };
            Vec::from_iter(groups.into_iter().map(group))
        };
        let ranked = |name_of| {
            let mut groups = grouped(name_of);
            groups.sort_by(|a, b| b.total.energy_j.0.total_cmp(&a.total.energy_j.0));
            groups
        };
        Self {
            total: Total::of(&runs, price.as_ref()),
            days: grouped(|run| Some(run.started.date_naive().to_string())),
            jobs: ranked(|run| Some(run.record.job.command.clone())),
            models: ranked(|run| run.record.job.labels.model.clone()),
            boards: ranked(|run| match (&run.record.host, &run.record.job.platform.board) {
                (Some(host), Some(board)) => Some(format!("{host} ({board})")),
                (host, board) => host.clone().or(board.clone()),
            }),
            runs,
            whole_board: None,
            price,
        }
    }
}
