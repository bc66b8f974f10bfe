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
use crate::board::{Board, Place};
pub use crate::service::linux::observe;
use crate::service::linux::{self, JobCommand, Live, SpawnError, guardian};
use crate::service::{Host, Interrupted};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    #[command(display_order = 1)]
    Run(run::Args),
    #[command(display_order = 2)]
    Collect(collect::Args),
    #[command(display_order = 6)]
    Govern(govern::Args),
    #[command(display_order = 7)]
    Status(status::Args),
    #[command(display_order = 10)]
    Doctor(doctor::Args),
    #[command(display_order = 11)]
    Restore(restore::Args),
    /// Put the clock back once stdin closes; jetgov starts this itself
    #[command(hide = true)]
    Guard,
}

pub fn dispatch(command: Command, global: &Global) -> Result<ExitCode> {
    match command {
        Command::Run(args) => run::execute(&args, global),
        Command::Collect(args) => collect::execute(&args, global),
        Command::Govern(args) => govern::execute(&args, global),
        Command::Status(_) => status::execute(global),
        Command::Doctor(args) => doctor::execute(&args, global),
        Command::Restore(_) => restore::execute(global),
        Command::Guard => guardian::watch(&global.root).map(|()| ExitCode::SUCCESS),
    }
}

/// How to exit after `error` has been printed.
pub fn exit_after(error: &anyhow::Error) -> ExitCode {
    if let Some(Interrupted(signal)) = error.downcast_ref() {
        linux::die_of(*signal);
    }
    error.downcast_ref().map_or(ExitCode::FAILURE, |error: &SpawnError| error.exit_code().into())
}

pub fn place(global: &Global) -> Place {
    Place {
        root: global.root.clone(),
        gpu: global.gpu.clone().or_else(|| config::gpu(&global.root)),
    }
}

fn live(words: &[OsString], global: &Global) -> Result<Live> {
    let command = JobCommand { words: words.to_vec(), stdout_to_stderr: global.json };
    Live::new(place(global), command, config::load, |line| output::note(line))
}

pub fn host(words: &[OsString], global: &Global) -> Result<impl Host + use<>> {
    live(words, global)
}

/// The board and its power mode, as far as they can be told.
pub fn identity(global: &Global) -> (Option<String>, Option<String>) {
    // A laptop's own card is not what a prediction is for, unless it was chosen.
    let survey = match place(global) {
        Place { root, gpu: None } => Jetson::new(&root).survey().ok(),
        place => Machine::new(&place).survey().ok(),
    };
    survey.map(|survey| (survey.name, survey.power_mode.map(|mode| mode.name))).unwrap_or_default()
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
