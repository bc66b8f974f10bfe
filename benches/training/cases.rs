//! The curves and seeds that every part is run on.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use jetgov::dataset::{self, Curve};
use jetgov::learn::{self, Overrides};
use jetgov_core::governor::Options;
use jetgov_core::model::Model;

use crate::common::wanders;
use crate::rigs::training::{Batches, Training, World};

const DATASETS: [&str; 7] = [
    "orin-finetune.csv",
    "orin-inference.csv",
    "orin-nx-tensorrt.csv",
    "orin-agx-llamacpp.csv",
    "orin-nano-llamacpp-grid.csv",
    "orin-yolo-cpu-gpu-grid.csv",
    "xavier-training-grid.csv",
];

pub struct Case {
    pub dataset: &'static str,
    /// With the GPU's clock alone.
    curve: Curve,
    grid: Curve,
    /// For the curves of the built-in tree: one that has not seen this curve's model.
    tree: Option<Model>,
}

impl Case {
    pub fn options(&self) -> Options {
        Options { model: self.tree.clone().map(Into::into), ..Options::default() }
    }

    pub fn tree(&self) -> Model {
        self.tree.clone().unwrap_or_else(Model::shipped)
    }
}

pub struct Cases {
    cases: Vec<Case>,
    pub has_rivals: bool,
    pub wanders: Vec<Vec<f64>>,
    pub seeds: Range<u64>,
}

impl Cases {
    pub fn load(folder: &Path, seeds: Range<u64>, has_rivals: bool) -> Result<Self> {
        let mut cases = Vec::new();
        for dataset in DATASETS {
            let curves = dataset::load_where(&[folder.join(dataset)], None, |_| true)?.curves;
            for grid in curves.iter().cloned() {
                let mut tree = None;
                if dataset == DATASETS[0] {
                    let mut others = curves.clone();
                    others.retain(|other| other.labels.model != grid.labels.model);
                    tree = Some(learn::train(&others, &Overrides::default())?.model);
                }
                let curve = Curve { grid: BTreeMap::new(), ..grid.clone() };
                cases.push(Case { dataset, curve, grid, tree });
            }
        }
        Ok(Self { cases, has_rivals, wanders: wanders(&folder.join("noise-windows.csv"))?, seeds })
    }

    /// What `measure` makes of each curve under each seed, on every core.
    pub fn each<T: Send>(
        &self,
        batches: Batches,
        length_s: f64,
        measure: impl Fn(&Case, Training) -> Option<T> + Sync,
    ) -> Vec<T> {
        self.each_of(|case| Some(&case.curve), batches, length_s, measure)
    }

    /// Likewise for the curves that have the CPU's or the memory's clock too.
    pub fn each_grid<T: Send>(
        &self,
        batches: Batches,
        length_s: f64,
        measure: impl Fn(&Case, Training) -> Option<T> + Sync,
    ) -> Vec<T> {
        self.each_of(
            |case| (!case.grid.grid.is_empty()).then_some(&case.grid),
            batches,
            length_s,
            measure,
        )
    }

    fn each_of<T: Send>(
        &self,
        curve_of: fn(&Case) -> Option<&Curve>,
        batches: Batches,
        length_s: f64,
        measure: impl Fn(&Case, Training) -> Option<T> + Sync,
    ) -> Vec<T> {
        let one = |run: usize| {
            let case = &self.cases[run % self.cases.len()];
            let curve = curve_of(case)?;
            let seed = self.seeds.start * 1000 + run as u64;
            let seed = seed * 100 + batches.name.len() as u64;
            let world = World::drawn(curve, &self.wanders, seed);
            measure(case, Training { world, ..Training::new(curve, batches, length_s, seed) })
        };
        let runs = self.cases.len() * self.seeds.clone().count();
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let share = |core| Vec::from_iter((core..runs).step_by(cores).filter_map(one));
        std::thread::scope(|scope| {
            let threads = Vec::from_iter((0..cores).map(|core| scope.spawn(move || share(core))));
            threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
        })
    }
}
