//! The record of a run so far. Each has a small file of its own, named after the process that holds
//! the lease, until the run's real record takes its place in the history.

use std::fs;
use std::path::{Path, PathBuf};

use jetgov_core::outcome::HistoryRecord;
use serde::{Deserialize, Serialize};

use crate::formats::history::{self, HistoryLine};
use crate::procfs;

/// Handing a run over takes a moment, which is not worth telling of.
const LEAST_GAP_S: f64 = 0.1;

/// It reads as a line of the history.
#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    #[serde(flatten)]
    pub line: HistoryLine,
    /// When it was made, in seconds since the boot.
    pub uptime_s: Option<f64>,
}

impl Checkpoint {
    pub fn read(path: &Path) -> Option<Self> {
        let checkpoint: Self = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
        (checkpoint.line.format <= history::FORMAT).then_some(checkpoint)
    }

    /// All that can be read in the state's `folder`, each with its file.
    pub fn all_in(folder: &Path) -> impl Iterator<Item = (PathBuf, Self)> {
        let read = |path: PathBuf| Self::read(&path).map(|checkpoint| (path, checkpoint));
        history::unfinished_in(folder).into_iter().filter_map(read)
    }

    /// The record, with the time since as a gap.
    pub fn until_now(self) -> HistoryRecord {
        let mut record = self.line.job;
        let gap_s = procfs::uptime_s().zip(self.uptime_s).map(|(now_s, then_s)| now_s - then_s);
        gap_s
            .filter(|gap_s| *gap_s >= LEAST_GAP_S)
            .into_iter()
            .for_each(|gap_s| record.add_gap(gap_s));
        record
    }
}

/// The file of the living process `pid`, in the state's `folder`.
pub fn file_of(folder: &Path, pid: u32) -> Option<PathBuf> {
    Some(history::unfinished_folder(folder).join(procfs::unique_name(pid)? + ".jsonl"))
}

/// Whether the process that `file` is named after still lives.
pub fn is_alive(folder: &Path, file: &Path) -> bool {
    let pid = || file.file_name()?.to_str()?.split('-').next()?.parse().ok();
    pid().and_then(|pid| file_of(folder, pid)).is_some_and(|own| own == file)
}
