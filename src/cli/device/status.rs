//! `jetgov status`.

use std::process::ExitCode;

use anyhow::Result;
use jetgov_daemon::global::Global;
use jetgov_daemon::linux::RunDir;
use serde_json::json;

use crate::cli::output;
use crate::job::linux;
use crate::report;

/// Show the board, its clock, its power and its jobs; works without the service
#[derive(Debug, clap::Args)]
pub struct StatusArgs {
    /// Only ask whether the service answers, as a readiness check does; it may still lack a GPU
    #[arg(long)]
    ping: bool,
}

pub fn execute(args: &StatusArgs, global: &Global) -> Result<ExitCode> {
    if args.ping {
        let gpu_error = match linux::ping(&global.root)? {
            Ok(status) => status.card.and_then(|card| card.clocks_error),
            Err(error) => Some(format!("{error:#}")),
        };
        output::result(global, &json!({ "service": true, "gpu_error": gpu_error }), || {
            let lack = gpu_error.as_ref().map(|why| format!(", but can set no clock: {why}"));
            format!("the service answers{}", lack.unwrap_or_default())
        })?;
        return Ok(ExitCode::SUCCESS);
    }
    let status = linux::watched_status(&global.selector())?;
    status.power_error.as_ref().inspect(|error| log::warn!("{error}"));
    if !status.service && RunDir::new(&global.root).socket().exists() {
        let why = match linux::ping(&global.root) {
            Ok(Ok(served)) => format!("it governs other cards, {}", served.node),
            _ => "`jetgov doctor` tells why it is out of reach".to_owned(),
        };
        log::warn!("the service's jobs are not shown; {why}");
    }
    output::result(global, &status, || report::status::text(&status))?;
    Ok(ExitCode::SUCCESS)
}
