//! /var/lib/jetgov: where jobs settled, what their searches measured on the way, and the history.

use std::fs::{self, OpenOptions};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use jetgov_core::outcome::{Notice, ResultCache, SearchResult};

use crate::files;
use crate::formats::history::{self, HistoryLine};
use crate::formats::{STATE_FOLDER, learnt, settled};
use crate::metrics::Totals;
use crate::writer::Writer;

const SETTLED: &str = "settled.json";
const TOTALS: &str = "totals.json";
/// In a burst of short jobs the kernel's own flushing has to do, to spare a board's flash.
const SYNC_SPACING: Duration = Duration::from_secs(30);
/// Records that wait for a disk which is not keeping up.
const MOST_UNWRITTEN: usize = 1000;

enum PendingWrite {
    Result(Box<SearchResult>),
    Records(Vec<HistoryLine>),
    Totals(Totals),
}

pub struct StateDir {
    root: PathBuf,
    /// Started with the first entry.
    writer: Option<Writer<PendingWrite>>,
    unwritten: Vec<HistoryLine>,
}

impl StateDir {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), writer: None, unwritten: Vec::new() }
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
    pub fn keep<'a>(&mut self, notices: impl Iterator<Item = &'a Notice>) {
        for notice in notices {
            if let Notice::Learnt(result) = notice
                && !self.submit(PendingWrite::Result(result.clone()))
            {
                log::warn!(
                    "the settled clock will not be remembered, as the disk is not keeping up"
                );
            }
            let Some(record) = notice.history_record() else { continue };
            if self.unwritten.len() < MOST_UNWRITTEN {
                self.unwritten.push(HistoryLine::ending(SystemTime::now(), None, record.clone()));
            } else {
                log::warn!("a run is left out of the history, as the disk is not keeping up");
            }
        }
        if !self.unwritten.is_empty() && self.submit(PendingWrite::Records(self.unwritten.clone()))
        {
            self.unwritten = Vec::new();
        }
    }

    /// Says whether they will be written.
    pub fn keep_totals(&mut self, totals: Totals) -> bool {
        self.submit(PendingWrite::Totals(totals))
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
            PendingWrite::Totals(totals) => {
                (self.set_totals(totals), "the counters may start anew")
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

    fn add_records(&mut self, mut records: Vec<HistoryLine>) -> Result<()> {
        let folder = self.folder()?;
        let host = fs::read_to_string(self.root.join("etc/hostname")).ok();
        let host = host.as_deref().map(str::trim).filter(|name| !name.is_empty());
        records.iter_mut().for_each(|record| record.host = host.map(str::to_owned));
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
            if self.synced_at.is_none_or(|at| at.elapsed() >= SYNC_SPACING) {
                self.synced_at = Some(Instant::now());
                file.sync_all()?;
            }
            std::io::Result::Ok(())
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
