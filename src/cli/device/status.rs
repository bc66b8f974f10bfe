//! `jetgov status`.

use std::process::ExitCode;

use anyhow::Result;
use jetgov_daemon::global::Global;
use jetgov_daemon::linux::RunDir;

use crate::cli::output;
use crate::job::linux;
use crate::report;

/// Show the board, its clock, its power and its jobs; works without the service
#[derive(Debug, clap::Args)]
pub struct StatusArgs {}

pub fn execute(global: &Global) -> Result<ExitCode> {
    let status = linux::watched_status(&global.selector())?;
    status.power_error.as_ref().inspect(|error| log::warn!("{error}"));
    if !status.service && RunDir::new(&global.root).socket().exists() {
        log::warn!(
            "the service's jobs are not shown; `jetgov doctor` tells why it is out of reach"
        );
    }
    output::result(global, &status, || report::status::text(&status))?;
    Ok(ExitCode::SUCCESS)
}
