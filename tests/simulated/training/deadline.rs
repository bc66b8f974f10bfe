//! The least energy that still finishes in time.

use std::time::Duration;

use jetgov::sim::{Extent, Task};
use jetgov_core::governor::Options;
use jetgov_core::outcome::Warning;
use jetgov_core::types::Setting;

use super::{edit, share_at, start, train, u_around};
use crate::rigs::training::{EVEN, KINDS, Pauses, Training, Truth, govern};
use crate::rigs::{TOP, warnings};

fn by(deadline: Duration) -> Options {
    Options { deadline: Some(deadline), ..Options::default() }
}

/// In points of the top clock's energy.
fn short_of_best(truth: &Truth, deadline: Duration) -> f64 {
    let least_j = truth.least_within(deadline.as_secs_f64());
    100.0 * ((truth.spent().energy_j - least_j) / truth.top().energy_j)
}

#[test]
fn every_kind_of_job_ends_in_time_and_near_the_least_energy() {
    let curve = u_around(0.45);
    for (seed, (batches, factor)) in (0..).zip(KINDS.into_iter().zip([1.1, 1.2, 1.35, 1.5])) {
        let job = Training::drawn(&curve, batches, 1200.0, seed);
        let deadline = job.deadline(factor);
        let (_, truth) = job.run(by(deadline));
        assert!(truth.spent().time_s <= deadline.as_secs_f64(), "{}", batches.name);
        assert!(short_of_best(&truth, deadline) < 3.0, "{}", short_of_best(&truth, deadline));
    }
}

#[test]
fn time_that_saves_nothing_is_not_used() {
    let curve = u_around(0.6);
    let job = Training::new(&curve, EVEN, 600.0, 1);
    let (_, truth) = job.run(by(job.deadline(4.0)));
    assert!(truth.regret_pct() < 1.0 && truth.slowdown_pct() < 70.0, "{}", truth.regret_pct());
}

#[test]
fn long_evaluations_and_checkpoints_are_allowed_for_reported_or_not() {
    let curve = u_around(0.4);
    for are_reported in [true, false] {
        let mut job = Training::new(&curve, EVEN, 1200.0, 2);
        job.world.pauses =
            Some(Pauses { every_s: 100.0, evaluation_s: 20.0, checkpoint_s: 10.0, are_reported });
        let deadline = job.deadline(1.25);
        let (_, truth) = job.run(by(deadline));
        assert!(truth.spent().time_s <= deadline.as_secs_f64());
        assert!(truth.slowdown_pct() > 18.0, "{}", truth.slowdown_pct());
    }
}

#[test]
fn a_closing_evaluation_that_the_job_has_announced_fits_in() {
    let curve = u_around(0.4);
    let job = Training::new(&curve, EVEN, 600.0, 3);
    let mut sim = job.simulator();
    edit(&mut sim.job, |tasks| {
        tasks.push(Task { extent: Extent::Work(400.0), ..Task::new(tasks[0].costs.clone()) });
    });
    sim.job.description.length.closing_steps = Some(400);
    let (record, truth) = govern(&mut sim, by(Duration::from_secs(800)));
    assert!(record.choice.unwrap().setting.gpu_hz.is_some_and(|clock| clock < TOP));
    assert!((760.0..=800.0).contains(&truth.spent().time_s), "{:?}", truth.spent());
}

#[test]
fn a_resumed_job_counts_only_the_steps_that_it_has_left() {
    let curve = u_around(0.4);
    let job = Training::new(&curve, EVEN, 300.0, 4);
    let mut sim = job.simulator();
    let length = &mut sim.job.description.length;
    length.steps_done = Some(50_000);
    length.total_steps = length.total_steps.map(|steps| steps + 50_000);
    let (_, truth) = govern(&mut sim, by(job.deadline(1.3)));
    assert!((25.0..=30.0).contains(&truth.slowdown_pct()), "{}", truth.slowdown_pct());
}

#[test]
fn one_that_cannot_be_met_is_told_early_and_gets_full_speed() {
    let curve = u_around(0.4);
    for (factor, is_told) in [(0.85, true), (1.05, false)] {
        let mut job = Training::new(&curve, EVEN, 1800.0, 5);
        (job.world.cold_s, job.world.cold_factor) = (8.0, 2.5);
        let mut sim = job.simulator();
        start(&mut sim, by(job.deadline(factor)));
        let settings = train(&mut sim, 90.0);
        let told = warnings(&sim).into_iter();
        let told = told.filter(|it| matches!(it, Warning::DeadlineUnmeetable { .. })).count();
        assert_eq!(told, usize::from(is_told));
        assert_eq!(share_at(&settings[1..], Setting::gpu(Some(TOP))) == 1.0, is_told);
    }
}

#[test]
fn the_time_left_is_known_early() {
    let curve = u_around(0.5);
    let mut sim = Training::new(&curve, EVEN, 600.0, 6).simulator();
    start(&mut sim, Options::default());
    train(&mut sim, 120.0);
    let ends_s = 120.0 + sim.engine.running(sim.now())[0].left_s.unwrap();
    train(&mut sim, 2000.0);
    let ended_s = sim.finished.last().unwrap().ended.as_secs_f64();
    assert!((ends_s / ended_s - 1.0).abs() < 0.05, "{ends_s} {ended_s}");
}
