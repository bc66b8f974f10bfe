//! `jetgov run`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use jetgov_core::governor::{LeaseSpec, Options};
use jetgov_core::outcome::{Obstacle, Reason, Verdict};
use jetgov_core::types::{Features, FrameRate, Job, JobLength, Setting};
use jetgov_daemon::board::DeviceSelector;
use jetgov_daemon::flags::PolicyFlags;
use jetgov_daemon::formats;
use jetgov_daemon::global::Global;
use jetgov_daemon::linux::die_of;
use jetgov_daemon::words::{Describe, parse};

use super::name::NameFlag;
use crate::cli::features::FeatureFlags;
use crate::cli::{output, positive_time};
use crate::doctor::{Facts, facts};
use crate::experiment::Governed;
use crate::job::linux::{JobCommand, JobOptions, PreparedJob, ProcessRuntime};
use crate::job::progress::{PROGRESS_HELP, ProgressPattern};
use crate::job::{
    Exit, NotStarted, Outcome, Runtime, busy_load_pct, capabilities_in, run_ungoverned, supervise,
};
use crate::report;
use crate::report::run::{DeadlineRecord, RunDocument};

const CANNOT_GOVERN: u8 = 125;
/// These flags would have a clock set.
pub const CLOCK_FLAGS: [&str; 10] = [
    "model",
    "fixed",
    "min_clock",
    "objective",
    "max_slowdown",
    "knobs",
    "power_budget",
    "max_temp",
    "max_clock",
    "power_limit",
];

/// Run a command at the GPU clock that saves it most energy
///
/// Goes through the service if that is up; without it, this needs sudo. The command keeps its
/// stdio, gets jetgov's signals, and gives its exit status.
#[derive(Debug, clap::Args)]
pub struct RunArgs {
    /// Exit with 125 if the clock can't be set, instead of running the command ungoverned
    #[arg(long)]
    strict: bool,
    /// A schedule from `jetgov plan`: a clock for each phase, kept if it measurably beats one clock
    #[arg(long, value_name = "FILE", conflicts_with_all = ["model", "fixed", "objective", "max_slowdown", "latency_target", "first_token", "tokens_per_second"])]
    schedule: Option<PathBuf>,
    /// The frames a second that an inference loop is to keep, such as 30 [default: $JETGOV_FPS]
    #[arg(long, value_name = "RATE", value_parser = parse::<FrameRate>, conflicts_with_all = ["schedule", "fixed", "refine", "deadline"])]
    fps: Option<FrameRate>,
    #[command(flatten)]
    name: NameFlag,
    #[arg(help = PROGRESS_HELP)]
    #[arg(long, value_name = "REGEX", conflicts_with = "schedule", allow_hyphen_values = true)]
    progress: Option<ProgressPattern>,
    /// Report everything, and change no clock; needs no root
    #[arg(long, conflicts_with_all = CLOCK_FLAGS, conflicts_with_all = ["schedule", "deadline"])]
    measure_only: bool,
    /// Take the least energy that still finishes within this time from now, such as 90min
    #[arg(long, value_name = "TIME", value_parser = positive_time, conflicts_with_all = ["schedule", "fixed", "refine", "max_slowdown", "latency_target", "first_token", "tokens_per_second"])]
    deadline: Option<Duration>,
    /// How many steps the job has, if it does not say so itself as a Trainer does
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    total_steps: Option<u64>,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    policy: PolicyFlags,
    #[command(flatten)]
    features: FeatureFlags,
}

pub fn execute(args: &RunArgs, global: &Global) -> Result<ExitCode> {
    let started = Instant::now();
    let mut runtime = ProcessRuntime::new(global.selector())?;
    let options = JobOptions {
        stdout_to_stderr: global.json,
        asks_for_phases: args.schedule.is_some(),
        keeps_before: None,
        progress: args.progress.clone().map(|mut pattern| {
            pattern.counts_frames |= args.fps().is_some();
            pattern
        }),
        name: args.name.given(),
    };
    let job = JobCommand { words: args.command.clone(), options }.with_socket();
    let governed = job.and_then(|job| govern(&mut runtime, job, args, &global.selector(), started));
    let mut outcome = match governed {
        Ok(outcome) => outcome,
        Err(NotStarted::Failed(error)) => return Err(error),
        Err(NotStarted::Ungovernable { cause, .. }) if args.strict => {
            log::error!("cannot govern, so the job was not run: {cause:#}");
            return Ok(CANNOT_GOVERN.into());
        }
        Err(NotStarted::Ungovernable { job, cause }) => {
            log::warn!("the job runs ungoverned: {cause:#}");
            within_limits(&mut runtime, *job, &args.policy)?
        }
    };
    outcome.record.was_lost |= outcome.failure.is_some();
    advise(&outcome, args);
    let deadline = args.deadline.map(|deadline| DeadlineRecord::new(deadline, started.elapsed()));
    Ok(conclude(&outcome, args.features.features(), deadline, global))
}

/// Sums the run up, and ends as the job did.
pub fn conclude(
    outcome: &Outcome,
    flags: Features,
    deadline: Option<DeadlineRecord>,
    global: &Global,
) -> ExitCode {
    report::run::log(outcome, deadline);
    // The job's exit status matters more than a summary that can't be printed.
    if global.json
        && let Err(error) = output::json(&RunDocument::of(outcome, flags, deadline))
    {
        log::warn!("{error}");
    }
    match outcome.exit {
        Exit::Signal(signal) => die_of(signal),
        Exit::Code(code) => ExitCode::from(code as u8),
        Exit::Ended => ExitCode::FAILURE,
    }
}

fn govern(
    runtime: &mut ProcessRuntime,
    job: PreparedJob,
    args: &RunArgs,
    selector: &DeviceSelector,
    started: Instant,
) -> Result<Outcome, NotStarted<PreparedJob>> {
    let mut options = match args.options() {
        Ok(options) => options,
        Err(cause) => return Err(NotStarted::Ungovernable { job: Box::new(job), cause }),
    };
    if args.strict
        && !args.measure_only
        && let Err(cause) = check_access(runtime, selector)
    {
        return Err(NotStarted::Ungovernable { job: Box::new(job), cause });
    }
    options.found_gpu_busy = is_gpu_busy(runtime).map_err(NotStarted::Failed)?;
    let name = Some(args.name.memory_key(&args.command));
    let length = JobLength { total_steps: args.total_steps, ..JobLength::default() };
    let flags = Job { features: args.features.features(), command: name, length, ..Job::default() };
    options.deadline = args.deadline.map(|deadline| deadline.saturating_sub(started.elapsed()));
    let mut experiment = Governed::new(LeaseSpec::govern_job(options, flags), args.strict);
    let mut outcome = supervise(runtime, job, &mut experiment)?;

    let record = &mut outcome.record;
    if args.schedule.is_some() && record.verdict.is_none() {
        log::warn!("{}", record.verdict.insert(Verdict::Untried(Obstacle::JobTooShort)).describe());
    }
    Ok(outcome)
}

/// Whether other work is on the GPU. Only the time before the job starts can show that.
pub fn is_gpu_busy(runtime: &mut ProcessRuntime) -> Result<bool> {
    let Ok(status) = runtime.status() else { return Ok(false) };
    Ok(busy_load_pct(&status, |wait| runtime.rest(wait).map(|()| runtime.load()))?.is_some())
}

/// Whatever is wrong with the job's options, the limits still bind it.
pub fn within_limits<R: Runtime>(
    runtime: &mut R,
    job: R::Job,
    flags: &PolicyFlags,
) -> Result<Outcome> {
    let spec = LeaseSpec::Ungoverned { limits: flags.limits(), power_limit_w: flags.power_limit };
    let mut outcome = match supervise(runtime, job, &mut Governed::new(spec, false)) {
        Ok(outcome) => outcome,
        Err(NotStarted::Failed(error)) => return Err(error),
        Err(NotStarted::Ungovernable { job, .. }) => run_ungoverned(runtime, *job)?,
    };
    outcome.record.was_lost = true;
    Ok(outcome)
}

/// Gives advice on a job that told jetgov too little.
fn advise(outcome: &Outcome, args: &RunArgs) {
    let record = &outcome.record;
    let is_fixed = args.schedule.is_some()
        || record.choice.as_ref().is_some_and(|it| it.reason == Reason::Fixed);
    if let Some(pattern) = &args.progress {
        if record.totals().is_some_and(|totals| totals.steps == 0) {
            log::warn!("{}", pattern.never_matched());
        }
    } else if record.choice.is_none() && record.was_lost {
        // The first warning has said why.
    } else if args.fps.is_some() && record.totals().is_some_and(|totals| totals.frames == 0) {
        log::warn!(
            "the job reported no frames, so --fps had no effect; the hook sees PyTorch, Ultralytics, \
             ONNX Runtime and TensorRT in Python, and any other program needs --progress"
        );
    } else if !outcome.reported && args.policy.has_target() {
        log::warn!(
            "the job reported no request, so its target had no effect; {}",
            crate::experiment::HOW_TO_SERVE
        );
    } else if !outcome.reported {
        let is_known = is_fixed
            || args.measure_only
            || args.deadline.is_some()
            || record.choice.as_ref().is_some_and(|it| it.reason == Reason::Recalled);
        let effect = match record.choice.as_ref().map(|choice| choice.setting) {
            Some(Setting::STOCK) if !args.measure_only => ", so the stock governor kept the clock",
            Some(_) if !is_known => ", so only the flags chose its clock",
            _ => "",
        };
        log::info!(
            "no hook ever connected{effect}; PyTorch jobs report from their first pass on, unless \
             they run in a container or with PYTHONPATH dropped"
        );
        if !is_known && record.was_governed() {
            log::info!(
                "to find this job's best clock, name a counter in its output with --progress, or \
                 measure it once with `jetgov collect --whole-runs`"
            );
        }
    }
}

/// A job may begin under the stock governor, and the board refuses only when a clock is set. So
/// where that may fail, and on a card, where nothing tells beforehand, it is tried.
fn check_access(runtime: &mut ProcessRuntime, selector: &DeviceSelector) -> Result<()> {
    let Facts { status, barrier, .. } = facts::gather(selector);
    let status = status.ok().filter(|it| !it.service && (it.card.is_some() || barrier.is_some()));
    let Some(top) = status.and_then(|status| status.clocks_hz.last().copied()) else {
        return Ok(());
    };
    let notices = runtime.open_lease(LeaseSpec::Hold(Setting::gpu(Some(top))))?;
    runtime.close_lease();
    capabilities_in(notices).map(drop)
}

impl RunArgs {
    /// The hook warns of a variable that is no rate.
    fn fps(&self) -> Option<FrameRate> {
        self.fps.or_else(|| std::env::var("JETGOV_FPS").ok()?.parse().ok())
    }

    fn options(&self) -> Result<Options> {
        let options = self.policy.options()?;
        let schedule = self.schedule.as_deref().map(formats::schedule::load).transpose()?;
        Ok(Options { schedule, fps: self.fps(), only_measures: self.measure_only, ..options })
    }
}
