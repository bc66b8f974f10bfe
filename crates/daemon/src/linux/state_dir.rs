//! /var/lib/jetgov: where jobs settled, and what their searches measured on the way.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jetgov_core::policy::{ResultCache, SearchResult};

use crate::formats::{learnt, settled};
use crate::writer::Writer;

const SETTLED: &str = "settled.json";
const LEARNT: &str = "learnt.csv";

pub struct StateDir {
    folder: PathBuf,
    /// Started with the first result.
    writer: Option<Writer<SearchResult>>,
}

impl StateDir {
    pub fn new(root: &Path) -> Self {
        Self { folder: root.join("var/lib/jetgov"), writer: None }
    }

    /// A file that can't be read costs only a search, and is reported when that is to be kept.
    pub fn recall(&self) -> ResultCache {
        settled::load(&self.folder.join(SETTLED)).unwrap_or_default()
    }

    /// Does not wait for the disk.
    pub fn keep(&mut self, result: SearchResult) {
        let folder = self.folder.clone();
        let start = || Writer::start(move |result| write(&folder, result));
        if !self.writer.get_or_insert_with(start).submit(result) {
            log::warn!("the settled clock will not be remembered, as the disk is not keeping up");
        }
    }
}

/// Each file is kept whatever becomes of the other.
fn write(folder: &Path, result: SearchResult) {
    let made = fs::create_dir_all(folder)
        .with_context(|| format!("cannot make {}; use the service or sudo", folder.display()));
    let added = made.and_then(|()| settled::add(&folder.join(SETTLED), result.settled.clone()));
    if let Err(error) = added {
        log::warn!("the settled clock will not be remembered: {error:#}");
    }
    if folder.is_dir()
        && !result.windows.is_empty()
        && let Err(error) = add_learnt(&folder.join(LEARNT), &result)
    {
        log::warn!("the search's windows will not be kept: {error:#}");
    }
}

fn add_learnt(path: &Path, result: &SearchResult) -> Result<()> {
    learnt::add(path, &learnt::rows_of(result))?;
    // Users train on it without root.
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o644))?)
}
