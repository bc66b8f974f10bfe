//! `jetgov run`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use super::options::PolicyFlags;
use crate::cli::features::FeatureFlags;
use crate::cli::{Global, output};
use crate::dataset::Gain;
use crate::measure::{self, Governed};
use crate::plan::Schedule;
use crate::policy::{BudgetRecord, Disturbance, Job, LeaseSpec, Measurement, Served, Verdict};
use crate::service::linux::{self, ProcessRunner, SpawnError};
use crate::service::{Exit, Interrupted, JobRunner, Outcome};
use crate::units::{Hertz, Joules};

const CANNOT_GOVERN: u8 = 125;

/// Run a command at the GPU clock that saves it most energy
///
/// Goes through the service if that is up; without it, this needs sudo. The command keeps its
/// stdio, gets jetgov's signals, and gives its exit status.
#[derive(Debug, clap::Args)]
pub struct RunArgs {
    /// Exit with 125 if the clock can't be set, instead of running the command ungoverned
    #[arg(long)]
    strict: bool,
    /// A file from `jetgov plan`: a clock for each phase, kept if it measurably beats one clock
    #[arg(long, value_name = "FILE", conflicts_with_all = ["model", "fixed", "objective", "max_slowdown", "latency_target"])]
    schedule: Option<PathBuf>,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    policy: PolicyFlags,
    #[command(flatten)]
    features: FeatureFlags,
}

#[derive(Debug, Default, Serialize)]
struct RunDocument {
    exit_code: Option<i32>,
    signal: Option<i32>,
    /// From the job's start to its end.
    governed: bool,
    /// The last clock chosen.
    gpu_hz: Option<Hertz>,
    cpu_hz: Option<Hertz>,
    mem_hz: Option<Hertz>,
    reason: Option<String>,
    /// Of the settled setting against the top clock, where refinement measured both.
    saving_pct: Option<f64>,
    top_hz: Option<Hertz>,
    slowdown_pct: Option<f64>,
    time_s: f64,
    energy_j: Option<Joules>,
    rails: Vec<String>,
    steps: Option<u64>,
    tokens: Option<u64>,
    marks: BTreeSet<Disturbance>,
    serving: Option<Served>,
    schedule: Option<Verdict>,
    power_budget: Option<BudgetRecord>,
}

pub fn execute(args: &RunArgs, global: &Global) -> Result<ExitCode> {
    let mut live = super::live(&args.command, global)?;
    let (outcome, mut summary) = match govern(&mut live, args) {
        Ok(run) => run,
        Err(error) if error.is::<SpawnError>() || error.is::<Interrupted>() => return Err(error),
        Err(error) if args.strict => {
            output::note(format_args!("error: cannot govern, so the job was not run: {error:#}"));
            return Ok(CANNOT_GOVERN.into());
        }
        Err(error) => {
            output::warn(format_args!("the job runs ungoverned: {error:#}"));
            (live.run_ungoverned()?, RunDocument::default())
        }
    };
    let time_s = outcome.time.as_secs_f64();
    let totals = outcome.totals.unwrap_or(Measurement { time_s, ..Measurement::default() });
    let rails = totals
        .energy_j
        .filter(|_| !summary.rails.is_empty())
        .map(|_| format!(" ({})", summary.rails.join("+")));
    output::note(format_args!("the job took {totals}{}", rails.unwrap_or_default()));
    if let Some(saving_pct) = summary.saving_pct {
        let gain = Gain { saving_pct, slowdown_pct: summary.slowdown_pct };
        let top = summary.top_hz.map(|top| format!(" ({top})")).unwrap_or_default();
        output::note(format_args!("measured once settled, against the top clock{top}: {gain}"));
    }
    match &summary.serving {
        Some(served) if served.is_missed() => output::warn(served),
        Some(served) => output::note(served),
        None => {}
    }
    summary.power_budget.as_ref().inspect(|record| output::note(record));
    let is_told = |mark: &&Disturbance| matches!(mark, Disturbance::Sensor | Disturbance::Budget);
    summary.marks.extend(totals.marks.iter().filter(|mark| !is_told(mark)));
    if summary.governed && !summary.marks.is_empty() {
        output::warn(format_args!("in that time {}", Disturbance::explain(&summary.marks)));
    }
    match outcome.exit {
        Exit::Code(code) => summary.exit_code = Some(code),
        Exit::Signal(signal) => summary.signal = Some(signal),
        Exit::Ended => {}
    }
    if global.json {
        let steps = Some(totals.steps).filter(|steps| *steps > 0);
        let Measurement { time_s, energy_j, tokens, .. } = totals;
        // The job's exit status matters more than a summary that can't be printed.
        output::json(&RunDocument { time_s, energy_j, steps, tokens, ..summary })
            .unwrap_or_else(output::warn);
    }
    match outcome.exit {
        Exit::Signal(signal) => linux::die_of(signal),
        Exit::Code(code) => Ok(ExitCode::from(code as u8)),
        Exit::Ended => Ok(ExitCode::FAILURE),
    }
}

/// Fails only before the job has started.
fn govern(live: &mut ProcessRunner, args: &RunArgs) -> Result<(Outcome, RunDocument)> {
    let mut options = Box::new(args.policy.options()?);
    options.schedule = args.schedule.as_deref().map(Schedule::load).transpose()?;
    live.asks_for_phases = options.schedule.is_some();
    let is_fixed = options.fixed_hz.is_some() || options.schedule.is_some();
    let busy = measure::busy_warning(live)?;
    if busy.is_some() {
        // The other work's energy would be taken for the job's.
        options.refine = Some(false);
    }
    let command = Some(crate::workload::command_name(&args.command));
    let flags = Job { features: args.features.features(), command, ..Job::default() };
    let mut experiment =
        Governed::new(LeaseSpec::Govern { options, flags }, args.strict, output::VOICE);
    experiment.warnings.extend(busy.clone());
    let outcome = live.run(&mut experiment)?;
    if args.schedule.is_some() && experiment.verdict.is_none() {
        let why = "the job reported too few steps and phases to judge it by";
        output::warn(experiment.verdict.insert(Verdict::untried(why)));
    }
    if !outcome.reported && args.policy.latency_target.is_some() {
        output::warn(
            "the job reported no request, so the latency target had no effect; in Python, put \
             `@jetgov.request` on the handler",
        );
    } else if !outcome.reported {
        let effect = if is_fixed || experiment.choice.is_none() {
            ""
        } else {
            ", so only the flags chose its clock"
        };
        output::note(format_args!(
            "no hook ever connected{effect}; PyTorch jobs report by themselves, unless they run in \
             a container or with PYTHONPATH dropped"
        ));
    }
    let setting = experiment.choice.as_ref().map(|choice| choice.setting).unwrap_or_default();
    let gain = experiment.choice.as_ref().and_then(|choice| choice.against_top);
    let summary = RunDocument {
        governed: experiment.capabilities.is_some() && !experiment.was_lost,
        gpu_hz: setting.gpu_hz,
        cpu_hz: setting.cpu_hz,
        mem_hz: setting.mem_hz,
        top_hz: experiment.choice.as_ref().map(|choice| choice.top_hz),
        saving_pct: gain.map(|gain| gain.saving_pct),
        slowdown_pct: gain.and_then(|gain| gain.slowdown_pct),
        reason: experiment.choice.map(|choice| choice.reason),
        rails: experiment
            .capabilities
            .map(|capabilities| capabilities.platform.rails)
            .unwrap_or_default(),
        serving: experiment.served,
        schedule: experiment.verdict,
        power_budget: experiment.budget,
        marks: busy.map(|_| Disturbance::Busy).into_iter().collect(),
        ..RunDocument::default()
    };
    Ok((outcome, summary))
}
