//! `jetgov doctor`.

mod snapshot;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::cli::Global;

/// Save the board's system files as a tree that --root opens
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A new or empty folder
    #[arg(long, value_name = "DIR")]
    snapshot: PathBuf,
}

pub fn execute(args: &Args, global: &Global) -> Result<ExitCode> {
    snapshot::save(&args.snapshot, global).map(|()| ExitCode::SUCCESS)
}
