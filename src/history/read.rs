//! Reads history files as power cuts, copying and `cat` leave them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use chrono::DateTime;
use jetgov_daemon::files;
use jetgov_daemon::formats::board_day;
use jetgov_daemon::formats::history::{FORMAT, HistoryLine, files_in, unfinished_in};
use jetgov_daemon::text::{counted, listed};
use serde::Deserialize;

use super::Run;

/// Thirty boards' full stores in one file.
const MOST_BYTES: u64 = 256 << 20;

#[derive(Default)]
pub struct LoadedRuns {
    /// The oldest first.
    pub runs: Vec<Run>,
    pub warnings: Vec<String>,
}

/// A path is a file, or a folder like /var/lib/jetgov. A run that several of them hold counts once.
pub fn read(paths: &[PathBuf]) -> Result<LoadedRuns> {
    let mut loaded = LoadedRuns::default();
    for path in paths {
        if path.is_dir() {
            let found = stored_in(path);
            for file in &found {
                // A run that has ended meanwhile has taken its checkpoint away.
                loaded
                    .add(file, true)
                    .or_else(|error| if file.exists() { Err(error) } else { Ok(()) })?;
            }
            if found.is_empty() && board_day::files_in(path).is_empty() {
                let name = path.display();
                loaded
                    .warnings
                    .push(format!("{name} has no history.jsonl; name each board's own folder"));
            }
        } else {
            loaded.add(path, false)?;
        }
    }
    let key = |run: &Run| (run.started, run.record.host.clone(), run.record.job.time_s.to_bits());
    loaded.runs.sort_by_cached_key(key);
    loaded.runs.dedup_by(|a, b| a.record == b.record);
    Ok(loaded)
}

/// The history's files in a folder like /var/lib/jetgov, with those of the runs that have not ended.
pub fn stored_in(folder: &Path) -> Vec<PathBuf> {
    let files = files_in(folder).into_iter().filter(|file| file.exists());
    files.chain(unfinished_in(folder)).collect()
}

enum Fault {
    Newer,
    Damaged,
}

impl LoadedRuns {
    /// A file that `is_known` to be a history may have nothing left in it.
    fn add(&mut self, path: &Path, is_known: bool) -> Result<()> {
        let name = path.display();
        let size = fs::metadata(path).with_context(|| files::cannot_read(path))?.len();
        ensure!(size <= MOST_BYTES, "{name} is over 256 MiB; split it, or name another file");
        let bytes = fs::read(path).with_context(|| files::cannot_read(path))?;
        let (text, _) = files::Decoder::UTF_8.decode(&bytes);
        let before = self.runs.len();
        let (mut newer, mut damaged) = (Vec::new(), Vec::new());
        for (line, number) in text.lines().zip(1..) {
            // A power cut can leave zeros, and `cat` a byte order mark.
            let records = line.split(['\0', '\r', '\u{feff}']).filter(|it| !it.trim().is_empty());
            for text in records {
                match parse(text) {
                    Ok(run) => self.runs.push(run),
                    Err(Fault::Newer) => newer.push(number),
                    Err(Fault::Damaged) => damaged.push(number),
                }
            }
        }
        // A power cut tears one record, but zeros between all the characters tear every one.
        let is_shredded = self.runs.len() == before && damaged.len() > 2 && text.contains('\0');
        ensure!(!is_shredded, files::not_text(path));
        ensure!(
            is_known || self.runs.len() > before || damaged.is_empty(),
            "{name} holds no record of a run; give a board's /var/lib/jetgov/history.jsonl"
        );
        for (lines, why) in [
            (newer, "from a newer jetgov; upgrade to count them"),
            (damaged, "damaged, as by a power cut"),
        ] {
            if !lines.is_empty() {
                let count = counted(lines.len(), "line");
                self.warnings.push(format!("{name}: left out {count} ({}): {why}", listed(lines)));
            }
        }
        Ok(())
    }
}

fn parse(line: &str) -> Result<Run, Fault> {
    #[derive(Deserialize)]
    struct LineVersion {
        format: u32,
    }
    let LineVersion { format } = serde_json::from_str(line).map_err(|_| Fault::Damaged)?;
    if format > FORMAT {
        return Err(Fault::Newer);
    }
    let record: HistoryLine = serde_json::from_str(line).map_err(|_| Fault::Damaged)?;
    let started = DateTime::parse_from_rfc3339(&record.started).map_err(|_| Fault::Damaged)?;
    let (saved_j, extra_s) = (record.job.saved_j(), record.job.extra_s());
    Ok(Run { record, started: started.into(), saved_j, extra_s })
}
