//! `jetgov restore`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use jetgov_daemon::global::Global;
use jetgov_daemon::linux::guardian;
use serde_json::json;

use crate::cli::output;
use crate::job::linux;

/// Put back the limits that a killed jetgov left changed; harmless when there are none
#[derive(Debug, clap::Args)]
pub struct RestoreArgs {}

pub fn execute(global: &Global) -> Result<ExitCode> {
    // With no job, all that the service holds is a standing limit, which is meant to stay.
    let is_standing = linux::status(&global.selector()).is_ok_and(|status| {
        let keeps_power_limit = status.card.is_some_and(|card| card.power_limit_w.is_some());
        status.jobs == 0 && (status.board_limits.in_force || keeps_power_limit)
    });
    let repairs = match is_standing {
        true => Vec::new(),
        false => guardian::restore(&global.root, Duration::from_millis(500))?,
    };
    output::result(global, &json!({ "restored": repairs }), || match repairs.as_slice() {
        [] => "nothing to restore".to_owned(),
        repairs => repairs.iter().map(|repair| format!("{repair}\n")).collect(),
    })?;
    Ok(ExitCode::SUCCESS)
}
