//! /var/lib/jetgov: where jobs settled, and what refinement measured on the way, as a dataset.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::dataset::{self, Row};
use crate::files;
use crate::policy::{ResultCache, SearchResult};

const FORMAT: u32 = 1;
/// Beyond this the oldest curves go.
const MOST_ROWS: usize = 600;

#[derive(Serialize, Deserialize)]
struct SettledFile {
    format: u32,
    jobs: ResultCache,
}

pub struct StateDir(PathBuf);

impl StateDir {
    pub fn new(root: &Path) -> Self {
        Self(root.join("var/lib/jetgov"))
    }

    /// A file that can't be read costs only a search, and is reported when that is to be kept.
    pub fn recall(&self) -> ResultCache {
        self.cache().unwrap_or_default()
    }

    /// Gives a warning for each lesson that could not be kept.
    pub fn keep_all(&self, results: Vec<SearchResult>) -> impl Iterator<Item = String> {
        let errors = results.into_iter().filter_map(|result| self.keep(result).err());
        errors.map(|error| format!("the settled clock will not be remembered: {error:#}"))
    }

    fn cache(&self) -> Result<ResultCache> {
        let path = self.0.join("settled.json");
        if !path.exists() {
            return Ok(ResultCache::default());
        }
        let stored = serde_json::from_str::<SettledFile>(&files::read_text(&path, 1 << 20)?).ok();
        stored.filter(|stored| stored.format == FORMAT).map(|stored| stored.jobs).with_context(
            || {
                format!(
                    "{} is damaged or from a newer jetgov; delete it to start afresh",
                    path.display()
                )
            },
        )
    }

    fn keep(&self, result: SearchResult) -> Result<()> {
        let name = self.0.display();
        fs::create_dir_all(&self.0)
            .with_context(|| format!("cannot make {name}; use the service or sudo"))?;
        let dataset = self.0.join("learnt.csv");
        let mut rows = if dataset.exists() { dataset::read_rows(&dataset)? } else { Vec::new() };
        // A job is searched again because it has changed, so the older rows no longer hold.
        let curve = |row: &Row| (row.workload.to_lowercase(), row.features, row.platform.clone());
        let superseded = result.rows.first().map(curve);
        rows.retain(|row| Some(curve(row)) != superseded);
        rows.extend(result.rows);
        if let Some(cut) = rows.len().checked_sub(MOST_ROWS + 1).map(|last| curve(&rows[last])) {
            let first_kept =
                rows.iter().rposition(|row| curve(row) == cut).map_or(0, |last| last + 1);
            rows.drain(..first_kept);
        }
        dataset::write_rows(&dataset, &rows)?;
        // Users train on it without root.
        fs::set_permissions(&dataset, fs::Permissions::from_mode(0o644))?;

        let mut jobs = self.cache()?;
        jobs.keep(result.settled);
        files::write_whole(
            &self.0.join("settled.json"),
            &serde_json::to_vec(&SettledFile { format: FORMAT, jobs })?,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mhz;
    use crate::units::{Joules, Setting};

    #[test]
    fn a_new_search_replaces_its_curve_and_the_oldest_curves_go_whole() {
        let frozen = include_str!("../../../tests/fixtures/formats/settled-v1.json");
        let frozen: serde_json::Value = serde_json::from_str(frozen).unwrap();
        let root = tempfile::tempdir().unwrap();
        let state_dir = StateDir::new(root.path());
        let keep = |name: &str, count: u32| {
            let row = |step| Row {
                workload: name.to_owned(),
                setting: Setting::gpu(Some(mhz(300 + step))),
                energy_j: Joules(1.0),
                ..Row::default()
            };
            let settled = serde_json::from_value(frozen["jobs"][0].clone()).unwrap();
            state_dir.keep(SearchResult { settled, rows: (0..count).map(row).collect() }).unwrap();
            dataset::read_rows(&root.path().join("var/lib/jetgov/learnt.csv")).unwrap().len()
        };
        assert_eq!(
            [keep("a", 6), keep("a", 4), keep("b", 300), keep("c", 300), keep("d", 1)],
            [6, 4, 304, 600, 301]
        );
    }
}
