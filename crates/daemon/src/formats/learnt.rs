//! learnt.csv: the windows of past searches, as a dataset that `train` reads. Only jetgov writes it,
//! so it is read strictly, and its cells stay text.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use jetgov_core::measure::Measurement;
use jetgov_core::outcome::SearchResult;
use jetgov_core::types::{Feature, Knob, Setting, short_count};

use super::{ClockUnit, Column, Row};
use crate::files;

pub const FILE: &str = "learnt.csv";
/// Beyond this the oldest curves go.
const MOST_ROWS: usize = 600;

/// The cells of a row, by heading.
type Cells = BTreeMap<String, String>;

pub fn rows_of(result: &SearchResult) -> Vec<Row> {
    let job = &result.job;
    let command = job.command.as_deref();
    // Runs that differ only in their arguments are one workload, or folds would leak.
    let script = command.map(|name| name.rsplit_once('-').map_or(name, |(script, _)| script));
    // They stay apart if they train models of different sizes.
    let sized =
        script.zip(job.features.params).map(|(it, size)| format!("{it}/{}", short_count(size)));
    let name = job.labels.model.as_deref().or(sized.as_deref()).or(script);
    let name = if job.has_size() { name } else { command };
    let row = |(setting, window): &(Setting, Measurement)| {
        Row::of(window, name.unwrap_or("job"), job, &result.settled.case.platform, *setting)
    };
    result.windows.iter().filter_map(row).collect()
}

/// Adds one curve. It takes in what was remembered of the job, so the job's older rows go.
pub fn add(path: &Path, curve: &[Row]) -> Result<()> {
    let (mut headings, mut rows) = match files::read_own(path, 4 << 20)?.as_deref().and_then(parse)
    {
        Some(table) => table,
        None => files::set_aside(path).map(|()| Default::default())?,
    };
    let columns = columns_of(curve);
    for heading in columns.iter().map(Column::to_string) {
        if !headings.contains(&heading) {
            headings.push(heading);
        }
    }
    let cells = |row: &Row| -> Cells {
        let cell = |column: &Column| Some((column.to_string(), column.cell(None, row)?));
        columns.iter().filter_map(cell).collect()
    };
    let new = Vec::from_iter(curve.iter().map(cells));
    let superseded = new.first().map(curve_of);
    rows.retain(|row| Some(curve_of(row)) != superseded);
    rows.extend(new);
    if let Some(last_to_go) = rows.len().checked_sub(MOST_ROWS + 1) {
        let cut = curve_of(&rows[last_to_go]);
        let end = rows.iter().rposition(|row| curve_of(row) == cut).unwrap_or(last_to_go);
        rows.drain(..=end);
    }

    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(&headings)?;
    for row in &rows {
        writer.write_record(
            headings.iter().map(|heading| row.get(heading).map_or("", |cell| cell)),
        )?;
    }
    files::write_whole(path, &writer.into_inner()?)
}

/// Gives None if the text is not as jetgov wrote it.
fn parse(text: &str) -> Option<(Vec<String>, Vec<Cells>)> {
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let headings = Vec::from_iter(reader.headers().ok()?.iter().map(str::to_owned));
    let mut rows = Vec::new();
    for record in reader.records() {
        rows.push(headings.iter().cloned().zip(record.ok()?.iter().map(str::to_owned)).collect());
    }
    let has_names = headings.contains(&Column::Workload.to_string());
    (has_names || headings.is_empty()).then_some((headings, rows))
}

fn columns_of(curve: &[Row]) -> Vec<Column> {
    let rails: BTreeSet<_> = curve.iter().flat_map(|row| row.rail_j.keys().cloned()).collect();
    let mut columns = Column::standard(&Vec::from_iter(rails));
    if curve.iter().any(|row| row.setting != Setting::gpu(row.setting.gpu_hz)) {
        columns.extend([Knob::Cpu, Knob::Mem].map(|knob| Column::Clock(knob, ClockUnit::Hz)));
    }
    columns
}

/// What the rows of one curve share.
fn curve_of(row: &Cells) -> Vec<String> {
    let features = Feature::ALL.iter().copied().map(Column::Feature);
    let columns = [Column::Workload, Column::Board, Column::PowerMode, Column::Rails];
    let cell = |column: Column| row.get(&column.to_string()).map(|cell| cell.to_lowercase());
    columns.into_iter().chain(features).map(|column| cell(column).unwrap_or_default()).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use jetgov_core::types::{Hertz, Joules};

    use super::*;

    fn curve(name: &str, rows: u64) -> Vec<Row> {
        let row = |step| Row {
            workload: name.to_owned(),
            setting: Setting::gpu(Some(Hertz(300_000_000 + step))),
            energy_j: Joules(1.0),
            ..Row::default()
        };
        (0..rows).map(row).collect()
    }

    #[test]
    fn a_new_search_replaces_its_curve_and_the_oldest_curves_go_whole() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("learnt.csv");
        let counts =
            [("a,\"", 6), ("A,\"", 4), ("b", 300), ("c", 300), ("d", 1)].map(|(name, rows)| {
                add(&path, &curve(name, rows)).unwrap();
                parse(&fs::read_to_string(&path).unwrap()).unwrap().1.len()
            });
        assert_eq!(counts, [6, 4, 304, 600, 301]);
    }

    #[test]
    fn a_file_that_is_not_understood_is_set_aside() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("learnt.csv");
        let damaged = [
            ("workload;gpu_hz\na;612000000\n", "learnt.csv.damaged"),
            ("workload,gpu_hz\na,1,2\n", "learnt.csv.damaged-2"),
            ("\0\0\0\0", "learnt.csv.damaged-3"),
        ];
        for (text, name) in damaged {
            fs::write(&path, text).unwrap();
            add(&path, &curve("b", 1)).unwrap();
            assert_eq!(fs::read_to_string(folder.path().join(name)).unwrap(), text);
            assert_eq!(fs::read_to_string(&path).unwrap().lines().count(), 2);
        }
    }
}
