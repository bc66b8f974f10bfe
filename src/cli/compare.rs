//! `jetgov compare`.

mod live;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use jetgov_core::governor::Options;
use jetgov_core::types::{Goal, Hertz, Knob};
use jetgov_daemon::global::Global;
use jetgov_daemon::words::parse;
use jetgov_daemon::{flags, formats};
use serde::Serialize;

use super::data::DataFlags;
use super::features::FeatureFlags;
use super::goal::GoalFlags;
use super::{in_use, output};
use crate::compare::modes;
use crate::dataset::{self, Curve};
use crate::job::progress::{PROGRESS_HELP, ProgressPattern};
use crate::report::figures;
use crate::report::recommendation::{Given, Recommendation, quoted};
use crate::{compare, learn, report};

const LIVE: [&str; 2] = ["command", "plan"];

/// Set the tree against the stock governor, the top clock, a fixed clock and the best possible
///
/// On datasets this replays the recorded curves, or compares their power modes if they have several.
/// On a command, given after `--`, or on a workload list, it runs each policy live on this board.
#[derive(Clone, Debug, clap::Args)]
#[command(
    override_usage = "jetgov compare [OPTIONS] <DATA>...\n       jetgov compare [OPTIONS] -- <CMD>...\n       jetgov compare [OPTIONS] --plan <FILE>"
)]
pub struct CompareArgs {
    /// CSV datasets, as `jetgov collect` writes them
    #[arg(value_name = "DATA", required_unless_present_any = LIVE, conflicts_with_all = LIVE)]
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
    /// Also write plots as SVG and their tables as CSV into this folder, as for a paper
    #[arg(long, value_name = "DIR")]
    figures: Option<PathBuf>,
    /// Instead of CMD, run each job of this workload list (TOML) live; the same command resumes
    #[arg(long, value_name = "FILE", conflicts_with = "command")]
    plan: Option<PathBuf>,
    /// Where --plan records its runs [default: the list's name, ending in .runs.jsonl]
    #[arg(long, value_name = "FILE", requires = "plan")]
    out: Option<PathBuf>,
    #[command(flatten)]
    goal: GoalFlags,
    /// Also refine with these clocks, such as gpu,cpu,mem
    #[arg(long, value_name = "LIST", value_delimiter = ',', num_args = 1, value_parser = flags::knob())]
    knobs: Vec<Knob>,
    /// Noisy replays of each curve under the policies that probe; 0 leaves those out
    #[arg(long, value_name = "N", default_value_t = 5, conflicts_with_all = LIVE)]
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
    #[arg(help = PROGRESS_HELP)]
    #[arg(long, value_name = "REGEX", conflicts_with = "datasets", allow_hyphen_values = true)]
    progress: Option<ProgressPattern>,
    /// A command to run live, and its arguments
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    data: DataFlags,
    #[command(flatten)]
    features: FeatureFlags,
}

pub fn execute(args: &CompareArgs, global: &Global) -> Result<ExitCode> {
    let inputs = Vec::from_iter(args.datasets.iter().chain(&args.model).chain(&args.plan).cloned());
    args.html.as_deref().map(|path| output::check_page_path(path, &inputs)).transpose()?;
    args.figures.as_deref().map(output::check_figures_folder).transpose()?;
    let own = Options {
        model: args.model.as_deref().map(formats::model::load).transpose()?.map(Arc::new),
        refine: args.no_refine.then_some(false),
        knobs: (!args.knobs.is_empty()).then(|| args.knobs.clone()),
        ..args.goal.options()
    };
    if let Some(list) = &args.plan {
        return live::list(list, args, in_use::options(&own, global)?, global);
    }
    if !args.command.is_empty() {
        return live::command(args, in_use::options(&own, global)?, global);
    }
    ensure!(
        args.features.features() == Default::default(),
        "a dataset states its own features; leave the feature flags out, or give a command after --"
    );
    let curves = args.data.load_any(&args.datasets)?;
    if modes::are_several(&curves) && args.model.is_none() && args.fixed.is_none() {
        return by_mode(args, curves, own.goal(), global);
    }
    dataset::single_platform(&curves)?;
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
    let options = compare::CompareOptions {
        model,
        fixed: args.fixed,
        terms,
        in_use: in_use::incumbent(global),
    };
    let comparison = compare::curves(&curves, options)?;
    comparison.warnings.iter().for_each(|warning| log::warn!("{warning}"));
    let recommendation = Recommendation::of(&comparison, &args.given());
    print(global, &comparison, &recommendation, || report::comparison::text(&comparison))?;
    args.write(
        || report::html::comparison::page(&comparison, &recommendation),
        || figures::of_curves(&comparison),
    )
}

fn by_mode(
    args: &CompareArgs,
    curves: Vec<Curve>,
    goal: Goal,
    global: &Global,
) -> Result<ExitCode> {
    let curves = learn::with_base(curves, goal)?;
    let modes = modes::compare(&curves, goal)?;
    modes.warnings.iter().for_each(|warning| log::warn!("{warning}"));
    let recommendation = Recommendation::of_modes(&modes);
    print(global, &modes, &recommendation, || report::modes::text(&modes))?;
    args.write(|| report::modes::page(&modes, &recommendation), || figures::of_modes(&modes))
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
    /// This comes after the result is printed, as live runs take long, and a file may fail.
    fn write(
        &self,
        page: impl FnOnce() -> Result<String>,
        figures: impl FnOnce() -> Result<Vec<figures::File>>,
    ) -> Result<ExitCode> {
        if let Some(path) = &self.html {
            output::write_page(path, &page()?)?;
        }
        if let Some(folder) = &self.figures {
            output::write_figures(folder, &figures()?)?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn given(&self) -> Given {
        let data =
            self.datasets.iter().map(quoted).chain(self.data.describe().into_iter().map(quoted));
        let progress =
            self.progress.iter().map(|it| format!(" --progress {}", quoted(it.as_str())));
        let model = self.model.iter().map(|model| format!(" --model {}", quoted(model)));
        Given {
            data: Vec::from_iter(data).join(" "),
            job: self.features.typed() + &String::from_iter(progress),
            governing: model.chain(self.no_refine.then(|| " --no-refine".to_owned())).collect(),
            comparing: self.fixed.iter().map(|it| format!(" --fixed {}MHz", it.mhz())).collect(),
        }
    }
}
