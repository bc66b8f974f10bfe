//! The command line of `jetgovd`, which is also that of `jetgov govern`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use jetgov_core::types::BoardLimits;

use super::config_watch::ConfigWatch;
use super::server::Service;
use super::{RunDir, actuator, guardian};
use crate::board::jetson::Jetson;
use crate::config::Config;
use crate::flags::PolicyFlags;
use crate::global::Global;
use crate::{config, logging};

/// jetgov's service: sets the GPU clock for each job that reports on /run/jetgov/jetgov.sock
///
/// --max-temp and --max-clock hold with no job too. SIGHUP reads the config and the model again;
/// SIGTERM puts the clock back and stops.
#[derive(Debug, Parser)]
#[command(name = "jetgovd", version, max_term_width = 100, disable_help_subcommand = true)]
#[command(mut_args = |arg| if arg.is_global_set() { arg.help_heading(None) } else { arg })]
#[command(mut_arg("json", |arg| arg.help("Print one JSON document on stdout at the end")))]
pub struct DaemonCli {
    #[command(subcommand)]
    helper: Option<Helper>,
    #[command(flatten)]
    args: GovernArgs,
    #[command(flatten)]
    global: Global,
}

#[derive(Debug, clap::Subcommand)]
enum Helper {
    /// Put the clock back once stdin closes; the service starts this itself
    #[command(hide = true)]
    Guard,
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let DaemonCli { helper, args, global } = DaemonCli::parse();
    logging::init(global.verbose);
    let outcome = match helper {
        Some(Helper::Guard) => guardian::watch(&global.root).map(|()| ExitCode::SUCCESS),
        None => govern(&args, &global),
    };
    outcome.unwrap_or_else(|error| {
        log::error!("{error:#}");
        ExitCode::FAILURE
    })
}

/// Serve /run/jetgov/jetgov.sock, and set the clock for each job that reports there
///
/// --max-temp and --max-clock hold with no job too. SIGHUP reads the config and the model again;
/// SIGTERM puts the clock back and stops.
#[derive(Debug, clap::Args)]
pub struct GovernArgs {
    /// Only check the config and the model
    #[arg(long)]
    check: bool,
    /// Keep Prometheus metrics in this file, such as /var/lib/prometheus/node-exporter/jetgov.prom
    #[arg(long, value_name = "FILE")]
    metrics: Option<PathBuf>,
    /// Keep the power budget whatever runs, and not only while a job is governed
    #[arg(long)]
    power_budget_always: bool,
    /// Keep the cards' power limit and persistence mode whatever runs, and not only while a job is governed
    #[arg(long)]
    power_limit_always: bool,
    /// Read the config again whenever its folder changes, and start even if it has a mistake
    #[arg(long)]
    watch_config: bool,
    /// Record the whole module's energy by day, with no job too, for `jetgov history`
    #[arg(long)]
    record_board: bool,
    #[command(flatten)]
    policy: PolicyFlags,
}

impl GovernArgs {
    /// The flags outrank the file.
    fn over(&self, file: Config) -> Result<Config> {
        Ok(Config {
            defaults: self.policy.options()?.or(&file.defaults),
            power_budget_always: self.power_budget_always || file.power_budget_always,
            power_limit_always: self.power_limit_always || file.power_limit_always,
            record_board: self.record_board || file.record_board,
            metrics: self.metrics.clone().or(file.metrics),
            is_refused: file.is_refused,
        })
    }
}

pub fn govern(args: &GovernArgs, global: &Global) -> Result<ExitCode> {
    // The watch begins first, so that no change is missed.
    let watch =
        (args.watch_config && !args.check).then(|| ConfigWatch::start(&global.root)).transpose()?;
    let selector = global.selector();
    let read = || {
        // A slip in a file's name must not lift every limit, with nobody there to see it.
        let file = config::file(&global.root);
        ensure!(
            !args.watch_config || file.exists(),
            "{} is missing; for the defaults, make it an empty file",
            file.display()
        );
        let config = args.over(config::load_all(&global.root)?)?;
        ensure!(
            !config.power_budget_always || config.defaults.limits.power_budget_w.is_some(),
            "there is no power budget to keep always; give one, as in --power-budget 25W, or \
             power_budget = \"25W\" in the config"
        );
        ensure!(
            !config.power_limit_always || config.defaults.power_limit_w.is_some(),
            "there is no power limit to keep always; give one, as in --power-limit 220W, or \
             power_limit = \"220W\" in the config"
        );
        ensure!(
            !config.power_limit_always || Jetson::discovered(&selector).is_none(),
            "only desktop and server cards have a power limit; on a Jetson use power_budget and \
             power_budget_always"
        );
        check_limits(global, config.defaults.limits)?;
        if global.selector().gpu != selector.gpu {
            log::warn!("the choice of cards changes only when the service is restarted");
        }
        Ok(config)
    };
    let first = read().or_else(|error| match only_limits(args, global) {
        Some(config) if !args.check => {
            let limits = config.standing_names().into_iter().map(|name| name + ", and ");
            log::error!("starting with only {}the defaults: {error:#}", String::from_iter(limits));
            Ok(config)
        }
        _ => Err(error),
    })?;
    if let Some(file) =
        first.metrics.as_ref().filter(|file| file.extension() != Some("prom".as_ref()))
    {
        log::warn!(
            "node_exporter will not read {}; give the metrics file a name that ends in .prom",
            file.display()
        );
    }
    if args.check {
        first.metrics.as_deref().map(check_place).transpose()?;
        log::info!("the config and the model are good; {}", first.reach());
    } else {
        Service::open(&selector, first)?.serve(read, watch)?;
    }
    if global.json {
        writeln!(std::io::stdout(), "{:#}", serde_json::json!({ "ok": true }))
            .context("cannot write to stdout")?;
    }
    Ok(ExitCode::SUCCESS)
}

fn check_limits(global: &Global, limits: BoardLimits) -> Result<()> {
    actuator(&global.selector(), RunDir::new(&global.root)).check_limits(limits)
}

/// A battery or a sealed box relies on them, so a mistake in another key must not keep the service from
/// starting. Nor must it where the service can wait for the mistake to be mended.
fn only_limits(args: &GovernArgs, global: &Global) -> Option<Config> {
    let mut file = Config { is_refused: true, ..config::load_limits(&global.root) };
    check_limits(global, args.policy.limits()).ok()?;
    if check_limits(global, file.defaults.limits).is_err() {
        file.defaults.limits.max_clock_hz = None;
    }
    let mut config = args.over(file).ok()?;
    config.power_limit_always &= Jetson::discovered(&global.selector()).is_none();
    (args.watch_config || !config.standing_names().is_empty()).then_some(config)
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
