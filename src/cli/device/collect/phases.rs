//! `jetgov collect --phases`.

use std::path::Path;

use anyhow::{Context, Result};
use jetgov_daemon::formats::{Part, Row};
use jetgov_daemon::global::Global;
use jetgov_daemon::text::counted;

use super::Dataset;
use crate::cli::output;
use crate::dataset::{Appender, FileKind};
use crate::experiment::phases::{self, PhaseSummary, Profiled};
use crate::experiment::{Collection, RowStore};
use crate::job::linux::ProcessRunner;
use crate::report::table::table;

const SWITCH_MS: u64 = 5;

pub fn collect(
    mut runner: ProcessRunner,
    collection: &Collection,
    path: &Path,
    global: &Global,
) -> Result<()> {
    runner.options.asks_for_phases = true;
    let profiled = phases::profile(&mut runner, collection, &mut Dataset::at(path))?;
    log::info!("added {} to {}", counted(profiled.new_rows, "row"), path.display());
    output::result(global, &profiled, || describe(&profiled, path))?;
    profiled.afterwards.map_or(Ok(()), Err)
}

fn describe(Profiled { phases, .. }: &Profiled, path: &Path) -> String {
    let row = |PhaseSummary { phase, runs, time_s, varied }: &PhaseSummary| {
        let own_clock = if *varied { "measured" } else { "too short" };
        vec![
            phase.to_string(),
            runs.to_string(),
            format!("{:.1} ms", time_s * 1e3),
            own_clock.to_owned(),
        ]
    };
    let table =
        table(&["phase", "runs a step", "at the top clock", "own clock"], phases.iter().map(row));
    // A plan charges a switch once a step, and gradient accumulation repeats it.
    let switch_ms = SWITCH_MS * phases.iter().map(|phase| phase.runs).max().unwrap_or(1);
    format!(
        "{table}\n\nNext: jetgov plan {} --max-slowdown 5% --switch-cost {switch_ms}ms --out schedule.json",
        path.display()
    )
}

impl RowStore<(Part, Row)> for Dataset<'_> {
    fn open(&mut self, _: &[String]) -> Result<Vec<(Part, Row)>> {
        // A phase's energy is not split by rail.
        let (appender, stored) = Appender::open_as(FileKind::Profile, self.path, &[])?;
        self.appender = Some(appender);
        Ok(stored.parts.into_iter().zip(stored.rows).collect())
    }

    fn keep(&mut self, (part, row): &(Part, Row)) -> Result<()> {
        self.appender.as_mut().context("the profile is not open")?.append_line(Some(part), row)?;
        self.new.hand_over();
        Ok(())
    }
}
