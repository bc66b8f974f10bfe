//! Makes the model file's contents from a fitted tree.

use anyhow::{Result, bail};
use jetgov_core::model::{
    Format, MAX_NODES, Model, Node, Scores, Seen, Settings, Split, Workloads,
};
use jetgov_core::types::{Feature, Hertz};

use super::Interpolated;
use super::cost::estimate;
use super::tree::{Tree, divide};
use crate::dataset::Curve;

/// `curves` is not empty.
pub fn model(curves: &[Curve], tree: &Tree, settings: Settings, scores: Scores) -> Result<Model> {
    let platform = curves[0].platform.clone();
    let top_hz = curves.iter().map(|curve| curve.top().0).fold(Hertz(0), Hertz::max);
    let tree = node(curves, &Vec::from_iter(0..curves.len()), tree, top_hz);
    if tree.nodes() > MAX_NODES {
        bail!(
            "the tree has {} nodes, past the limit of {MAX_NODES}; lower --max-depth or raise \
             --min-leaf",
            tree.nodes()
        );
    }
    let seen = |&feature: &Feature| {
        let values = curves.iter().filter_map(|curve| curve.features.get(feature));
        Some((feature, Seen::of(values)?))
    };
    Ok(Model {
        format: Format::Model,
        version: Model::VERSION,
        board: platform.board,
        power_mode: platform.power_mode,
        rails: platform.rails,
        top_hz,
        features: Feature::ALL.iter().filter_map(seen).collect(),
        workloads: Workloads::of(curves.iter().map(|curve| curve.workload.as_str())),
        goal: Default::default(),
        settings,
        scores,
        tree,
    })
}

/// A share as a percentage with two decimals, which every platform prints alike.
fn percent(share: f64) -> f64 {
    // Adding zero turns -0 into 0.
    (share * 1e4).round() / 1e2 + 0.0
}

fn node(curves: &[Curve], rows: &[usize], tree: &Tree, top_hz: Hertz) -> Node {
    // A stated saving rests on no guess past a curve's end.
    let pairs: Vec<[Interpolated; 2]> = rows
        .iter()
        .map(|&row| [tree.gpu_hz, top_hz].map(|clock| estimate(&curves[row], clock)))
        .filter(|pair| pair.iter().all(|estimate| estimate.in_range))
        .collect();
    let mean_pct = |share: fn(&[Interpolated; 2]) -> Option<f64>| {
        let sum: f64 = pairs.iter().map(share).sum::<Option<_>>()?;
        Some(percent(sum / pairs.len() as f64)).filter(|mean| mean.is_finite())
    };
    let split = tree.split.as_ref().map(|(condition, sides)| {
        let rows = divide(curves, rows, *condition);
        let [yes, no] = [0, 1].map(|side| node(curves, &rows[side], &sides[side], top_hz));
        Box::new(Split { condition: *condition, yes, no })
    });
    Node {
        gpu_hz: tree.gpu_hz,
        curves: rows.len(),
        saving_pct: mean_pct(|[picked, top]| Some(1.0 - picked.energy_j / top.energy_j)),
        slowdown_pct: mean_pct(|[picked, top]| Some(picked.time_s? / top.time_s? - 1.0)),
        split,
    }
}
