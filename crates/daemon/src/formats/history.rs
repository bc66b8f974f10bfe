//! history.jsonl: one line for each run and each period of serving. Lines are only ever added.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jetgov_core::outcome::HistoryRecord;
use serde::{Deserialize, Serialize};

/// Each line has its own, so that files of different releases can be joined.
pub const FORMAT: u32 = 1;
/// This holds some 7,000 records. A full file takes the place of the one before it.
const FULL_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HistoryLine {
    pub format: u32,
    /// RFC 3339, by the board's clock.
    pub started: String,
    pub host: Option<String>,
    #[serde(flatten)]
    pub job: HistoryRecord,
}

impl HistoryLine {
    /// The start is counted back from the end, since a board may set its clock only after boot.
    pub fn ending(at: SystemTime, host: Option<String>, job: HistoryRecord) -> Self {
        let started = at.checked_sub(Duration::from_secs_f64(job.time_s)).unwrap_or(UNIX_EPOCH);
        let started = humantime::format_rfc3339_millis(started.max(UNIX_EPOCH)).to_string();
        Self { format: FORMAT, started, host, job }
    }
}

/// The older, and then the newer.
pub fn files_in(folder: &Path) -> [PathBuf; 2] {
    ["history.1.jsonl", "history.jsonl"].map(|name| folder.join(name))
}

/// One write adds all of `records`. The caller keeps other writers out.
pub fn append(folder: &Path, records: &[HistoryLine]) -> io::Result<File> {
    let [older, newer] = files_in(folder);
    if fs::metadata(&newer).is_ok_and(|file| file.len() >= FULL_BYTES) {
        fs::rename(&newer, older)?;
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

#[cfg(test)]
mod tests {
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
    fn the_store_stays_within_two_files_and_keeps_the_latest() {
        let folder = tempfile::tempdir().unwrap();
        let [older, newer] = files_in(folder.path());
        for number in 0..10 {
            append(folder.path(), &[record(&format!("{number}{}", " ".repeat(1 << 20)))]).unwrap();
        }
        let numbers = |path| String::from_iter(commands(path).iter().map(|it| it.trim()));
        assert_eq!([numbers(&older), numbers(&newer)], ["4567", "89"]);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}
