//! `collect` and a live `compare`, on replayed curves.

use std::time::Duration;

use anyhow::Result;
use jetgov::dataset;
use jetgov::dataset::Curve;
use jetgov::experiment::{CollectMethod, Collected, JobFate, WARM_UP, collect, trial};
use jetgov::sim::{ENOUGH_STEPS, IncidentKind, Simulator};
use jetgov_core::governor::Options;
use jetgov_core::model::Model;
use jetgov_core::search::Timing;
use jetgov_core::types::{Goal, Hertz, Job, Limits, Setting};
use jetgov_daemon::formats::Row;

use crate::rigs::{TOP, collection, incident, mhz, shipped_curve, stretch_steps_to, sweep_method};

fn replay(steps: u64) -> Simulator {
    Simulator::replay(&shipped_curve("bert-base/sst2"), steps, 7)
}

fn measure(sim: &mut Simulator, method: CollectMethod, rows: &mut Vec<Row>) -> Result<Collected> {
    collect(sim, &collection(method), rows)
}

fn worst_error(sim: &Simulator, curve: &Curve) -> f64 {
    let points = curve.points.iter().map(|(clock, point)| (Some(*clock), *point));
    let errors = points.chain(curve.stock.map(|point| (None, point))).map(|(clock, point)| {
        (point.energy_j / sim.job.energy_per_token(Setting::gpu(clock)) - 1.0).abs()
    });
    errors.fold(0.0, f64::max)
}

#[test]
fn every_curve_is_measured_within_two_percent_and_90_seconds() {
    for (seed, real) in (0..3).flat_map(|_| dataset::shipped()).enumerate() {
        let (mut sim, mut rows) = (Simulator::replay(&real, ENOUGH_STEPS, seed as u64), Vec::new());
        let method = sweep_method();
        let curve = measure(&mut sim, method, &mut rows).unwrap().curve;
        assert_eq!((rows.len(), curve.points.len(), curve.stock.is_some()), (36, 11, true));
        assert!(worst_error(&sim, &curve) < 0.02, "{}", real.workload);
        assert!(sim.now() < Duration::from_secs(90));
        assert_eq!(curve.features, real.features);
        assert_eq!(
            sim.board().requests[0].user,
            Limits { min: mhz(306), max: Hertz::from_mhz(1300.5) }
        );
    }
}

#[test]
fn the_slowest_steps_that_are_promised_fit_into_three_minutes() {
    for step_s in [0.3, 0.42, 0.47, 0.499] {
        let mut curve = shipped_curve("bert-base/sst2");
        curve
            .points
            .values_mut()
            .chain(&mut curve.stock)
            .for_each(|point| point.time_s = Some(900.0));
        let mut sim = Simulator::replay(&curve, ENOUGH_STEPS, 1);
        stretch_steps_to(&mut sim.job, step_s);
        let curve = measure(&mut sim, sweep_method(), &mut Vec::new()).unwrap().curve;
        assert!(sim.now() < Duration::from_secs(180), "{step_s}: {:?}", sim.now());
        assert!(worst_error(&sim, &curve) < 0.02);
    }
}

#[test]
fn the_sensors_lag_is_found_and_undone_whatever_the_board_says_of_it() {
    for sensor_lag_s in [0.1, 0.9] {
        let mut sim = replay(ENOUGH_STEPS);
        sim.board().physics.sensor_lag_s = sensor_lag_s;
        let curve = measure(&mut sim, sweep_method(), &mut Vec::new()).unwrap().curve;
        assert!(worst_error(&sim, &curve) < 0.015, "{sensor_lag_s}");
    }
}

#[test]
fn rounds_are_shuffled_apart() {
    let mut rows = Vec::new();
    measure(&mut replay(ENOUGH_STEPS), sweep_method(), &mut rows).unwrap();
    let specs: Vec<Vec<_>> =
        rows.chunks(12).map(|round| round.iter().map(|row| row.setting).collect()).collect();
    assert!(specs[0] != specs[1] && !specs[0].is_sorted());
    assert!(rows.iter().map(|row| row.repeat).is_sorted());
}

#[test]
fn a_job_that_ends_early_keeps_its_rows_and_the_next_run_adds_the_rest() {
    let mut rows = Vec::new();
    let error = measure(&mut replay(300), sweep_method(), &mut rows).unwrap_err();
    assert!(format!("{error:#}").contains("ended before the sweep"), "{error:#}");
    let first = rows.clone();
    assert!((5..30).contains(&first.len()));

    let mut again = replay(ENOUGH_STEPS);
    again.job.description.features.seq_len = Some(120);
    assert_eq!(measure(&mut again, sweep_method(), &mut rows).unwrap().new_rows, 36 - first.len());
    assert_eq!(dataset::curves(rows.clone()).curves.len(), 1);
    assert_eq!(measure(&mut replay(ENOUGH_STEPS), sweep_method(), &mut rows).unwrap().new_rows, 0);

    let mut other = replay(ENOUGH_STEPS);
    other.job.description.features.batch_size = Some(4);
    assert_eq!(measure(&mut other, sweep_method(), &mut rows).unwrap().new_rows, 36);
}

#[test]
fn a_passing_disturbance_is_measured_again() {
    let (mut sim, mut rows) = (replay(ENOUGH_STEPS), Vec::new());
    sim.incidents = vec![
        incident(20, 30, IncidentKind::ThermalCap(mhz(306))),
        incident(50, 56, IncidentKind::Overcurrent(mhz(0)..=TOP)),
        // The sweep is at another clock then. A floor that equals jetgov's pin can't be seen.
        incident(87, 88, IncidentKind::ForeignLimits(Limits { min: mhz(408), max: TOP })),
    ];
    let collected = measure(&mut sim, sweep_method(), &mut rows).unwrap();
    assert_eq!((collected.new_rows, collected.marked_rows), (36, 0));
    assert!(worst_error(&sim, &collected.curve) < 0.02);
    assert_eq!(sim.board().requests[0].user, Limits { min: mhz(408), max: TOP });
}

#[test]
fn a_lasting_disturbance_is_marked_and_stays_out_of_the_curve() {
    let (mut sim, mut rows) = (replay(ENOUGH_STEPS), Vec::new());
    sim.incidents.push(incident(0, 9999, IncidentKind::Overcurrent(mhz(1200)..=TOP)));
    let collected = measure(&mut sim, sweep_method(), &mut rows).unwrap();
    assert_eq!((collected.marked_rows, collected.curve.top().0), (6, mhz(1122)));
    assert!(
        rows.iter()
            .all(|row| (row.setting.gpu_hz > Some(mhz(1200))) == (row.marks == ["overcurrent"]))
    );
}

fn finishing(goal: Goal) -> CollectMethod {
    CollectMethod::Sweep {
        warm_up: WARM_UP,
        timing: Timing::default(),
        fate: JobFate::Finish(goal),
    }
}

/// The one clock of the job's last 500 steps.
fn last_clock(sim: &Simulator) -> Option<Hertz> {
    let mut clocks =
        Vec::from_iter(sim.finished.iter().rev().take(500).map(|it| it.setting.gpu_hz));
    clocks.dedup();
    assert_eq!(clocks.len(), 1, "{clocks:?}");
    clocks[0]
}

#[test]
fn the_job_finishes_at_the_best_clock_also_where_its_curve_was_there() {
    let mut rows = Vec::new();
    for new_rows in [36, 0] {
        let mut sim = replay(2000);
        let collected = measure(&mut sim, finishing(Goal::default()), &mut rows).unwrap();
        assert_eq!((collected.new_rows, sim.finished.len()), (new_rows, 2000));
        assert_eq!(last_clock(&sim), Some(collected.curve.best().0));
    }
}

#[test]
fn the_job_finishes_within_the_owners_bound() {
    let goal = Goal { max_slowdown: Some("10%".parse().unwrap()), ..Goal::default() };
    let mut sim = replay(2000);
    let curve = measure(&mut sim, finishing(goal), &mut Vec::new()).unwrap().curve;
    let slowdown_pct = |clock| curve.points[&clock].against(&curve.top().1).slowdown_pct.unwrap();
    let clock = last_clock(&sim).unwrap();
    assert!(slowdown_pct(curve.best().0) > 10.0 && slowdown_pct(clock) <= 10.0 && clock < TOP);
}

#[test]
fn the_job_finishes_under_the_stock_governor_where_that_beats_every_clock() {
    let mut rows = Vec::new();
    measure(&mut replay(ENOUGH_STEPS), sweep_method(), &mut rows).unwrap();
    rows.iter_mut()
        .filter(|row| row.setting == Setting::STOCK)
        .for_each(|row| row.energy_j.0 /= 2.0);
    let mut sim = replay(2000);
    measure(&mut sim, finishing(Goal::default()), &mut rows).unwrap();
    assert_eq!((last_clock(&sim), sim.finished.len()), (None, 2000));
}

#[test]
fn whole_runs_make_one_run_for_each_setting() {
    let (mut sim, mut rows) = (replay(400), Vec::new());
    let method = CollectMethod::WholeRuns { cool_down: Duration::from_secs(60) };
    let curve = measure(&mut sim, method, &mut rows).unwrap().curve;
    assert!(rows.len() == 12 && rows.iter().all(|row| row.steps == Some(400)));
    assert!(worst_error(&sim, &curve) < 0.02);
    assert_eq!(measure(&mut sim, method, &mut rows).unwrap().new_rows, 0);
}

#[test]
fn a_trial_alternates_and_tells_a_saving_from_noise() {
    let mut sim = Simulator::replay(&shipped_curve("bert-base/sst2"), 200, 8);
    let model = Some(Model::shipped().into());
    let terms = trial::TrialOptions {
        options: Options { model, refine: Some(false), ..Default::default() },
        fixed: Some(mhz(714)),
        flags: Job::default(),
        progress: None,
        repeats: 3,
        cool_down: Duration::from_secs(5),
    };
    let trial = trial::run(&mut sim, &terms).unwrap();
    let pins = sim.finished.iter().skip(100).step_by(200).map(|step| step.setting.gpu_hz);
    let [tree, top] = [mhz(714), TOP].map(Some);
    assert_eq!(Vec::from_iter(pins.take(8)), [tree, tree, top, None, None, top, tree, tree]);
    let [fixed, top, _] = &trial.differences[..] else { panic!() };
    assert!(fixed.is_noise && !top.is_noise, "{fixed:?}");
    assert!((top.saving_pct.mean - 23.5).abs() < 1.5, "{top:?}");
}
