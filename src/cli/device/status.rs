//! `jetgov status`.

use std::process::ExitCode;

use anyhow::Result;

use crate::cli::{Global, output};
use crate::report;
use crate::service::linux;

/// Show the board, its clock and its power; works without the service
#[derive(Debug, clap::Args)]
pub struct StatusArgs {}

pub fn execute(global: &Global) -> Result<ExitCode> {
    let status = linux::status(&super::selector(global))?;
    status.power_error.as_ref().inspect(|error| output::warn(error));
    output::result(global, &status, || report::status::text(&status))?;
    Ok(ExitCode::SUCCESS)
}
