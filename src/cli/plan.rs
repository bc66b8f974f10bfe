//! `jetgov plan`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use jetgov_core::types::{Joules, Percent};
use jetgov_daemon::formats;
use jetgov_daemon::global::Global;
use jetgov_daemon::words::parse;

use super::output;
use crate::dataset::Profile;
use crate::plan::{Plan, SolverOptions};
use crate::report;

/// Find the clock for each phase or kernel of a step that takes the least energy
#[derive(Debug, clap::Args)]
pub struct PlanArgs {
    /// A CSV of phase,gpu_hz,time_s,energy_j in execution order; mem_hz and count are optional
    #[arg(value_name = "PROFILE")]
    profile: PathBuf,
    /// How much longer than at the top clock the whole step may take, such as 0.6%
    #[arg(long, value_name = "PERCENT", allow_hyphen_values = true, value_parser = parse::<Percent>)]
    max_slowdown: Percent,
    /// How long one change of clocks takes; 0 is free
    #[arg(long, value_name = "TIME", default_value = "5ms", allow_hyphen_values = true)]
    #[arg(value_parser = parse_time)]
    switch_cost: Duration,
    /// The energy of one change, such as 50mJ [default: its time at the top clock's mean power]
    #[arg(long, value_name = "ENERGY", allow_hyphen_values = true, value_parser = parse_energy)]
    switch_energy: Option<Joules>,
    /// Also write the schedule, for `run --schedule`, which applies phases but never kernels
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn execute(args: &PlanArgs, global: &Global) -> Result<ExitCode> {
    args.out.as_deref().map(check_replaceable).transpose()?;
    let (profile, warnings) = Profile::load(&args.profile)?;
    warnings.iter().for_each(|warning| log::warn!("{warning}"));
    let options = SolverOptions {
        max_slowdown: args.max_slowdown,
        switch_time: args.switch_cost,
        switch_energy_j: args.switch_energy,
    };
    let plan = Plan::of(&profile, options)?;
    plan.warnings.iter().for_each(|warning| log::warn!("{warning}"));
    if let Some(path) = &args.out {
        formats::schedule::save(&plan.schedule(), path)?;
        log::info!("wrote {}", path.display());
    }
    output::result(global, &plan, || report::schedule::text(&plan))?;
    Ok(ExitCode::SUCCESS)
}

/// A slip must not cost the user a profile, a dataset or a model.
fn check_replaceable(path: &Path) -> Result<()> {
    let filled = path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
    ensure!(
        !filled || formats::schedule::load(path).is_ok(),
        "{} exists and is not a schedule; give --out another name, or delete it",
        path.display()
    );
    Ok(())
}

fn parse_time(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text)
        .map_err(|_| "give a time with its unit, as in 5ms or 20us, or 0")
}

fn parse_energy(text: &str) -> Result<Joules, &'static str> {
    let units = [("mJ", 1e-3), ("uJ", 1e-6), ("µJ", 1e-6), ("J", 1.0)];
    let with_unit = units.into_iter().find_map(|(unit, scale)| {
        Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * scale)
    });
    let energy_j = with_unit.or((text == "0").then_some(0.0));
    energy_j
        .filter(|energy_j| (0.0..=1e15).contains(energy_j))
        .map(Joules)
        .ok_or("give an energy with its unit, as in 0.2J, 50mJ or 10uJ, or 0")
}
