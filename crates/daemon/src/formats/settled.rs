//! settled.json: where earlier jobs settled. Format 2 adds a job's command and its curve.

use std::path::Path;

use anyhow::{Result, ensure};
use jetgov_core::outcome::{ResultCache, Settled};
use serde::{Deserialize, Serialize};

use crate::files;

const FORMAT: u32 = 2;
const LIMIT_BYTES: u64 = 4 << 20;

#[derive(Serialize, Deserialize)]
struct SettledFile {
    format: u32,
    jobs: ResultCache,
}

#[derive(Deserialize)]
struct Version {
    format: u32,
}

/// Gives an empty cache if the file is missing, or is damaged and has now been set aside.
pub fn load(path: &Path) -> Result<ResultCache> {
    match read(path)? {
        Some(jobs) => Ok(jobs),
        None => files::set_aside(path).map(|()| ResultCache::default()),
    }
}

pub fn add(path: &Path, settled: Settled) -> Result<()> {
    let mut jobs = load(path)?;
    jobs.keep(settled);
    files::write_whole(path, &serde_json::to_vec(&SettledFile { format: FORMAT, jobs })?)
}

/// Gives None if the file is damaged. A newer one is an error, as it must stay for the release that
/// wrote it.
fn read(path: &Path) -> Result<Option<ResultCache>> {
    let Some(text) = files::read_own(path, LIMIT_BYTES)? else { return Ok(None) };
    if text.is_empty() {
        return Ok(Some(ResultCache::default()));
    }
    let Ok(Version { format }) = serde_json::from_slice(text.as_bytes()) else { return Ok(None) };
    ensure!(
        format <= FORMAT,
        "{} is from a newer jetgov; upgrade, or delete it to start afresh",
        path.display()
    );
    Ok(serde_json::from_slice(text.as_bytes()).ok().map(|file: SettledFile| file.jobs))
}
