//! /var/lib/jetgov: where jobs settled, what their searches measured on the way, and the history.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, OpenOptions};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use jetgov_core::outcome::{HistoryRecord, Notice, ResultCache, SearchResult};
use jetgov_core::types::{Joules, LeaseId};
use serde::Serialize;

use super::checkpoint::{self, Checkpoint};
use crate::files;
use crate::formats::board_day::{self, BoardDay};
use crate::formats::history::{self, HistoryLine};
use crate::formats::{STATE_FOLDER, learnt, settled};
use crate::metrics::Totals;
use crate::procfs;
use crate::writer::Writer;

const SETTLED: &str = "settled.json";
const TOTALS: &str = "totals.json";
/// In a burst of short jobs the kernel's own flushing has to do, to spare a board's flash.
const SYNC_SPACING: Duration = Duration::from_secs(30);
/// Records that wait for a disk which is not keeping up.
const MOST_UNWRITTEN: usize = 1000;

enum PendingWrite {
    Result(Box<SearchResult>),
    /// Each record takes the place of the checkpoint in its file, if it has one.
    Records(Vec<(HistoryLine, Option<PathBuf>)>),
    Checkpoints(Vec<(PathBuf, Checkpoint)>),
    Totals(Totals),
    BoardDay(BoardDay),
}

pub struct StateDir {
    root: PathBuf,
    /// Started with the first entry.
    writer: Option<Writer<PendingWrite>>,
    unwritten: Vec<(HistoryLine, Option<PathBuf>)>,
    /// The file for each lease's checkpoints.
    files: BTreeMap<LeaseId, PathBuf>,
    /// The files that the last service left of jobs that still run.
    awaited: BTreeSet<PathBuf>,
}

impl StateDir {
    pub fn new(root: &Path) -> Self {
        let (writer, unwritten, files, awaited) = Default::default();
        Self { root: root.to_owned(), writer, unwritten, files, awaited }
    }

    /// Moves the runs that were cut off by a kill or a power cut into the history, and gives what
    /// each of them saved. A run that still goes on waits for [`Self::admit`].
    pub fn recover(&mut self) -> Vec<Joules> {
        let folder = self.root.join(STATE_FOLDER);
        let mut savings = Vec::new();
        for (file, checkpoint) in Checkpoint::all_in(&folder) {
            if checkpoint::is_alive(&folder, &file) {
                self.awaited.insert(file);
            } else {
                savings.extend(checkpoint.line.job.saved_j());
                self.unwritten.push((checkpoint.line, Some(file)));
            }
        }
        self.keep(&[]);
        savings
    }

    /// The process `pid` holds `lease`. Gives what it had done under the last service, or by itself if
    /// it `is_older` than this one.
    pub fn admit(&mut self, lease: LeaseId, pid: u32, is_older: bool) -> Option<HistoryRecord> {
        let file = checkpoint::file_of(&self.root.join(STATE_FOLDER), pid)?;
        self.files.insert(lease, file.clone());
        (self.awaited.remove(&file) || is_older)
            .then(|| Checkpoint::read(&file))?
            .map(Checkpoint::until_now)
    }

    /// A file that can't be read costs only a search, and is reported when that is to be kept.
    pub fn recall(&self) -> ResultCache {
        settled::load(&self.root.join(STATE_FOLDER).join(SETTLED)).unwrap_or_default()
    }

    /// Without the file the counters begin at 0, as Prometheus expects of a restart.
    pub fn totals(&self) -> Totals {
        let bytes = fs::read(self.root.join(STATE_FOLDER).join(TOTALS)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    /// Keeps what `notices` hold for later runs and for the history. Does not wait for the disk.
    pub fn keep(&mut self, notices: &[(LeaseId, Notice)]) {
        let line =
            |record: &HistoryRecord| HistoryLine::ending(SystemTime::now(), None, record.clone());
        let mut checkpoints = Vec::new();
        for (lease, notice) in notices {
            let file = || self.files.get(lease).cloned();
            match (notice, notice.history_record()) {
                (_, Some(record)) if self.unwritten.len() < MOST_UNWRITTEN => {
                    self.unwritten.push((line(record), file()));
                }
                (_, Some(_)) => {
                    log::warn!("a run is left out of the history, as the disk is not keeping up")
                }
                (Notice::Checkpoint(record), _) => {
                    let checkpoint =
                        Checkpoint { line: line(record), uptime_s: procfs::uptime_s() };
                    checkpoints.extend(file().map(|file| (file, checkpoint)));
                }
                (Notice::Learnt(result), _) => self.keep_result(result),
                _ => {}
            }
            if let Notice::Closed(_) = notice {
                self.files.remove(lease);
            }
        }
        // The next checkpoint makes up for one that the disk has no time for.
        if !checkpoints.is_empty() {
            self.submit(PendingWrite::Checkpoints(checkpoints));
        }
        if !self.unwritten.is_empty() && self.submit(PendingWrite::Records(self.unwritten.clone()))
        {
            self.unwritten = Vec::new();
        }
    }

    fn keep_result(&mut self, result: &SearchResult) {
        if !self.submit(PendingWrite::Result(Box::new(result.clone()))) {
            log::warn!("the settled clock will not be remembered, as the disk is not keeping up");
        }
    }

    /// Says whether they will be written.
    pub fn keep_totals(&mut self, totals: Totals) -> bool {
        self.submit(PendingWrite::Totals(totals))
    }

    /// The next one makes up for one that the disk has no time for.
    pub fn keep_board_day(&mut self, day: BoardDay) {
        self.submit(PendingWrite::BoardDay(day));
    }

    fn submit(&mut self, entry: PendingWrite) -> bool {
        let start = || {
            let mut disk = Disk { root: self.root.clone(), synced_at: None };
            Writer::start(move |entry| disk.write(entry))
        };
        self.writer.get_or_insert_with(start).submit(entry)
    }
}

/// The writer's side.
struct Disk {
    root: PathBuf,
    /// When the history was last flushed to the disk.
    synced_at: Option<Instant>,
}

impl Disk {
    fn write(&mut self, entry: PendingWrite) {
        let (written, loss) = match entry {
            PendingWrite::Result(result) => {
                (self.add_result(&result), "the settled clock will not be remembered")
            }
            PendingWrite::Records(records) => {
                (self.add_records(records), "the history lacks this run")
            }
            PendingWrite::Checkpoints(checkpoints) => {
                // Whatever keeps these from being written is reported when the run ends.
                let written = checkpoints.into_iter().try_for_each(|it| self.set_checkpoint(it));
                return written.unwrap_or_else(|error| log::debug!("{error:#}"));
            }
            PendingWrite::Totals(totals) => {
                (self.set_totals(totals), "the counters may start anew")
            }
            PendingWrite::BoardDay(day) => {
                (self.set_board_day(&day), "the board's day is not stored")
            }
        };
        if let Err(error) = written {
            log::warn!("{loss}: {error:#}");
        }
    }

    fn folder(&self) -> Result<PathBuf> {
        let folder = self.root.join(STATE_FOLDER);
        if !folder.is_dir() {
            let made = fs::create_dir_all(&folder).and_then(|()| open_to_all(&folder, 0o755));
            made.with_context(|| {
                format!("cannot make {}; use the service or sudo", folder.display())
            })?;
        }
        Ok(folder)
    }

    /// Each file is kept whatever becomes of the other.
    fn add_result(&self, result: &SearchResult) -> Result<()> {
        let folder = self.folder()?;
        let settled = settled::add(&folder.join(SETTLED), result.settled.clone());
        let path = folder.join(learnt::FILE);
        if !result.windows.is_empty()
            && let Err(error) = learnt::add(&path, &learnt::rows_of(result))
                .and_then(|()| Ok(open_to_all(&path, 0o644)?))
        {
            log::warn!("the search's windows will not be kept: {error:#}");
        }
        settled
    }

    fn host(&self) -> Option<String> {
        let host = fs::read_to_string(self.root.join("etc/hostname")).ok()?;
        Some(host.trim().to_owned()).filter(|name| !name.is_empty())
    }

    fn set_checkpoint(&self, (file, mut checkpoint): (PathBuf, Checkpoint)) -> Result<()> {
        checkpoint.line.host = self.host();
        self.set_public(&file, &checkpoint)
    }

    fn set_board_day(&self, day: &BoardDay) -> Result<()> {
        self.set_public(&board_day::file_in(&self.root.join(STATE_FOLDER), day.day), day)
    }

    /// Replaces a `file` of one line, in a folder inside the state's own.
    fn set_public(&self, file: &Path, line: &impl Serialize) -> Result<()> {
        self.folder()?;
        if let Some(folder) = file.parent().filter(|folder| !folder.is_dir()) {
            fs::create_dir(folder).and_then(|()| open_to_all(folder, 0o755))?;
        }
        files::write_whole(file, (serde_json::to_string(line)? + "\n").as_bytes())?;
        Ok(open_to_all(file, 0o644)?)
    }

    fn add_records(&mut self, records: Vec<(HistoryLine, Option<PathBuf>)>) -> Result<()> {
        let folder = self.folder()?;
        let (mut records, checkpoints): (Vec<_>, Vec<_>) = records.into_iter().unzip();
        let checkpoints =
            Vec::from_iter(checkpoints.into_iter().flatten().filter(|it| it.exists()));
        let host = self.host();
        records.iter_mut().for_each(|record| record.host.clone_from(&host));
        let mut append = || {
            // Whoever can open a file can lock it, so only its owner may.
            let mut options = OpenOptions::new();
            let lock = options.append(true).create(true).mode(0o600);
            let lock = lock.open(folder.join("history.lock"))?;
            lock.lock()?;
            let file = history::append(&folder, &records)?;
            if file.metadata()?.permissions().mode() & 0o044 != 0o044 {
                file.set_permissions(fs::Permissions::from_mode(0o644))?;
            }
            // A checkpoint goes only once its record is safe.
            if !checkpoints.is_empty()
                || self.synced_at.is_none_or(|at| at.elapsed() >= SYNC_SPACING)
            {
                self.synced_at = Some(Instant::now());
                file.sync_all()?;
            }
            checkpoints.iter().try_for_each(fs::remove_file)
        };
        append().with_context(|| {
            format!(
                "cannot write in {}; use the service or sudo, and check for space",
                folder.display()
            )
        })
    }

    fn set_totals(&self, totals: Totals) -> Result<()> {
        files::write_whole(&self.folder()?.join(TOTALS), &serde_json::to_vec(&totals)?)
    }
}

/// Users read these without root, whatever the umask was.
fn open_to_all(path: &Path, mode: u32) -> std::io::Result<()> {
    fs::set_permissions(path, fs::Permissions::from_mode(mode))
}
