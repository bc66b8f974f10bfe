//! /var/lib/jetgov: where jobs settled, and what refinement measured on the way, as a dataset.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::dataset::Appender;
use crate::files;
use crate::policy::{Lesson, Memory};

const FORMAT: u32 = 1;
/// At this size the dataset takes the place of the older one, and a new one begins.
const DATASET_BYTES: u64 = 128 << 10;

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    jobs: Memory,
}

pub struct Notebook(PathBuf);

impl Notebook {
    pub fn new(root: &Path) -> Self {
        Self(root.join("var/lib/jetgov"))
    }

    /// A file that can't be read costs only a search, and is reported when that is to be kept.
    pub fn recall(&self) -> Memory {
        self.memory().unwrap_or_default()
    }

    /// Gives a warning for each lesson that could not be kept.
    pub fn keep_all(&self, lessons: Vec<Lesson>) -> impl Iterator<Item = String> {
        let errors = lessons.into_iter().filter_map(|lesson| self.keep(lesson).err());
        errors.map(|error| format!("the settled clock will not be remembered: {error:#}"))
    }

    fn memory(&self) -> Result<Memory> {
        let path = self.0.join("settled.json");
        if !path.exists() {
            return Ok(Memory::default());
        }
        let stored = serde_json::from_str::<Stored>(&files::read_text(&path, 1 << 20)?).ok();
        stored.filter(|stored| stored.format == FORMAT).map(|stored| stored.jobs).with_context(
            || {
                format!(
                    "{} is damaged or from a newer jetgov; delete it to start afresh",
                    path.display()
                )
            },
        )
    }

    fn keep(&self, lesson: Lesson) -> Result<()> {
        let name = self.0.display();
        fs::create_dir_all(&self.0)
            .with_context(|| format!("cannot make {name}; use the service or sudo"))?;
        let dataset = self.0.join("learnt.csv");
        if dataset.metadata().is_ok_and(|file| file.len() >= DATASET_BYTES) {
            fs::rename(&dataset, self.0.join("learnt-older.csv"))?;
        }
        let rails: Vec<_> =
            lesson.rows.iter().take(1).flat_map(|row| row.rail_j.keys().cloned()).collect();
        let (mut appender, _) = Appender::open(&dataset, &rails)?;
        lesson.rows.iter().try_for_each(|row| appender.append(row))?;
        // Users train on it without root.
        fs::set_permissions(&dataset, fs::Permissions::from_mode(0o644))?;

        let mut jobs = self.memory()?;
        jobs.keep(lesson.settled);
        files::write_whole(
            &self.0.join("settled.json"),
            &serde_json::to_vec(&Stored { format: FORMAT, jobs })?,
        )
    }
}
