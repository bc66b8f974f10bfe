//! Stands in for `device` where there can be no Jetson.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use jetgov_daemon::board::DeviceSelector;
use jetgov_daemon::global::Global;
use jetgov_daemon::status::Status;

use crate::job::progress::ProgressPattern;
use crate::sim::Simulator;

const NOT_HERE: &str = "this needs the Jetson itself; on this machine use demo, train, predict, \
    plan, compare on a dataset, or history and monitor on a file";

#[derive(Debug, clap::Subcommand)]
pub enum DeviceCommand {
    #[command(hide = true, aliases = ["proxy", "collect", "govern", "status", "limit", "restore", "doctor"])]
    Run {
        #[arg(allow_hyphen_values = true)]
        ignored: Vec<OsString>,
    },
}

pub fn dispatch(_: DeviceCommand, _: &Global) -> Result<ExitCode> {
    bail!(NOT_HERE)
}

pub fn exit_after(_: &anyhow::Error) -> ExitCode {
    ExitCode::FAILURE
}

pub fn runner(_: &[OsString], _: Option<&ProgressPattern>, _: &Global) -> Result<Simulator> {
    bail!(NOT_HERE)
}

pub fn observe(
    _: &DeviceSelector,
    _: Duration,
    _: Option<Duration>,
    _: &mut dyn FnMut(Duration, &Status) -> Result<()>,
) -> Result<()> {
    bail!(NOT_HERE)
}

pub fn identity(_: &Global) -> (Option<String>, Option<String>) {
    (None, None)
}

pub struct NewFile;

impl NewFile {
    pub fn at(_: &Path) -> Self {
        Self
    }

    pub fn hand_over(&mut self) {}
}
