//! `jetgov collect`.

mod phases;
mod plan;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use jetgov_core::search::Timing;
use jetgov_core::types::{Job, Knob, Labels};
use jetgov_daemon::formats::Row;
use jetgov_daemon::global::Global;
use jetgov_daemon::text::counted;
use jetgov_daemon::{config, flags};
use serde::Serialize;

use super::NewFile;
use crate::cli::features::FeatureFlags;
use crate::cli::output;
use crate::dataset::Appender;
use crate::experiment::plan_file::label;
use crate::experiment::{
    self, CollectMethod, Collected, Collection, CurveStore, JobFate, RowStore,
};
use crate::job::linux::ProcessRunner;
use crate::job::progress::{PROGRESS_HELP, ProgressPattern};
use crate::job::{command_id, command_name};
use crate::report::curve::{self, CurveSummary};

/// Measure a job's energy at every GPU clock, and append the curve to a dataset
///
/// A job that reports steps, as PyTorch jobs do, is swept within one run of up to 3 minutes, and
/// then runs to its end at the best clock. The same command resumes an interrupted sweep.
#[derive(Debug, clap::Args)]
pub struct CollectArgs {
    /// The dataset to append to
    #[arg(long, value_name = "CSV")]
    out: PathBuf,
    /// Instead of CMD, measure each job of this workload list (TOML), unattended
    #[arg(long, value_name = "FILE", conflicts_with_all = ["command", "workload"])]
    plan: Option<PathBuf>,
    /// The curve's name [default: made from the command]
    #[arg(long, value_name = "NAME", value_parser = label)]
    workload: Option<String>,
    /// The `model` label, by which `train` groups its folds
    #[arg(long, value_name = "NAME", value_parser = label)]
    model_name: Option<String>,
    /// The `task` label
    #[arg(long, value_name = "NAME", value_parser = label)]
    task: Option<String>,
    /// End the job by signal after its sweep, or before it saves over an older checkpoint [default with --plan]
    #[arg(long, conflicts_with = "keep_running")]
    end_job: bool,
    /// Let the job finish at the best clock, and save as usual [default without --plan]
    #[arg(long)]
    keep_running: bool,
    /// Run the command to its end once per clock: for jobs that report no steps
    #[arg(long)]
    whole_runs: bool,
    /// Also sweep a coarse grid of these clocks, such as gpu,cpu,mem; mem is experimental
    #[arg(long, value_name = "LIST", value_delimiter = ',', num_args = 1, value_parser = flags::knob())]
    knobs: Vec<Knob>,
    /// Measure each phase of a step (forward, backward...), into a profile for `jetgov plan`
    #[arg(long, conflicts_with_all = ["plan", "whole_runs", "knobs"])]
    phases: bool,
    #[arg(help = PROGRESS_HELP)]
    #[arg(long, value_name = "REGEX", conflicts_with_all = ["phases", "whole_runs"], allow_hyphen_values = true)]
    progress: Option<ProgressPattern>,
    /// The command and its arguments
    #[arg(required_unless_present = "plan", trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    timing: TimingFlags,
    #[command(flatten)]
    features: FeatureFlags,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Length of the measurement")]
struct TimingFlags {
    /// Visits to each clock [default: 3, or 5 for uneven batches; fewer with over 12 clocks; 1 with --whole-runs; 2 with --phases]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100))]
    repeats: Option<u32>,
    /// Training time to discard at the start [default: 5s]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    warm_up: Option<Duration>,
    /// Time for the power sensor to catch up after each switch [default: 250ms, and its lag is undone; 2s on a Jetson with --phases]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    settle: Option<Duration>,
    /// Time to measure at each visit [default: 1.7s; 2.25s with --phases]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    window: Option<Duration>,
    /// The longest wait between whole runs or workloads for the board to get as cool as it began
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, default_value = "2min")]
    cool_down: Duration,
}

#[derive(Serialize)]
struct CollectDocument {
    #[serde(flatten)]
    curve: CurveSummary,
    new_rows: usize,
    marked_rows: usize,
}

pub fn execute(args: &CollectArgs, global: &Global) -> Result<ExitCode> {
    if let Some(file) = &args.plan {
        return plan::execute(file, args, global);
    }
    let name = args
        .workload
        .clone()
        .unwrap_or_else(|| command_id(&args.command) + if args.whole_runs { "-whole" } else { "" });
    let stated = Job { command: Some(command_name(&args.command)), ..Job::default() };
    let collection = args.collection(name, &stated, global);
    let mut runner = args.runner(&args.command, global)?;
    if args.phases {
        phases::collect(runner, &collection, &args.out, global)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut dataset = Dataset::at(&args.out);
    let Collected { curve, new_rows, marked_rows, afterwards } =
        experiment::collect(&mut runner, &collection, &mut dataset)?;
    log::info!("added {} to {}", counted(new_rows, "row"), args.out.display());
    let document = CollectDocument { curve: CurveSummary::of(&curve), new_rows, marked_rows };
    output::result(global, &document, || curve::draw(&curve))?;
    afterwards.map_or(Ok(ExitCode::SUCCESS), Err)
}

impl CollectArgs {
    fn ends_job(&self) -> bool {
        self.end_job || (self.plan.is_some() && !self.keep_running)
    }

    /// A job that is only being measured must not save over the files that are there now.
    fn runner(&self, words: &[OsString], global: &Global) -> Result<ProcessRunner> {
        let mut runner = super::runner(words, self.progress.as_ref(), global)?;
        runner.options.keeps_before = self.ends_job().then(SystemTime::now);
        Ok(runner)
    }

    /// The flags outrank what a plan has `stated` of the job.
    fn collection(&self, workload: String, stated: &Job, global: &Global) -> Collection {
        let labels = Labels { model: self.model_name.clone(), task: self.task.clone() };
        Collection {
            workload,
            command_id: None,
            flags: Job { features: self.features.features(), labels, ..Job::default() }.or(stated),
            knobs: Knob::besides_gpu(&self.knobs),
            repeats: self.timing.repeats,
            method: self.method(global),
            seed: fastrand::u64(..),
        }
    }

    fn method(&self, global: &Global) -> CollectMethod {
        if self.whole_runs {
            return CollectMethod::WholeRuns { cool_down: self.timing.cool_down };
        }
        let usual = if self.phases { Timing::OF_PHASES } else { Timing::default() };
        // What is wrong with the config is for the governor to say, which reads it too.
        let goal = || config::load(&global.root).unwrap_or_default().goal();
        let fate = if self.ends_job() { JobFate::End } else { JobFate::Finish(goal()) };
        CollectMethod::Sweep {
            warm_up: self.timing.warm_up.unwrap_or(experiment::WARM_UP),
            timing: Timing {
                settle: self.timing.settle,
                window: self.timing.window.unwrap_or(usual.window),
                ..usual
            },
            fate,
        }
    }
}

struct Dataset<'a> {
    path: &'a Path,
    appender: Option<Appender>,
    new: NewFile,
}

impl<'a> Dataset<'a> {
    fn at(path: &'a Path) -> Self {
        Self { path, appender: None, new: NewFile::at(path) }
    }
}

impl RowStore for Dataset<'_> {
    fn open(&mut self, rails: &[String]) -> Result<Vec<Row>> {
        let (appender, rows) = Appender::open(self.path, rails)?;
        self.appender = Some(appender);
        Ok(rows)
    }

    fn keep(&mut self, row: &Row) -> Result<()> {
        self.appender.as_mut().context("the dataset is not open")?.append(row)?;
        self.new.hand_over();
        Ok(())
    }
}

impl CurveStore for Dataset<'_> {
    fn replace(&mut self, rows: &[(Row, Row)]) -> Result<()> {
        self.appender.as_mut().context("the dataset is not open")?.replace(rows)
    }
}
