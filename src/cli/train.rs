//! `jetgov train`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use jetgov_core::model::{MAX_DEPTH, Model, Settings};
use jetgov_core::types::Goal;
use jetgov_daemon::formats::{self, STATE_FOLDER, learnt};
use jetgov_daemon::global::Global;
use jetgov_daemon::text::counted;
use jetgov_daemon::words::Describe;
use serde::Serialize;

use super::data::DataFlags;
use super::goal::GoalFlags;
use super::{device, in_use, output};
use crate::dataset::{self, Curve};
use crate::learn::{self, CandidateTree, Overrides, TreeVerdict};
use crate::report::{rules, selection, verdict};

/// Fit a decision tree to measured curves, and say whether it beats the one in use
#[derive(Debug, clap::Args)]
pub struct TrainArgs {
    /// CSV files with at least the columns workload, gpu_hz and energy_j [default: what this board's
    /// runs and `collect` have measured]
    #[arg(value_name = "DATA")]
    data: Vec<PathBuf>,
    /// Where to write the model, as JSON
    #[arg(long, value_name = "MODEL")]
    out: Option<PathBuf>,
    /// The most rules on a path, instead of choosing by cross-validation
    #[arg(long, value_name = "N")]
    max_depth: Option<usize>,
    /// The fewest curves in a leaf, instead of choosing
    #[arg(long, value_name = "N", value_parser = parse_min_leaf)]
    min_leaf: Option<usize>,
    #[command(flatten)]
    goal: GoalFlags,
    #[command(flatten)]
    curves: DataFlags,
}

#[derive(Serialize)]
struct TrainDocument<'a> {
    verdict: TreeVerdict,
    /// Why the tree has no rule, if it has none.
    single_leaf: Option<String>,
    validated: bool,
    model: &'a Model,
    candidates: &'a [CandidateTree],
}

pub fn execute(args: &TrainArgs, global: &Global) -> Result<ExitCode> {
    if let Some(out) = args.out.as_deref().filter(|out| is_dataset(out)) {
        bail!(
            "--out would overwrite the dataset {}; name another file, such as model.json",
            out.display()
        );
    }
    // The config is read before --out may replace its model.
    let in_use = in_use::incumbent(global);
    // The config's base power is this board's, and so is for its own curves only.
    let base = in_use.base_power.filter(|_| args.data.is_empty());
    let goal = args.goal.or(Goal::default().with_base(base));
    let curves =
        if args.data.is_empty() { own_curves(args, global) } else { args.curves.load(&args.data) };
    let curves = learn::with_base(curves?, goal)?;
    let overrides = Overrides { max_depth: args.max_depth, min_leaf: args.min_leaf, goal };
    let learn::Trained { model, candidates, held_out, lone_leaf, warnings } =
        learn::train(&curves, &overrides)?;
    warnings.iter().for_each(|warning| log::warn!("{warning}"));
    if model.tree.depth() == MAX_DEPTH && args.max_depth > Some(MAX_DEPTH) {
        log::warn!(
            "the tree stops at the limit of {MAX_DEPTH} levels; raise --min-leaf for a shallower one"
        );
    }
    let verdict = learn::verdict(&curves, held_out.as_ref(), goal, &in_use);
    args.out.as_deref().map(|out| formats::model::save(&model, out)).transpose()?;

    let lone_leaf = lone_leaf.as_ref().map(verdict::lone_leaf);
    let document = TrainDocument {
        verdict,
        single_leaf: lone_leaf.as_ref().map(|text| text.replace('\n', " ")),
        validated: model.scores.validated(),
        model: &model,
        candidates: &candidates,
    };
    output::result(global, &document, || {
        let (count, platform) = (counted(curves.len(), "curve"), curves[0].platform.describe());
        let Settings { max_depth, min_leaf } = model.settings;
        let wrote = |out: &PathBuf| {
            format!("Wrote {} (--max-depth {max_depth} --min-leaf {min_leaf}).", out.display())
        };
        let parts = [
            Some(verdict::text(&verdict, goal)),
            lone_leaf,
            Some(format!("Learnt from {count} ({platform})")),
            Some(rules::tree(&model)),
            Some(selection::candidates(&candidates, goal)),
            args.out.as_ref().map(wrote),
            verdict::next_step(&verdict, &model, args.out.as_deref()),
        ];
        Vec::from_iter(parts.iter().flatten().map(|part| part.trim_end())).join("\n\n")
    })?;
    Ok(ExitCode::SUCCESS)
}

/// A board may have run in several power modes, and the present one is then meant.
fn own_curves(args: &TrainArgs, global: &Global) -> Result<Vec<Curve>> {
    let path = global.root.join(STATE_FOLDER).join(learnt::FILE);
    ensure!(
        path.exists(),
        "this machine has measured no job yet ({} is missing); let a few train under `jetgov run` \
         or `jetgov collect`, or name a dataset",
        path.display()
    );
    let rows = dataset::read_rows(&path)?;
    let (_, present) = device::identity(global);
    let mode = present
        .filter(|mode| rows.iter().any(|row| row.platform.power_mode.as_ref() == Some(mode)));
    args.curves.or_power_mode(mode).load(&[path])
}

fn parse_min_leaf(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|&curves| curves > 0).ok_or("give a number of curves, 1 or more")
}

/// Judged by contents, which covers every path to an input and also the slip `--out *.csv`.
fn is_dataset(path: &Path) -> bool {
    let named_csv = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("csv"));
    let filled = path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
    filled && (dataset::read_rows(path).is_ok() || named_csv && formats::model::load(path).is_err())
}
