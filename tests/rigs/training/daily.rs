//! A board whose owner runs one job after another, and trains a tree on what those measured.

use std::time::Duration;

use jetgov::dataset;
use jetgov::job::Runtime;
use jetgov::learn::{self, Overrides};
use jetgov::sim::{LEASE, SimJob};
use jetgov_core::governor::{LeaseSpec, Options};
use jetgov_core::model::Model;
use jetgov_core::outcome::Notice;
use jetgov_core::types::Setting;
use jetgov_daemon::formats::{Row, learnt};

use super::Training;
use crate::rigs::play;

/// The mean regret of a first clock, in percent, on the jobs that have not run yet.
#[derive(Clone, Copy, Debug)]
pub struct FirstClocks {
    pub tree: f64,
    /// The plain rival: one clock for all, the best for the jobs so far.
    pub one_clock: f64,
    pub stock: f64,
}

/// One figure after each of `jobs` but the last. The built-in tree is of another board.
pub fn accumulate(jobs: &[Training]) -> Vec<FirstClocks> {
    let plain =
        Vec::from_iter(jobs.iter().map(|it| Training { length_s: 20.0, ..it.clone() }.job()));
    let mut rows = Vec::new();
    let mut model = None;
    let after = |(index, job): (usize, &Training)| {
        rows.extend(learnt_rows(job, index, model.take()));
        let curves = dataset::curves(rows.clone()).curves;
        let tree = model.insert(learn::train(&curves, &Overrides::default()).unwrap().model);
        let mean = |first: &dyn Fn(&SimJob) -> Setting| {
            let later = &plain[index + 1..];
            later.iter().map(|job| regret_pct(job, first(job))).sum::<f64>() / later.len() as f64
        };
        FirstClocks {
            tree: mean(&|job| Setting::gpu(Some(tree.predict(&job.description.features).gpu_hz))),
            one_clock: mean(&|_| Setting::gpu(Some(tree.tree.gpu_hz))),
            stock: mean(&|_| Setting::STOCK),
        }
    };
    jobs[..jobs.len() - 1].iter().enumerate().map(after).collect()
}

fn learnt_rows(job: &Training, index: usize, model: Option<Model>) -> Vec<Row> {
    let mut sim = job.simulator();
    sim.board().device.name = Some("another-board".to_owned());
    let options = Options { model: model.map(Into::into), ..Options::default() };
    sim.open_lease(LeaseSpec::govern(options)).unwrap();
    sim.start_job(sim.job.clone()).unwrap();
    play(&mut sim, Duration::from_secs_f64(job.length_s), Some(LEASE));
    let last = sim.close_lease().into_iter().rev().find_map(|notice| match notice {
        Notice::Learnt(result) => Some(learnt::rows_of(&result)),
        _ => None,
    });
    let named = |row| Row { workload: format!("job {index}"), ..row };
    last.into_iter().flatten().map(named).collect()
}

fn regret_pct(job: &SimJob, setting: Setting) -> f64 {
    let energies_j = job.tasks[0].costs.settings().map(|setting| job.cost(setting).energy_j.0);
    100.0 * (job.cost(setting).energy_j.0 / energies_j.fold(f64::MAX, f64::min) - 1.0)
}
