//! `jetgov compare`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use jetgov_core::governor::Options;
use jetgov_core::types::{Hertz, Job, Knob};
use jetgov_daemon::global::Global;
use jetgov_daemon::words::parse;
use jetgov_daemon::{flags, formats};
use serde::Serialize;

use super::data::DataFlags;
use super::features::FeatureFlags;
use super::goal::GoalFlags;
use super::{device, in_use, output};
use crate::experiment::trial::{self, TrialOptions};
use crate::job::command_name;
use crate::report::recommendation::{Given, Recommendation, quoted};
use crate::{compare, learn, report};

/// Set the tree against the stock governor, the top clock, a fixed clock and the best possible
///
/// On datasets this replays the recorded curves. On a command, given after `--`, it runs each
/// policy live on this board.
#[derive(Debug, clap::Args)]
#[command(
    override_usage = "jetgov compare [OPTIONS] <DATA>...\n       jetgov compare [OPTIONS] -- <CMD>..."
)]
pub struct CompareArgs {
    /// CSV datasets, as `jetgov collect` writes them
    #[arg(value_name = "DATA", required_unless_present = "command", conflicts_with = "command")]
    datasets: Vec<PathBuf>,
    /// Score this tree, instead of cross-validating on datasets or using the config's on a command
    #[arg(long, value_name = "MODEL")]
    model: Option<PathBuf>,
    /// The fixed clock, such as 714MHz [default: on a command the config's, else the best for the tree's training data]
    #[arg(long, value_name = "CLOCK", value_parser = parse::<Hertz>)]
    fixed: Option<Hertz>,
    /// Also write a report: one page with the curves, the picks and the tree
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    goal: GoalFlags,
    /// Also refine with these clocks, such as gpu,cpu,mem
    #[arg(long, value_name = "LIST", value_delimiter = ',', num_args = 1, value_parser = flags::knob())]
    knobs: Vec<Knob>,
    /// Noisy replays of each curve under the policies that probe; 0 leaves those out
    #[arg(long, value_name = "N", default_value_t = 5, conflicts_with = "command")]
    #[arg(value_parser = clap::value_parser!(u64).range(..=10_000))]
    seeds: u64,
    /// On a command, keep the tree's clock instead of refining it as `run` does
    #[arg(long, conflicts_with = "datasets")]
    no_refine: bool,
    /// Runs of the command under each policy
    #[arg(long, value_name = "N", default_value_t = 3, conflicts_with = "datasets")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeats: u32,
    /// The longest wait between runs for the board to get as cool as it began
    #[arg(long, value_name = "TIME", default_value = "2min", conflicts_with = "datasets")]
    #[arg(value_parser = humantime::parse_duration)]
    cool_down: Duration,
    /// A command to run live, and its arguments
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    data: DataFlags,
    #[command(flatten)]
    features: FeatureFlags,
}

pub fn execute(args: &CompareArgs, global: &Global) -> Result<ExitCode> {
    let inputs = Vec::from_iter(args.datasets.iter().chain(&args.model).cloned());
    args.html.as_deref().map(|path| output::check_page_path(path, &inputs)).transpose()?;
    let own = Options {
        model: args.model.as_deref().map(formats::model::load).transpose()?.map(Arc::new),
        refine: args.no_refine.then_some(false),
        knobs: (!args.knobs.is_empty()).then(|| args.knobs.clone()),
        ..args.goal.options()
    };
    if !args.command.is_empty() {
        return live(args, in_use::options(&own, global)?, global);
    }
    ensure!(
        args.features.features() == Default::default(),
        "a dataset states its own features; leave the feature flags out, or give a command after --"
    );
    let curves = args.data.load(&args.datasets)?;
    // One workload leaves nothing to cross-validate, so the tree in use is scored on it.
    let is_lone = curves.iter().all(|curve| curve.workload == curves[0].workload);
    let model = match &own.model {
        None if is_lone => in_use::options(&own, global)?.model,
        given => given.clone(),
    };
    let goal = Options { model: model.clone(), ..own }.goal();
    let curves = learn::with_base(curves, goal)?;
    let terms = compare::adaptive::ReplayOptions {
        goal,
        knobs: Knob::besides_gpu(&args.knobs),
        seeds: args.seeds,
    };
    let model = model.map(Arc::unwrap_or_clone);
    let comparison =
        compare::curves(&curves, compare::CompareOptions { model, fixed: args.fixed, terms })?;
    comparison.warnings.iter().for_each(|warning| log::warn!("{warning}"));
    let recommendation = Recommendation::of(&comparison, &args.given());
    if let Some(path) = &args.html {
        output::write_page(path, &report::html::comparison::page(&comparison, &recommendation)?)?;
    }
    print(global, &comparison, &recommendation, || report::comparison::text(&comparison))?;
    Ok(ExitCode::SUCCESS)
}

fn live(args: &CompareArgs, in_use: Options, global: &Global) -> Result<ExitCode> {
    // The governor adds the config's limits and a server's targets by itself.
    let Options { model, fixed_hz, refine, objective, max_slowdown, knobs, base_power, .. } =
        in_use;
    let knobs = knobs.as_deref().map(Knob::besides_gpu);
    let options =
        Options { model, refine, objective, max_slowdown, knobs, base_power, ..Options::default() };
    let command = Some(command_name(&args.command));
    let flags = Job { features: args.features.features(), command, ..Job::default() };
    let terms = TrialOptions {
        options,
        fixed: args.fixed.or(fixed_hz),
        flags,
        repeats: args.repeats,
        cool_down: args.cool_down,
    };
    let trial = trial::run(&mut device::runner(&args.command, global)?, &terms)?;
    let command = Vec::from_iter(args.command.iter().map(quoted)).join(" ");
    let knobs = terms.options.knobs.as_deref().unwrap_or_default();
    let recommendation =
        Recommendation::of_trial(&trial, terms.options.goal(), knobs, &args.given(), &command);
    // The runs took long, so their result is printed whatever becomes of the page.
    print(global, &trial, &recommendation, || report::trial::text(&trial))?;
    if let Some(path) = &args.html {
        output::write_page(path, &report::trial::page(&trial, &recommendation))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn print(
    global: &Global,
    result: &impl Serialize,
    recommendation: &Recommendation,
    text: impl FnOnce() -> String,
) -> Result<()> {
    #[derive(Serialize)]
    struct Document<'a, T> {
        recommendation: &'a Recommendation,
        #[serde(flatten)]
        result: T,
    }
    let document = Document { recommendation, result };
    output::result(global, &document, || format!("{}\n\n{}", recommendation.text(), text()))
}

impl CompareArgs {
    fn given(&self) -> Given {
        let data =
            self.datasets.iter().map(quoted).chain(self.data.describe().into_iter().map(quoted));
        Given { data: Vec::from_iter(data).join(" "), model: self.model.as_ref().map(quoted) }
    }
}
