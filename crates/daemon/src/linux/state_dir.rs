//! /var/lib/jetgov: where jobs settled, and what their searches measured on the way.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use jetgov_core::policy::{ResultCache, SearchResult, Settled};
use serde::{Deserialize, Serialize};

use crate::files;
use crate::formats::{Row, learnt};
use crate::writer::Writer;

const FORMAT: u32 = 1;
const SETTLED: &str = "settled.json";
const LEARNT: &str = "learnt.csv";

#[derive(Serialize, Deserialize)]
struct SettledFile {
    format: u32,
    jobs: ResultCache,
}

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
        read_settled(&self.folder).unwrap_or_default()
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
    let rows = learnt::rows_of(&result);
    if let Err(error) = add_settled(folder, result.settled) {
        log::warn!("the settled clock will not be remembered: {error:#}");
    }
    if folder.is_dir()
        && let Err(error) = add_learnt(folder, &rows)
    {
        log::warn!("the search's windows will not be kept: {error:#}");
    }
}

fn read_settled(folder: &Path) -> Result<ResultCache> {
    let path = folder.join(SETTLED);
    if !path.exists() {
        return Ok(ResultCache::default());
    }
    match serde_json::from_slice(files::read_text(&path, 1 << 20)?.as_bytes()) {
        Ok(SettledFile { format: FORMAT, jobs }) => Ok(jobs),
        _ => {
            bail!("{} is damaged or from a newer jetgov; delete it to start afresh", path.display())
        }
    }
}

fn add_settled(folder: &Path, settled: Settled) -> Result<()> {
    fs::create_dir_all(folder)
        .with_context(|| format!("cannot make {}; use the service or sudo", folder.display()))?;
    let mut jobs = read_settled(folder)?;
    jobs.keep(settled);
    let text = serde_json::to_vec(&SettledFile { format: FORMAT, jobs })?;
    files::write_whole(&folder.join(SETTLED), &text)
}

fn add_learnt(folder: &Path, rows: &[Row]) -> Result<()> {
    let path = folder.join(LEARNT);
    learnt::add(&path, rows)?;
    // Users train on it without root.
    Ok(fs::set_permissions(&path, fs::Permissions::from_mode(0o644))?)
}

#[cfg(test)]
mod tests {
    use jetgov_core::job::Job;

    use super::*;

    #[test]
    fn a_damaged_dataset_does_not_keep_a_job_from_being_remembered() {
        let frozen = include_str!("../../../../tests/fixtures/formats/settled-v1.json");
        let frozen: serde_json::Value = serde_json::from_str(frozen).unwrap();
        let settled: Settled = serde_json::from_value(frozen["jobs"][0].clone()).unwrap();
        let root = tempfile::tempdir().unwrap();
        let mut state = StateDir::new(root.path());
        fs::create_dir_all(&state.folder).unwrap();
        fs::write(state.folder.join(LEARNT), "not a dataset").unwrap();
        state.keep(SearchResult {
            settled: settled.clone(),
            job: Job::default(),
            windows: Vec::new(),
        });
        drop(state);
        assert_eq!(StateDir::new(root.path()).recall().recall(&settled.case), Some(&settled));
    }
}
