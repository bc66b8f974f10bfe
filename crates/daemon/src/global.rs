//! The flags that every command takes, and the device that they choose.

use std::path::PathBuf;

use crate::board::{DeviceSelector, Gpus};
use crate::config;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Global {
    /// Look for /sys, /proc/device-tree, /etc, /var/lib and /run under DIR
    #[arg(long, global = true, value_name = "DIR", default_value = "/", hide_default_value = true)]
    #[arg(env = "JETGOV_ROOT", hide_env_values = true)]
    pub root: PathBuf,
    /// The desktop or server cards to govern as one: `all`, or indexes or UUIDs, such as 0,2
    #[arg(long, global = true, value_name = "CARDS")]
    pub gpu: Option<Gpus>,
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
