//! history.jsonl: one line for each run and each period of serving. Lines are only ever added.
//!
//! A full file moves to history.1.jsonl. What that held before is summed by day and by job, and stays.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use chrono::{DateTime, Local};
use jetgov_core::outcome::HistoryRecord;
use serde::{Deserialize, Serialize};

use crate::files;

/// Each line has its own, so that files of different releases can be joined.
pub const FORMAT: u32 = 1;
/// This holds some 7,000 records.
const FULL_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HistoryLine {
    pub format: u32,
    /// RFC 3339, by the board's clock.
    pub started: String,
    pub host: Option<String>,
    /// The line is the sum of so many runs of one job on one day.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runs: Option<usize>,
    #[serde(flatten)]
    pub job: HistoryRecord,
}

impl HistoryLine {
    /// The start is counted back from the end, since a board may set its clock only after boot.
    pub fn ending(at: SystemTime, host: Option<String>, job: HistoryRecord) -> Self {
        let started = at.checked_sub(Duration::from_secs_f64(job.time_s)).unwrap_or(UNIX_EPOCH);
        let started = humantime::format_rfc3339_millis(started.max(UNIX_EPOCH)).to_string();
        Self { format: FORMAT, started, host, runs: None, job }
    }

    pub fn run_count(&self) -> usize {
        self.runs.unwrap_or(1)
    }
}

/// The older, and then the newer.
pub fn files_in(folder: &Path) -> [PathBuf; 2] {
    ["history.1.jsonl", "history.jsonl"].map(|name| folder.join(name))
}

/// The folder with a file for each run that has not ended, or whose end was never recorded.
pub fn unfinished_folder(folder: &Path) -> PathBuf {
    folder.join("running")
}

pub fn unfinished_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(unfinished_folder(folder)).into_iter().flatten().flatten();
    let paths = entries.map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|ending| ending == "jsonl")).collect()
}

/// One write adds all of `records`. The caller keeps other writers out.
pub fn append(folder: &Path, records: &[HistoryLine]) -> io::Result<File> {
    let [older, newer] = files_in(folder);
    // A full disk may leave no room for a second copy, and then the file grows a little further.
    if fs::metadata(&newer).is_ok_and(|file| file.len() >= FULL_BYTES)
        && let Err(error) = rotate(&older, &newer)
    {
        log::warn!("cannot sum up the history's oldest runs: {error:#}");
    }
    let mut file = OpenOptions::new().read(true).append(true).create(true).open(newer)?;
    let mut lines = Vec::new();
    // A power cut or a full disk may have torn the last line, which must not take the next along.
    let mut last = [b'\n'];
    if file.metadata()?.len() > 0 {
        file.seek(SeekFrom::End(-1))?;
        file.read_exact(&mut last)?;
    }
    lines.extend((last != *b"\n").then_some(b'\n'));
    for record in records {
        serde_json::to_writer(&mut lines, record)?;
        lines.push(b'\n');
    }
    file.write_all(&lines)?;
    Ok(file)
}

fn rotate(older: &Path, newer: &Path) -> anyhow::Result<()> {
    if !older.exists() {
        return Ok(fs::rename(newer, older)?);
    }
    let sums = summed(BufReader::new(File::open(older)?))?;
    files::write_streamed(older, sums.as_slice().chain(File::open(newer)?))?;
    Ok(fs::remove_file(newer)?)
}

/// Gives one line for the runs that the report would never tell apart, but in its list of runs. A
/// line that can't be read stays as it is.
fn summed(lines: impl BufRead) -> io::Result<Vec<u8>> {
    let mut sums = BTreeMap::new();
    let mut text = Vec::new();
    for line in lines.split(b'\n') {
        let line = line?;
        let known =
            serde_json::from_slice(&line).ok().filter(|it: &HistoryLine| it.format <= FORMAT);
        let dated = known.and_then(|it| Some((it.started.parse::<DateTime<Local>>().ok()?, it)));
        let Some((started, line)) = dated else {
            text.extend(line.into_iter().chain([b'\n']));
            continue;
        };
        let job = &line.job;
        let names = [line.host.clone(), Some(job.command.clone()), job.labels.model.clone()];
        let known =
            [job.energy_j.is_some(), job.against_stock.is_some(), job.base_power_w.is_some()];
        match sums.entry((started.date_naive(), names, job.kind, job.platform.clone(), known)) {
            Entry::Vacant(entry) => drop(entry.insert(line)),
            Entry::Occupied(mut entry) => {
                let sum: &mut HistoryLine = entry.get_mut();
                sum.runs = Some(sum.run_count().saturating_add(line.run_count()));
                sum.job = line.job.after(&sum.job);
            }
        }
    }
    for sum in sums.values() {
        serde_json::to_writer(&mut text, sum)?;
        text.push(b'\n');
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use jetgov_core::outcome::AgainstStock;
    use jetgov_core::types::Joules;

    use super::*;

    fn record(command: &str) -> HistoryLine {
        let job =
            HistoryRecord { command: command.to_owned(), time_s: 90.0, ..HistoryRecord::default() };
        HistoryLine::ending(UNIX_EPOCH + Duration::from_secs(1_800_000_000), None, job)
    }

    fn commands(path: &Path) -> Vec<String> {
        let text = fs::read_to_string(path).unwrap();
        let records =
            text.lines().filter_map(|line| serde_json::from_str::<HistoryLine>(line).ok());
        records.map(|record| record.job.command).collect()
    }

    #[test]
    fn a_record_starts_its_length_before_its_end() {
        assert_eq!(record("job").started, "2027-01-15T07:58:30.000Z");
    }

    #[test]
    fn a_line_that_is_torn_anywhere_costs_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let [_, path] = files_in(folder.path());
        append(folder.path(), &[record("first"), record("torn")]).unwrap();
        let whole = fs::read(&path).unwrap();
        for length in whole.len() / 2 + 1..whole.len() - 1 {
            fs::write(&path, &whole[..length]).unwrap();
            append(folder.path(), &[record("next")]).unwrap();
            assert_eq!(commands(&path), ["first", "next"]);
        }
    }

    #[test]
    fn the_store_stays_small_and_its_totals_stay_whole() {
        let folder = tempfile::tempdir().unwrap();
        let mut line = record("job");
        line.job.labels.task = Some(" ".repeat(1 << 19));
        line.job.energy_j = Some(Joules(300.0));
        line.job.against_stock = Some(AgainstStock {
            saved_j: Joules(100.0),
            saving_pct: 25.0,
            saving_margin_pct: 2.0,
            slowdown_pct: 50.0,
            slowdown_margin_pct: 1.0,
            found_pin_hz: None,
            is_joint: false,
        });
        fs::write(&files_in(folder.path())[1], "{\"format\":99}\n").unwrap();
        for _ in 0..50 {
            append(folder.path(), &[line.clone()]).unwrap();
        }
        let text =
            String::from_iter(files_in(folder.path()).map(|it| fs::read_to_string(it).unwrap()));
        assert!(
            text.len() as u64 <= 2 * FULL_BYTES + (2 << 19) && text.contains("{\"format\":99}\n")
        );
        let lines = Vec::from_iter(text.lines().filter_map(|it| serde_json::from_str(it).ok()));
        let mean = |of: fn(&HistoryLine) -> f64| (lines.iter().map(of).sum::<f64>() / 50.0).round();
        assert_eq!(mean(|it| 10.0 * it.runs.unwrap_or(1) as f64), 10.0);
        assert_eq!(mean(|it| it.job.energy_j.unwrap().0), 300.0);
        assert_eq!(mean(|it| it.job.saved_j().unwrap().0), 100.0);
        assert_eq!(mean(|it| it.job.extra_s().unwrap()), 30.0);
        assert_eq!(
            mean(|it| it.job.against_stock.unwrap().margin_j(it.job.energy_j.unwrap()).0),
            8.0
        );
    }
}
