//! The flags that choose curves from datasets.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, bail};
use jetgov_core::types::Platform;
use jetgov_daemon::words::Describe;

use crate::dataset::{self, Curve};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Choice of curves")]
pub struct DataFlags {
    /// Sum these rails' energies instead; the shipped curves have VDD_GPU_SOC+VDD_CPU_CV
    #[arg(long, value_name = "A+B")]
    rails: Option<String>,
    /// Use only the curves of this board, such as agx-orin
    #[arg(long, value_name = "NAME")]
    board: Option<String>,
    /// Use only the curves of this power mode, such as MAXN
    #[arg(long, value_name = "NAME")]
    power_mode: Option<String>,
}

impl DataFlags {
    /// The chosen curves: at least one, and all of one platform. Prints the warnings.
    pub fn load(&self, paths: &[PathBuf]) -> Result<Vec<Curve>> {
        let curves = self.load_any(paths)?;
        dataset::single_platform(&curves)?;
        Ok(curves)
    }

    /// The chosen curves, of whatever platforms.
    pub fn load_any(&self, paths: &[PathBuf]) -> Result<Vec<Curve>> {
        let rails = self.rails.as_deref().map(dataset::rail_labels);
        let mut passed_over = BTreeSet::new();
        let loaded = dataset::load_where(paths, rails.as_deref(), |platform| {
            let wanted = self.wants(platform);
            if !wanted {
                passed_over.insert(platform.describe());
            }
            wanted
        })?;
        loaded.warnings.iter().for_each(|warning| log::warn!("{warning}"));
        if loaded.curves.is_empty() && !passed_over.is_empty() {
            let found = Vec::from_iter(passed_over.into_iter().take(5)).join("), (");
            bail!("no curve matches --board and --power-mode; choose from ({found})");
        }
        Ok(loaded.curves)
    }

    pub fn or_power_mode(&self, mode: Option<String>) -> Self {
        Self { power_mode: self.power_mode.clone().or(mode), ..self.clone() }
    }

    /// The flags, as they were given.
    pub fn describe(&self) -> Vec<String> {
        let flags =
            [("rails", &self.rails), ("board", &self.board), ("power-mode", &self.power_mode)];
        let given = flags.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        given.flat_map(|(name, value)| [format!("--{name}"), value.clone()]).collect()
    }

    fn wants(&self, platform: &Platform) -> bool {
        let matches = |flag: &Option<String>, name: &Option<String>| match (flag, name) {
            (None, _) => true,
            (Some(flag), name) => name.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(flag)),
        };
        matches(&self.board, &platform.board) && matches(&self.power_mode, &platform.power_mode)
    }
}
