//! Each command has one file, which parses its flags, calls the library and prints the result.

mod compare;
mod data;
mod demo;
#[cfg_attr(not(target_os = "linux"), path = "no_device.rs")]
mod device;
mod features;
mod goal;
mod history;
mod in_use;
mod manual;
mod monitor;
mod output;
mod plan;
mod predict;
mod train;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{Parser, Subcommand};
use jetgov_daemon::global::Global;
use jetgov_daemon::logging;

/// Saves energy on an NVIDIA Jetson by running each job at the GPU clock that suits it.
#[derive(Debug, Parser)]
#[command(name = "jetgov", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Debug, Subcommand)]
enum Command {
    #[command(display_order = 0)]
    Demo(demo::DemoArgs),
    #[command(display_order = 3)]
    Train(train::TrainArgs),
    #[command(display_order = 4)]
    Predict(predict::PredictArgs),
    #[command(display_order = 5)]
    Compare(compare::CompareArgs),
    #[command(display_order = 9)]
    Plan(plan::PlanArgs),
    #[command(display_order = 7)]
    History(history::HistoryArgs),
    #[command(display_order = 8)]
    Monitor(monitor::MonitorArgs),
    #[command(flatten)]
    Device(device::DeviceCommand),
    #[command(hide = true)]
    Manual(manual::ManualArgs),
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    logging::init(cli.global.verbose);
    dispatch(cli.command, &cli.global).unwrap_or_else(|error| {
        log::error!("{error:#}");
        device::exit_after(&error)
    })
}

fn dispatch(command: Command, global: &Global) -> Result<ExitCode> {
    match command {
        Command::Demo(args) => demo::execute(&args, global),
        Command::Manual(args) => manual::execute(&args, global),
        Command::Device(command) => device::dispatch(command, global),
        Command::Train(args) => train::execute(&args, global),
        Command::Predict(args) => predict::execute(&args, global),
        Command::Compare(args) => compare::execute(&args, global),
        Command::History(args) => history::execute(&args, global),
        Command::Monitor(args) => monitor::execute(&args, global),
        Command::Plan(args) => plan::execute(&args, global),
    }
}

fn positive_time(text: &str) -> Result<Duration, String> {
    const YEAR: Duration = Duration::from_secs(366 * 86_400);
    let time = humantime::parse_duration(text).ok().filter(|time| !time.is_zero() && *time <= YEAR);
    time.ok_or_else(|| "give a time above zero and up to a year, as in 500ms or 10min".to_owned())
}
