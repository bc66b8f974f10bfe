//! `jetgov govern`.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::config;
use super::options::PolicyFlags;
use crate::cli::{Global, output};
use crate::service::linux::Server;

/// Serve /run/jetgov/jetgov.sock, and set the clock for each job that reports there
///
/// SIGHUP reads the config and the model again; SIGTERM puts the clock back and stops.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only check the config and the model
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    policy: PolicyFlags,
}

pub fn execute(args: &Args, global: &Global) -> Result<ExitCode> {
    let defaults = || Ok(args.policy.options()?.or(&config::load(&global.root)?));
    let first = defaults()?;
    if args.check {
        output::note("the config and the model are good");
    } else {
        Server::open(&global.root, first, |line| output::note(line))?.serve(defaults)?;
    }
    if global.json {
        output::json(&json!({ "ok": true }))?;
    }
    Ok(ExitCode::SUCCESS)
}
