//! `jetgov govern`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use serde_json::json;

use super::config;
use super::options::PolicyFlags;
use crate::cli::{Global, output};
use crate::service::linux::{Config, Server};

/// Serve /run/jetgov/jetgov.sock, and set the clock for each job that reports there
///
/// SIGHUP reads the config and the model again; SIGTERM puts the clock back and stops.
#[derive(Debug, clap::Args)]
pub struct GovernArgs {
    /// Only check the config and the model
    #[arg(long)]
    check: bool,
    /// Keep Prometheus metrics in this file, such as /var/lib/prometheus/node-exporter/jetgov.prom
    #[arg(long, value_name = "FILE")]
    metrics: Option<PathBuf>,
    #[command(flatten)]
    policy: PolicyFlags,
}

pub fn execute(args: &GovernArgs, global: &Global) -> Result<ExitCode> {
    let read = || {
        let (flags, file) = (args.policy.options()?, config::load_all(&global.root)?);
        Ok(Config {
            defaults: flags.or(&file.defaults),
            metrics: args.metrics.clone().or(file.metrics),
        })
    };
    let first = read()?;
    if let Some(file) =
        first.metrics.as_ref().filter(|file| file.extension() != Some("prom".as_ref()))
    {
        output::warn(format_args!(
            "node_exporter will not read {}; give the metrics file a name that ends in .prom",
            file.display()
        ));
    }
    if args.check {
        first.metrics.as_deref().map(check_place).transpose()?;
        output::note("the config and the model are good");
    } else {
        Server::open(&super::selector(global), first, |line| output::note(line))?.serve(read)?;
    }
    if global.json {
        output::json(&json!({ "ok": true }))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Whether it may write there is not checked: the service may be another user.
fn check_place(metrics: &Path) -> Result<()> {
    let name = metrics.display();
    ensure!(
        !metrics.is_dir(),
        "{name} is a folder; name a metrics file in it, such as jetgov.prom"
    );
    ensure!(
        metrics.with_file_name(".").is_dir(),
        "the folder of the metrics file {name} does not exist; create it, or name another file"
    );
    Ok(())
}
