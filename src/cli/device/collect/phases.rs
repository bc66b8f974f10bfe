//! `jetgov collect --phases`.

use std::path::Path;

use anyhow::{Context, Result};

use super::Dataset;
use crate::cli::{Global, output};
use crate::dataset::{Appender, Kind, Part, Row};
use crate::measure::phases::{self, PhaseSummary, Profiled};
use crate::measure::{Collection, RowStore};
use crate::report::table::table;
use crate::service::linux::ProcessRunner;
use crate::text::counted;

const SWITCH_MS: u64 = 5;

pub fn collect(
    mut runner: ProcessRunner,
    collection: &Collection,
    path: &Path,
    global: &Global,
) -> Result<()> {
    runner.asks_for_phases = true;
    let profiled = phases::profile(&mut runner, collection, &mut Dataset::at(path), output::VOICE)?;
    output::note(format_args!("added {} to {}", counted(profiled.new_rows, "row"), path.display()));
    output::result(global, &profiled, || describe(&profiled, path))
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
        let (appender, stored) = Appender::open_as(Kind::Profile, self.path, &[])?;
        self.appender = Some(appender);
        Ok(stored.parts.into_iter().zip(stored.rows).collect())
    }

    fn keep(&mut self, (part, row): &(Part, Row)) -> Result<()> {
        self.appender.as_mut().context("the profile is not open")?.append_line(Some(part), row)?;
        self.new.hand_over();
        Ok(())
    }
}
