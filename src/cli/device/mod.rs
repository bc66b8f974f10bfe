//! The commands that need a board.

mod collect;
mod doctor;
mod limit;
mod name;
mod proxy;
mod restore;
mod run;
mod status;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use jetgov_daemon::board::jetson::Jetson;
use jetgov_daemon::board::machine::Machine;
use jetgov_daemon::board::{Board, DeviceSelector};
use jetgov_daemon::global::Global;
use jetgov_daemon::linux::{GovernArgs, die_of, govern, guardian};

use crate::job::Interrupted;
pub use crate::job::linux::observe;
use crate::job::linux::{self, JobOptions, ProcessRunner, ProcessRuntime, SpawnError, relay};
use crate::job::progress::ProgressPattern;

#[derive(Debug, clap::Subcommand)]
pub enum DeviceCommand {
    #[command(display_order = 1)]
    Run(run::RunArgs),
    #[command(display_order = 1)]
    Proxy(proxy::ProxyArgs),
    #[command(display_order = 2)]
    Collect(collect::CollectArgs),
    #[command(display_order = 6)]
    Govern(GovernArgs),
    #[command(display_order = 7)]
    Status(status::StatusArgs),
    #[command(display_order = 7)]
    Limit(limit::LimitArgs),
    #[command(display_order = 10)]
    Doctor(doctor::DoctorArgs),
    #[command(display_order = 11)]
    Restore(restore::RestoreArgs),
    /// Put the clock back once stdin closes; jetgov starts this itself
    #[command(hide = true)]
    Guard,
    /// Pass a job's output on, and report its progress; jetgov starts this itself
    #[command(hide = true)]
    Relay {
        socket: PathBuf,
        pattern: ProgressPattern,
        #[arg(long)]
        behind: Option<i32>,
        #[arg(long)]
        frames: bool,
    },
}

pub fn dispatch(command: DeviceCommand, global: &Global) -> Result<ExitCode> {
    match command {
        DeviceCommand::Run(args) => run::execute(&args, global),
        DeviceCommand::Proxy(args) => proxy::execute(&args, global),
        DeviceCommand::Collect(args) => collect::execute(&args, global),
        DeviceCommand::Govern(args) => govern(&args, global),
        DeviceCommand::Status(args) => status::execute(&args, global),
        DeviceCommand::Limit(args) => limit::execute(&args, global),
        DeviceCommand::Doctor(args) => doctor::execute(&args, global),
        DeviceCommand::Restore(_) => restore::execute(global),
        DeviceCommand::Guard => guardian::watch(&global.root).map(|()| ExitCode::SUCCESS),
        DeviceCommand::Relay { socket, mut pattern, behind, frames } => {
            pattern.counts_frames = frames;
            relay::pass_on(&socket, pattern, behind).map(|()| ExitCode::SUCCESS)
        }
    }
}

/// How to exit after `error` has been printed.
pub fn exit_after(error: &anyhow::Error) -> ExitCode {
    if let Some(Interrupted(signal)) = error.downcast_ref() {
        die_of(*signal);
    }
    error.downcast_ref().map_or(ExitCode::FAILURE, |error: &SpawnError| error.exit_code().into())
}

pub fn runner(
    words: &[OsString],
    progress: Option<&ProgressPattern>,
    global: &Global,
) -> Result<ProcessRunner> {
    Ok(ProcessRunner {
        runtime: ProcessRuntime::new(global.selector())?,
        words: words.to_vec(),
        options: JobOptions {
            stdout_to_stderr: global.json,
            progress: progress.cloned(),
            ..JobOptions::default()
        },
    })
}

/// The board and its power mode, as far as they can be told.
pub fn identity(global: &Global) -> (Option<String>, Option<String>) {
    // A laptop's own card is not what a prediction is for, unless it was chosen.
    let device = match global.selector() {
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
