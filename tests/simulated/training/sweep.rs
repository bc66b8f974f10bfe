//! `collect` on uneven jobs.

use jetgov::experiment::{CollectMethod, Collection, JobFate, collect};
use jetgov::sim::{IncidentKind, Physics};
use jetgov_core::search::Timing;
use jetgov_core::types::Setting;

use super::*;
use crate::rigs::training::{KINDS, PADDED, Training};
use crate::rigs::{collection, incident, sweep_method};

#[test]
fn each_kind_of_job_is_measured_within_two_percent_and_three_minutes() {
    let curve = u_around(0.5);
    for (seed, batches) in KINDS.into_iter().enumerate() {
        let mut job = Training::new(&curve, batches, 400.0, seed as u64);
        job.world.cpu_share = 0.8;
        let (mut sim, mut rows) = (job.simulator(), Vec::new());
        let measured = collect(&mut sim, &collection(sweep_method()), &mut rows).unwrap().curve;
        let truth = Truth::of(&sim);
        assert!(
            truth.errors_of(&measured).0 < 2.0 && sim.now().as_secs() < 180,
            "{}",
            batches.name
        );
        assert!(rows.iter().all(|row| row.work.is_some()));

        let slowdown = measured.points[&mhz(612)].against(&measured.top().1).slowdown_pct.unwrap();
        let true_ratio = truth.at(pin(612)).time_s / truth.top().time_s;
        assert!(((1.0 + slowdown / 100.0) / true_ratio - 1.0).abs() < 0.02, "{}", batches.name);
    }
}

#[test]
fn a_cold_start_that_outlasts_the_warm_up_is_measured_again() {
    let curve = u_around(0.5);
    let mut job = Training::new(&curve, EVEN, 200.0, 1);
    (job.world.cold_s, job.world.cold_factor) = (9.0, 2.0);
    let (mut sim, mut rows) = (job.simulator(), Vec::new());
    let measured = collect(&mut sim, &collection(sweep_method()), &mut rows).unwrap().curve;
    assert!(Truth::of(&sim).training().errors_of(&measured).0 < 2.0 && rows.len() == 36);
}

#[test]
fn a_row_keeps_its_own_work_when_its_retake_is_worse() {
    let curve = u_around(0.5);
    for seed in 0..24 {
        let mut job = Training::drawn(&curve, EVEN, 200.0, seed);
        job.world.noise = 0.04;
        let mut rows = Vec::new();
        collect(&mut job.simulator(), &collection(sweep_method()), &mut rows).unwrap();
        for row in rows {
            assert!((row.work.unwrap() / row.tokens.unwrap() as f64 - 1.0).abs() < 0.01, "{row:?}");
        }
    }
}

#[test]
fn a_sweep_that_is_resumed_on_other_batches_still_makes_one_curve() {
    let curve = u_around(0.5);
    let mut rows = Vec::new();
    let mut short =
        Training::new(&curve, Batches { median_length: 25.0, ..PADDED }, 14.0, 2).simulator();
    collect(&mut short, &collection(sweep_method()), &mut rows).unwrap_err();
    let kept = rows.len();
    let mut sim = Training::new(&curve, PADDED, 400.0, 3).simulator();
    let collected = collect(&mut sim, &collection(sweep_method()), &mut rows).unwrap();
    assert!(kept > 2 && collected.new_rows == 65 - kept);
    assert!(Truth::of(&sim).errors_of(&collected.curve).0 < 2.0);
}

#[test]
fn over_current_at_every_clock_marks_no_row() {
    let curve = u_around(0.5);
    let mut sim = Training::new(&curve, EVEN, 200.0, 4).simulator();
    sim.incidents.push(incident(0, 9999, IncidentKind::OvercurrentEverywhere { per_s: 1.0 }));
    let collected = collect(&mut sim, &collection(sweep_method()), &mut Vec::new()).unwrap();
    assert_eq!((collected.new_rows, collected.marked_rows), (36, 0));
}

#[test]
fn a_pause_is_not_spent_at_the_clock_that_is_being_measured() {
    let curve = u_around(0.5);
    let mut job = Training::new(&curve, EVEN, 400.0, 5);
    let pauses = crate::rigs::training::Pauses {
        every_s: 9.0,
        evaluation_s: 3.0,
        checkpoint_s: 1.0,
        are_reported: true,
    };
    job.world.pauses = Some(pauses);
    let mut sim = job.simulator();
    collect(&mut sim, &collection(sweep_method()), &mut Vec::new()).unwrap();
    let tasks = sim.job.tasks.iter().zip(&sim.finished);
    let checkpoints =
        Vec::from_iter(tasks.filter(|(task, _)| task.weight == 0.0).map(|(_, it)| it.setting));
    assert!(checkpoints.len() > 2 && share_at(&checkpoints, Setting::STOCK) == 1.0);
}

#[test]
fn short_windows_with_a_wait_of_ones_own_are_true_on_a_sensor_without_lag() {
    let curve = u_around(0.5);
    let mut job = Training::new(&curve, steps_of(0.02), 60.0, 6);
    job.world.physics = Physics {
        sensor_lag_s: 1e-3,
        sensor_step_w: 1e-3,
        sensor_noise_w: 0.0,
        ..job.world.physics
    };
    let (settle, window) = (Some(Duration::from_millis(100)), Duration::from_millis(300));
    let timing = Timing { settle, window, whole_steps: false };
    let method = CollectMethod::Sweep { warm_up: Duration::ZERO, timing, fate: JobFate::End };
    let mut sim = job.simulator();
    let measured =
        collect(&mut sim, &Collection { repeats: Some(1), ..collection(method) }, &mut Vec::new());
    assert!(Truth::of(&sim).errors_of(&measured.unwrap().curve).0 < 2.0);
}
