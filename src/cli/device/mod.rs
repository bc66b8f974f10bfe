//! The commands that need a board.

mod collect;
pub mod config;
mod doctor;
mod govern;
mod options;
mod restore;
mod run;
mod status;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;

use super::{Global, output};
use crate::board::jetson::Jetson;
use crate::board::machine::Machine;
use crate::board::{Board, DeviceSelector};
pub use crate::service::linux::observe;
use crate::service::linux::{self, JobCommand, ProcessRunner, SpawnError, guardian};
use crate::service::{Interrupted, JobRunner};

#[derive(Debug, clap::Subcommand)]
pub enum DeviceCommand {
    #[command(display_order = 1)]
    Run(run::RunArgs),
    #[command(display_order = 2)]
    Collect(collect::CollectArgs),
    #[command(display_order = 6)]
    Govern(govern::GovernArgs),
    #[command(display_order = 7)]
    Status(status::StatusArgs),
    #[command(display_order = 10)]
    Doctor(doctor::DoctorArgs),
    #[command(display_order = 11)]
    Restore(restore::RestoreArgs),
    /// Put the clock back once stdin closes; jetgov starts this itself
    #[command(hide = true)]
    Guard,
}

pub fn dispatch(command: DeviceCommand, global: &Global) -> Result<ExitCode> {
    match command {
        DeviceCommand::Run(args) => run::execute(&args, global),
        DeviceCommand::Collect(args) => collect::execute(&args, global),
        DeviceCommand::Govern(args) => govern::execute(&args, global),
        DeviceCommand::Status(_) => status::execute(global),
        DeviceCommand::Doctor(args) => doctor::execute(&args, global),
        DeviceCommand::Restore(_) => restore::execute(global),
        DeviceCommand::Guard => guardian::watch(&global.root).map(|()| ExitCode::SUCCESS),
    }
}

/// How to exit after `error` has been printed.
pub fn exit_after(error: &anyhow::Error) -> ExitCode {
    if let Some(Interrupted(signal)) = error.downcast_ref() {
        linux::die_of(*signal);
    }
    error.downcast_ref().map_or(ExitCode::FAILURE, |error: &SpawnError| error.exit_code().into())
}

pub fn selector(global: &Global) -> DeviceSelector {
    DeviceSelector {
        root: global.root.clone(),
        gpu: global.gpu.clone().or_else(|| config::gpu(&global.root)),
    }
}

fn live(words: &[OsString], global: &Global) -> Result<ProcessRunner> {
    let command = JobCommand { words: words.to_vec(), stdout_to_stderr: global.json };
    ProcessRunner::new(selector(global), command, config::load, |line| output::note(line))
}

pub fn runner(words: &[OsString], global: &Global) -> Result<impl JobRunner + use<>> {
    live(words, global)
}

/// The board and its power mode, as far as they can be told.
pub fn identity(global: &Global) -> (Option<String>, Option<String>) {
    // A laptop's own card is not what a prediction is for, unless it was chosen.
    let device = match selector(global) {
        DeviceSelector { root, gpu: None } => Jetson::new(&root).discover().ok(),
        selector => Machine::new(&selector).discover().ok(),
    };
    device.map(|device| (device.name, device.power_mode.map(|mode| mode.name))).unwrap_or_default()
}

/// A file that jetgov may be about to make, and that under sudo should belong to the user.
pub struct NewFile(Option<PathBuf>);

impl NewFile {
    pub fn at(path: &Path) -> Self {
        Self(path.symlink_metadata().is_err().then(|| path.to_owned()))
    }

    pub fn hand_over(&mut self) {
        self.0.take().inspect(|path| linux::hand_over(path));
    }
}
