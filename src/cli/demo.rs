//! `jetgov demo`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use jetgov_core::governor::{LeaseSpec, Options};
use jetgov_core::search::Timing;
use jetgov_core::types::{Job, Setting};
use jetgov_daemon::formats::Row;
use jetgov_daemon::global::Global;
use jetgov_daemon::logging;
use jetgov_daemon::text::{counted, seconds};
use jetgov_daemon::words::Describe;
use serde_json::json;

use super::data::DataFlags;
use super::output;
use crate::compare::Comparison;
use crate::dataset::{self, Curve};
use crate::experiment::trial::{self, TrialOptions};
use crate::experiment::{self, CollectMethod, Collection, Governed, JobFate};
use crate::job::JobRunner;
use crate::learn::{self, Overrides};
use crate::report::table::{percent, wrapped};
use crate::sim::{ENOUGH_STEPS, Simulator};
use crate::{compare, report};

/// The replayed job that is governed and compared: five minutes at the top clock.
const JOB_STEPS: u64 = 2000;
/// More would only make the demo slow.
const MOST_CURVES: usize = 40;
const NEXT: &str = "\
On a Jetson:
    jetgov doctor                       # check the board
    jetgov run -- python train.py       # govern a job
Anywhere, in jetgov's source folder:
    jetgov compare datasets/orin-finetune.csv --figures figures
docs/tutorial.md walks through the whole loop, also without a Jetson.";

/// Try the whole loop on a virtual board, then see the result on real measured curves
#[derive(Debug, clap::Args)]
pub struct DemoArgs {
    /// Replay these datasets instead of the shipped AGX Orin curves
    #[arg(value_name = "DATA")]
    datasets: Vec<PathBuf>,
    /// Seed of the simulated noise
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    data: DataFlags,
}

/// A curve as `collect` measured it on the virtual board.
struct Swept {
    curve: Curve,
    time_s: f64,
    /// The largest error in energy per token, over its clocks.
    error_pct: f64,
}

pub fn execute(args: &DemoArgs, global: &Global) -> Result<ExitCode> {
    let real = if args.datasets.is_empty() {
        dataset::shipped()
    } else {
        args.data.load(&args.datasets)?
    };
    let replayed = &real[real.len().saturating_sub(MOST_CURVES)..];
    let mut random = fastrand::Rng::with_seed(args.seed);
    let swept =
        replayed.iter().map(|curve| sweep(curve, random.u64(..))).collect::<Result<Vec<_>>>()?;
    let sweep_s = swept.iter().map(|swept| swept.time_s).fold(0.0, f64::max);
    let error_pct = swept.iter().map(|swept| swept.error_pct).fold(0.0, f64::max);

    // The job that is governed belongs to a model that the tree never sees.
    let job = replayed.last().context("there is no curve to replay")?;
    let is_kin = |curve: &Curve| {
        curve.workload == job.workload
            || (job.labels.model.is_some() && curve.labels.model == job.labels.model)
    };
    let others: Vec<_> =
        swept.iter().map(|swept| swept.curve.clone()).filter(|curve| !is_kin(curve)).collect();
    anyhow::ensure!(
        !others.is_empty(),
        "the demo governs a model that the tree has not seen; give curves of two or more"
    );
    let model = learn::train(&others, &Overrides::default())?.model;

    let mut runner = Simulator::replay(job, JOB_STEPS, random.u64(..));
    let options = Options { model: Some(model.clone().into()), ..Options::default() };
    let mut governed = Governed::new(LeaseSpec::govern(options.clone()), true);
    let record = logging::silenced(|| runner.run(&mut governed))?.record;
    let totals = record.totals().cloned().context("the virtual job gave no totals")?;
    let choice = record.choice.context("the virtual job got no clock")?;
    let cool_down = Duration::from_secs(5);
    let terms = TrialOptions {
        options,
        fixed: None,
        flags: Job::default(),
        progress: None,
        repeats: 3,
        cool_down,
    };
    let trial = logging::silenced(|| trial::run(&mut runner, &terms))?;
    let replays = compare::adaptive::ReplayOptions { seeds: 3, ..Default::default() };
    let comparison =
        compare::curves(&real, compare::CompareOptions { terms: replays, ..Default::default() })?;

    let times_are_modelled = replayed.iter().any(|curve| !curve.is_timed());
    let document = json!({
        "simulated": {
            "times_are_modelled": times_are_modelled,
            "collect": { "curves": swept.len(), "longest_sweep_s": sweep_s, "worst_error_pct": error_pct },
            "train": model,
            "govern": { "workload": job.workload, "gpu_hz": choice.setting.gpu_hz, "time_s": totals.time_s, "energy_j": totals.energy_j },
            "compare": trial,
        },
        "measured": comparison,
    });
    output::result(global, &document, || {
        let times = if times_are_modelled {
            "The data has no times, so every time in them is modelled."
        } else {
            ""
        };
        [
            wrapped(&format!(
                "Steps 1 to 4 are SIMULATED: a virtual board replays measured energies, through the \
                 lag, steps and noise of an AGX Orin's power sensor. {times}"
            )),
            heading("1. collect (simulated)"),
            wrapped(&format!(
                "Swept {}, each within one run of at most {}. Energy per token is within {} of \
                 the virtual board's truth at every clock.",
                counted(swept.len(), "job"),
                seconds(sweep_s),
                percent(error_pct)
            )),
            heading("2. train (on simulated curves)"),
            format!("A tree from {}, without {}:", counted(others.len(), "curve"), job.workload),
            report::rules::tree(&model).trim_end().to_owned(),
            heading("3. govern (simulated)"),
            wrapped(&format!(
                "{} starts at the tree's {}, checks that on the job, and settles: {}. The job took {}.",
                job.workload,
                model.predict(&job.features).gpu_hz,
                choice.describe(),
                totals.describe()
            )),
            heading("4. compare (simulated)"),
            report::trial::differences(&trial).text(),
            heading("The result, on the measured curves"),
            result(&comparison),
            report::curve::picture(job),
            heading("What to type next"),
            NEXT.to_owned(),
        ]
        .join("\n\n")
    })?;
    Ok(ExitCode::SUCCESS)
}

/// The one table that says most of new work, with what a reader must know of it.
fn result(comparison: &Comparison) -> String {
    let table = report::comparison::summary_table(comparison, comparison.hardest());
    let notes = [report::comparison::regret(comparison).to_owned()].into_iter();
    let notes = Vec::from_iter(notes.chain(report::comparison::caveats(comparison))).join(" ");
    format!("{}\n\n{}", table.text(), wrapped(&notes))
}

fn heading(title: &str) -> String {
    format!("{:═<80}", format!("══ {title} "))
}

fn sweep(real: &Curve, seed: u64) -> Result<Swept> {
    let mut runner = Simulator::replay(real, ENOUGH_STEPS, seed);
    let method = CollectMethod::Sweep {
        warm_up: experiment::WARM_UP,
        timing: Timing::default(),
        fate: JobFate::End,
    };
    let collection = Collection {
        workload: real.workload.clone(),
        command_id: None,
        flags: Job::default(),
        knobs: Vec::new(),
        repeats: None,
        method,
        seed,
    };
    let curve = logging::silenced(|| {
        experiment::collect(&mut runner, &collection, &mut Vec::<Row>::new())
    })?
    .curve;
    let errors = curve.points.iter().map(|(clock, point)| {
        let truth = runner.job.energy_per_token(Setting::gpu(Some(*clock)));
        100.0 * (point.energy_j / truth - 1.0).abs()
    });
    Ok(Swept { error_pct: errors.fold(0.0, f64::max), time_s: runner.now().as_secs_f64(), curve })
}
