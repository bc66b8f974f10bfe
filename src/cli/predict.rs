//! `jetgov predict`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use jetgov_core::governor::Options;
use jetgov_core::model::Model;
use jetgov_core::types::{Feature, Hertz};
use jetgov_daemon::formats;
use jetgov_daemon::global::Global;
use jetgov_daemon::words::{Describe, phrase};
use serde::Serialize;

use super::features::FeatureFlags;
use super::{in_use, output};
use crate::compare::{Origin, covers_module};
use crate::report::rules;

/// Give the GPU clock for a job, and the rules that led to it
#[derive(Debug, clap::Args)]
pub struct PredictArgs {
    /// A file from `jetgov train`, instead of the config's tree or the built-in one
    #[arg(long, value_name = "MODEL")]
    model: Option<PathBuf>,
    #[command(flatten)]
    features: FeatureFlags,
}

#[derive(Serialize)]
struct PredictDocument<'a> {
    gpu_hz: Hertz,
    reason: String,
    path: Vec<String>,
    missing: Option<Feature>,
    curves: usize,
    /// This is false for a job or a board unlike the tree's data.
    saving_applies: bool,
    saving_pct: Option<f64>,
    slowdown_pct: Option<f64>,
    top_hz: Hertz,
    rails: &'a [String],
    whole_module: Option<bool>,
    measured_on: Origin,
    validated: bool,
    warnings: &'a [String],
}

pub fn execute(args: &PredictArgs, global: &Global) -> Result<ExitCode> {
    let model = args.model.as_deref().map(formats::model::load).transpose()?.map(Arc::new);
    let model = in_use::options(&Options { model, ..Options::default() }, global)?.tree();
    let features = args.features.features();
    let prediction = model.predict(&features);
    let (board, power_mode) = super::device::identity(global);
    let unfamiliar = model.unfamiliar(&features, board.as_deref(), power_mode.as_deref());
    let warnings = Vec::from_iter(unfamiliar.iter().map(Describe::describe));
    warnings.iter().for_each(|warning| log::warn!("{warning}"));

    let is_familiar = unfamiliar.is_empty();
    // Scripts read a model file's own figures through these keys, on any board.
    let has_figures = is_familiar || model != Model::shipped();
    let document = PredictDocument {
        gpu_hz: prediction.gpu_hz,
        reason: prediction.describe(),
        path: prediction.path.iter().map(|(condition, holds)| phrase(condition, *holds)).collect(),
        missing: prediction.missing,
        curves: prediction.curves,
        saving_applies: is_familiar,
        saving_pct: prediction.saving_pct.filter(|_| has_figures),
        slowdown_pct: prediction.slowdown_pct.filter(|_| has_figures),
        top_hz: model.top_hz,
        rails: &model.rails,
        whole_module: covers_module(&model.rails),
        measured_on: Origin::of(&model),
        validated: model.scores.validated(),
        warnings: &warnings,
    };
    output::result(global, &document, || {
        rules::path(&model, &features, &prediction)
            + &rules::saving(&model, &prediction, is_familiar)
    })?;
    Ok(ExitCode::SUCCESS)
}
