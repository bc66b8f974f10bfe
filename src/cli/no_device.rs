//! Stands in for `device` where there can be no Jetson.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};

use super::Global;
use crate::board::DeviceSelector;
use crate::service::Status;
use crate::service::replay::Replay;

const NOT_HERE: &str = "this needs the Jetson itself; on this machine use demo, train, predict, \
    plan, compare on a dataset, or monitor on a file";

#[derive(Debug, clap::Subcommand)]
pub enum DeviceCommand {
    #[command(hide = true, aliases = ["collect", "govern", "status", "restore", "doctor"])]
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

pub fn runner(_: &[OsString], _: &Global) -> Result<Replay> {
    bail!(NOT_HERE)
}

pub fn selector(global: &Global) -> DeviceSelector {
    DeviceSelector { root: global.root.clone(), gpu: global.gpu.clone() }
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
