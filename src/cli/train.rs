//! `jetgov train`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use jetgov_core::model::{MAX_DEPTH, Model};
use jetgov_daemon::flags::Global;
use jetgov_daemon::formats;
use jetgov_daemon::text::counted;
use jetgov_daemon::words::Words;
use serde::Serialize;

use super::data::DataFlags;
use super::goal::GoalFlags;
use super::output;
use crate::dataset;
use crate::learn::{self, CandidateTree, Overrides};
use crate::report::{rules, selection};

/// Fit a decision tree to measured curves, print its rules and score it
#[derive(Debug, clap::Args)]
pub struct TrainArgs {
    /// CSV files with at least the columns workload, gpu_hz and energy_j
    #[arg(required = true, value_name = "DATA")]
    data: Vec<PathBuf>,
    /// Where to write the model, as JSON
    #[arg(long, value_name = "MODEL")]
    out: PathBuf,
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
    validated: bool,
    model: &'a Model,
    candidates: &'a [CandidateTree],
}

pub fn execute(args: &TrainArgs, global: &Global) -> Result<ExitCode> {
    ensure!(
        !is_dataset(&args.out),
        "--out would overwrite the dataset {}; name another file, such as model.json",
        args.out.display()
    );
    let curves = args.curves.load(&args.data)?;
    let overrides = Overrides {
        max_depth: args.max_depth,
        min_leaf: args.min_leaf,
        goal: args.goal.or(Default::default()),
    };
    let learn::Trained { model, candidates, warnings } = learn::train(&curves, &overrides)?;
    warnings.iter().for_each(|warning| log::warn!("{warning}"));
    if model.tree.depth() == MAX_DEPTH && args.max_depth > Some(MAX_DEPTH) {
        log::warn!(
            "the tree stops at the limit of {MAX_DEPTH} levels; raise --min-leaf for a shallower one"
        );
    }
    formats::model::save(&model, &args.out)?;

    let validated = model.scores.validated();
    output::result(
        global,
        &TrainDocument { validated, model: &model, candidates: &candidates },
        || {
            format!(
                "Learnt from {} ({})\n\n{}\n{}\nWrote {} (--max-depth {} --min-leaf {}).",
                counted(curves.len(), "curve"),
                curves[0].platform.words(),
                rules::tree(&model),
                selection::candidates(&candidates, model.goal),
                args.out.display(),
                model.settings.max_depth,
                model.settings.min_leaf,
            )
        },
    )?;
    Ok(ExitCode::SUCCESS)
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
