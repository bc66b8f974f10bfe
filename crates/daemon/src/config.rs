//! /etc/jetgov/config.toml: the defaults of the service, and of a `run` without it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jetgov_core::governor::Options;
use jetgov_core::types::{BoardLimits, Watts};

use crate::board::Gpus;
use crate::files;
use crate::flags::PolicyFlags;
use crate::words::Describe;

const FOLDER: &str = "etc/jetgov";
const FILE: &str = "config.toml";

/// What the service is started with, and reads anew on SIGHUP.
#[derive(Default)]
pub struct Config {
    pub defaults: Options,
    pub power_budget_always: bool,
    pub power_limit_always: bool,
    pub record_board: bool,
    pub metrics: Option<PathBuf>,
    /// The file has a mistake, so this holds only the flags and the file's limits.
    pub is_refused: bool,
}

impl Config {
    /// The limits that hold with no job too.
    pub fn standing_limits(&self) -> BoardLimits {
        let limits = self.defaults.limits;
        BoardLimits {
            power_budget_w: limits.power_budget_w.filter(|_| self.power_budget_always),
            ..limits
        }
    }

    /// The cards' own power limit, if it holds with no job too.
    pub fn standing_power_limit(&self) -> Option<Watts> {
        self.defaults.power_limit_w.filter(|_| self.power_limit_always)
    }

    /// Names what holds with no job too.
    pub fn standing_names(&self) -> Vec<String> {
        let limits = self.standing_limits().each().map(|limit| limit.kind().describe());
        let of_cards = self.standing_power_limit().map(|_| "each card's power limit".to_owned());
        limits.chain(of_cards).collect()
    }

    /// What the settings apply to, for people.
    pub fn reach(&self) -> String {
        let standing = self.standing_names();
        match standing.len() {
            0 => "they apply only to jobs that jetgov governs".to_owned(),
            count => format!(
                "{} {} whatever runs, and the rest only to jobs that jetgov governs",
                standing.join(" and "),
                if count == 1 { "applies" } else { "apply" }
            ),
        }
    }
}

pub fn folder(root: &Path) -> PathBuf {
    root.join(FOLDER)
}

pub fn file(root: &Path) -> PathBuf {
    folder(root).join(FILE)
}

/// The cards that the config names. What is wrong with the file is for [`load`] to say.
pub fn gpu(root: &Path) -> Option<Gpus> {
    let path = file(root);
    // The limits that outlast a mistake elsewhere in the file need their cards.
    let lines =
        files::read_toml(&path).map_or_else(|_| files::read_toml_lines(&path), |it| vec![it]);
    lines.into_iter().find_map(|line: PolicyFlags| line.card)
}

/// Loads only the limits, which a mistake elsewhere in the file must not lift.
pub fn load_limits(root: &Path) -> Config {
    let lines: Vec<PolicyFlags> = files::read_toml_lines(&file(root));
    let defaults = Options {
        limits: lines
            .iter()
            .map(PolicyFlags::limits)
            .fold(BoardLimits::default(), BoardLimits::and),
        power_limit_w: lines.iter().find_map(|line| line.power_limit),
        ..Options::default()
    };
    let power_budget_always = lines.iter().any(|line| line.power_budget_always);
    let power_limit_always = lines.iter().any(|line| line.power_limit_always);
    Config { defaults, power_budget_always, power_limit_always, ..Config::default() }
}

pub fn load(root: &Path) -> Result<Options> {
    Ok(load_all(root)?.defaults)
}

pub fn load_all(root: &Path) -> Result<Config> {
    let path = file(root);
    if path.symlink_metadata().is_err() {
        return Ok(Config::default());
    }
    let mut flags: PolicyFlags = files::read_toml(&path)?;
    flags.model = flags.model.map(|model| {
        let under_root = model.strip_prefix("/").map(|relative| root.join(relative)).ok();
        under_root.filter(|path| path.exists()).unwrap_or_else(|| folder(root).join(&model))
    });
    let metrics = flags.metrics.take().map(|file| {
        let under_root = file.strip_prefix("/").map(|relative| root.join(relative)).ok();
        let has_folder = |path: &PathBuf| path.parent().is_some_and(Path::exists);
        under_root.filter(has_folder).unwrap_or_else(|| folder(root).join(&file))
    });
    let defaults = flags.options().with_context(|| path.display().to_string())?;
    let PolicyFlags { power_budget_always, power_limit_always, record_board, .. } = flags;
    Ok(Config {
        defaults,
        power_budget_always,
        power_limit_always,
        record_board,
        metrics,
        is_refused: false,
    })
}
