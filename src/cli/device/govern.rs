//! `jetgov govern`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::config;
use super::options::PolicyFlags;
use crate::cli::{Global, output};
use crate::service::linux::{Config, Server};

/// Serve /run/jetgov/jetgov.sock, and set the clock for each job that reports there
///
/// SIGHUP reads the config and the model again; SIGTERM puts the clock back and stops.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only check the config and the model
    #[arg(long)]
    check: bool,
    /// Keep Prometheus metrics in this file, such as /var/lib/prometheus/node-exporter/jetgov.prom
    #[arg(long, value_name = "FILE")]
    metrics: Option<PathBuf>,
    #[command(flatten)]
    policy: PolicyFlags,
}

pub fn execute(args: &Args, global: &Global) -> Result<ExitCode> {
    let read = || {
        let (flags, file) = (args.policy.options()?, config::load_all(&global.root)?);
        Ok(Config {
            defaults: flags.or(&file.defaults),
            metrics: args.metrics.clone().or(file.metrics),
        })
    };
    let first = read()?;
    if args.check {
        output::note("the config and the model are good");
    } else {
        Server::open(&super::place(global), first, |line| output::note(line))?.serve(read)?;
    }
    if global.json {
        output::json(&json!({ "ok": true }))?;
    }
    Ok(ExitCode::SUCCESS)
}
