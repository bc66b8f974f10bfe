//! Refinement and `collect` on training jobs as people run them. The benchmark scores many more.

mod bound;
mod claim;
mod deadline;
mod disturbed;
mod memory;
mod price;
mod search;
mod sweep;

use std::time::Duration;

use jetgov::dataset::{Curve, Point};
use jetgov::job::Runtime;
use jetgov::sim::{LEASE, SimJob, Simulator, Task};
use jetgov_core::governor::{LeaseSpec, Options};
use jetgov_core::model::Model;
use jetgov_core::outcome::{AgainstStock, Notice, RunRecord};
use jetgov_core::types::{Joules, Setting};

use crate::rigs::training::{Batches, EVEN, Truth};
use crate::rigs::{mhz, play, shipped_curve};

/// An Orin's clocks, with the energy and time that `cost` gives for each share of the top clock.
fn made_up(cost: impl Fn(f64) -> (f64, f64)) -> Curve {
    let mut curve = shipped_curve("bert-base/sst2");
    for (clock, point) in &mut curve.points {
        let (energy, time) = cost(clock.mhz() / 1300.5);
        *point = Point::new(Joules(30.0 * energy), Some(time));
    }
    Curve { stock: None, ..curve }
}

fn u_around(bottom: f64) -> Curve {
    made_up(|share| (1.0 + 0.5 * (share / bottom).ln().powi(2), 0.35 + 0.65 / share))
}

fn from(clock: u32) -> Options {
    Options { model: Some(Model::constant(mhz(clock)).into()), ..Options::default() }
}

fn within(bound_pct: f64) -> Options {
    Options { max_slowdown: format!("{bound_pct}%").parse().ok(), ..Options::default() }
}

fn pin(clock: u32) -> Setting {
    Setting::gpu(Some(mhz(clock)))
}

fn steps_of(pass_s: f64) -> Batches {
    Batches { pass_s, ..EVEN }
}

fn edit(job: &mut SimJob, change: impl FnOnce(&mut Vec<Task>)) {
    let mut tasks = job.tasks.to_vec();
    change(&mut tasks);
    job.tasks = tasks.into();
}

fn claim_of(record: &RunRecord) -> Option<AgainstStock> {
    record.summary.as_ref().unwrap().claim()
}

/// Within its margins, and half as much again, since one run in twenty may miss those.
#[track_caller]
fn assert_true(claim: AgainstStock, truth: &Truth) {
    let gain = truth.against(truth.stock());
    assert!(
        (claim.saving_pct - gain.saving_pct).abs() <= 1.5 * claim.saving_margin_pct
            && (claim.slowdown_pct - gain.slowdown_pct.unwrap()).abs()
                <= 1.5 * claim.slowdown_margin_pct,
        "{claim:?} {gain:?}"
    );
}

/// For a job that the test steps through itself.
fn start(sim: &mut Simulator, options: Options) {
    let notices = sim.open_lease(LeaseSpec::govern(options)).unwrap();
    sim.notices.extend(notices.into_iter().map(|notice| (LEASE, notice)));
    sim.start_job(sim.job.clone()).unwrap();
}

/// Gives the setting of each pass.
fn train(sim: &mut Simulator, time_s: f64) -> Vec<Setting> {
    let before = sim.finished.len();
    play(sim, sim.now() + Duration::from_secs_f64(time_s), Some(LEASE));
    sim.finished[before..].iter().map(|task| task.setting).collect()
}

fn share_at(settings: &[Setting], wanted: Setting) -> f64 {
    settings.iter().filter(|setting| **setting == wanted).count() as f64 / settings.len() as f64
}

fn last_choice(sim: &Simulator) -> Setting {
    let chosen = sim.notices.iter().rev().find_map(|(lease, notice)| match notice {
        Notice::Chose(choice) if *lease == LEASE => Some(choice.setting),
        _ => None,
    });
    chosen.unwrap()
}
