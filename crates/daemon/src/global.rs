//! The flags that every command takes, and the device that they choose.

use std::path::PathBuf;

use crate::board::{DeviceSelector, Gpu};
use crate::config;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Global {
    /// Look for /sys, /proc/device-tree, /etc, /var/lib and /run under DIR
    #[arg(long, global = true, value_name = "DIR", default_value = "/", hide_default_value = true)]
    pub root: PathBuf,
    /// The desktop or server card, by index or UUID, where there are several
    #[arg(long, global = true, value_name = "CARD")]
    pub gpu: Option<Gpu>,
    /// Print one JSON document on stdout; a job's stdout goes to stderr
    #[arg(long, global = true)]
    pub json: bool,
    /// Also log why each clock is set, and which of a job's events are malformed
    #[arg(short, long, global = true)]
    pub verbose: bool,
}

impl Global {
    pub fn selector(&self) -> DeviceSelector {
        let gpu = self.gpu.clone().or_else(|| config::gpu(&self.root));
        DeviceSelector { root: self.root.clone(), gpu }
    }
}
