//! board/DAY.json: what the whole board used on one local day.
//!
//! The disk gets the present day only now and then. A fresher copy lies in memory, under /run.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use chrono::NaiveDate;
use jetgov_core::outcome::BoardUse;
use jetgov_core::types::Cost;
use serde::{Deserialize, Serialize};

use crate::files;

const FORMAT: u32 = 1;
const LIMIT_BYTES: u64 = 1 << 16;
/// The fresher copy, under the root.
pub const FRESH_FILE: &str = "run/jetgov/board.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BoardDay {
    format: u32,
    pub day: NaiveDate,
    /// The rails that the energy is summed from.
    pub rails: Vec<String>,
    #[serde(flatten)]
    pub used: BoardUse,
}

impl BoardDay {
    pub fn new(day: NaiveDate) -> Self {
        Self { format: FORMAT, day, rails: Vec::new(), used: BoardUse::default() }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let (text, name) = (files::read_text(path, LIMIT_BYTES)?, path.display());
        let day = serde_json::from_str(&text).ok().filter(Self::is_plausible);
        let day = day.with_context(|| format!("{name} is damaged, or from a newer jetgov"))?;
        ensure!(day.format <= FORMAT, "{name} is from a newer jetgov; upgrade to count it");
        Ok(day)
    }

    fn is_plausible(&self) -> bool {
        let BoardUse { jobs, other_work, idle, limited_s } = &self.used;
        let figures =
            [jobs, other_work, idle].map(|Cost { time_s, energy_j }| [*time_s, energy_j.0]);
        figures.as_flattened().iter().chain(limited_s.values()).all(|it| (0.0..1e12).contains(it))
    }

    /// Of two copies of a day, the one that has seen more.
    pub fn fuller(self, other: Self) -> Self {
        if other.used.total().time_s > self.used.total().time_s { other } else { self }
    }
}

/// `state` is a folder like /var/lib/jetgov.
pub fn folder_in(state: &Path) -> PathBuf {
    state.join("board")
}

pub fn file_in(state: &Path, day: NaiveDate) -> PathBuf {
    folder_in(state).join(format!("{day}.json"))
}

pub fn files_in(state: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder_in(state)).into_iter().flatten().flatten().map(|it| it.path());
    paths.filter(|path| path.extension() == Some("json".as_ref())).collect()
}
