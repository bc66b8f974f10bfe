use std::cell::Cell;
use std::rc::Rc;

use super::*;
use crate::board::Limits;
use crate::dataset;
use crate::service::replay::Replay;
use crate::testing::{mhz, shipped_curve};
use crate::units::{Hertz, Setting};

const SWEEP: CollectMethod = CollectMethod::Sweep {
    warm_up: WARM_UP,
    timing: Timing { settle: Duration::from_secs(2), window: Duration::from_millis(2250) },
    keep_running: false,
};

fn replay(steps: u64) -> Replay {
    Replay::new(&shipped_curve("bert-base/sst2"), steps, 7)
}

fn measure(runner: &mut Replay, method: CollectMethod, rows: &mut Vec<Row>) -> Result<Collected> {
    let collection = Collection {
        workload: "job".into(),
        flags: Job::default(),
        knobs: Vec::new(),
        repeats: None,
        method,
        seed: 3,
    };
    collect(runner, &collection, rows, Voice::SILENT)
}

fn worst_error(runner: &Replay, curve: &Curve) -> f64 {
    let points = curve.points.iter().map(|(clock, point)| (Some(*clock), *point));
    let errors = points.chain(curve.stock.map(|point| (None, point))).map(|(clock, point)| {
        (point.energy_j / runner.profile.energy_per_token(Setting::gpu(clock)) - 1.0).abs()
    });
    errors.fold(0.0, f64::max)
}

#[test]
fn every_curve_is_measured_within_two_percent_and_three_minutes() {
    for (seed, real) in (0..3).flat_map(|_| dataset::shipped()).enumerate() {
        let (mut runner, mut rows) = (Replay::new(&real, u64::MAX, seed as u64), Vec::new());
        let method = CollectMethod::Sweep {
            warm_up: WARM_UP,
            timing: Timing::default(),
            keep_running: false,
        };
        let curve = measure(&mut runner, method, &mut rows).unwrap().curve;
        assert_eq!((rows.len(), curve.points.len(), curve.stock.is_some()), (36, 11, true));
        assert!(worst_error(&runner, &curve) < 0.02, "{}", real.workload);
        assert!(runner.now < Duration::from_secs(180));
        assert_eq!(curve.features, real.features);
        assert_eq!(
            runner.engine.actuator.board.requests[0].user,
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
        let mut runner = Replay::new(&curve, u64::MAX, 1);
        runner.profile.stretch_steps_to(step_s);
        let curve = measure(&mut runner, SWEEP, &mut Vec::new()).unwrap().curve;
        assert!(runner.now < Duration::from_secs(180), "{step_s}: {:?}", runner.now);
        assert!(worst_error(&runner, &curve) < 0.02);
    }
}

#[test]
fn without_settling_the_sensors_lag_would_spoil_the_curve() {
    let timing = Timing { settle: Duration::ZERO, ..Timing::default() };
    let mut runner = replay(u64::MAX);
    let hasty = CollectMethod::Sweep { warm_up: WARM_UP, timing, keep_running: false };
    let curve = measure(&mut runner, hasty, &mut Vec::new()).unwrap().curve;
    assert!(worst_error(&runner, &curve) > 0.05);
}

#[test]
fn rounds_are_shuffled_apart() {
    let mut rows = Vec::new();
    measure(&mut replay(u64::MAX), SWEEP, &mut rows).unwrap();
    let specs: Vec<Vec<_>> =
        rows.chunks(12).map(|round| round.iter().map(|row| row.setting).collect()).collect();
    assert!(specs[0] != specs[1] && !specs[0].is_sorted());
    assert!(rows.iter().map(|row| row.repeat).is_sorted());
}

#[test]
fn a_job_that_ends_early_keeps_its_rows_and_the_next_run_adds_the_rest() {
    let mut rows = Vec::new();
    let error = measure(&mut replay(300), SWEEP, &mut rows).unwrap_err();
    assert!(format!("{error:#}").contains("ended before the sweep"), "{error:#}");
    let first = rows.clone();
    assert!((5..30).contains(&first.len()));

    let mut again = replay(u64::MAX);
    again.profile.job.features.seq_len = Some(120);
    assert_eq!(measure(&mut again, SWEEP, &mut rows).unwrap().new_rows, 36 - first.len());
    assert_eq!(dataset::curves(rows.clone()).curves.len(), 1);
    assert_eq!(measure(&mut replay(u64::MAX), SWEEP, &mut rows).unwrap().new_rows, 0);

    let mut other = replay(u64::MAX);
    other.profile.job.features.batch_size = Some(4);
    assert_eq!(measure(&mut other, SWEEP, &mut rows).unwrap().new_rows, 36);
}

#[test]
fn a_passing_disturbance_is_measured_again() {
    let (mut runner, mut rows) = (replay(u64::MAX), Vec::new());
    let (mut pinned_by_other, top) = (false, Hertz::from_mhz(1300.5));
    runner.meddle = Box::new(move |now, board| {
        board.requests[0].thermal_cap = (20..30).contains(&now.as_secs()).then_some(mhz(306));
        board.overcurrent_events += u64::from((50..56).contains(&now.as_secs()));
        if now.as_secs() == 90 && !std::mem::replace(&mut pinned_by_other, true) {
            board.requests[0].user = Limits { min: mhz(408), max: top };
        }
    });
    let collected = measure(&mut runner, SWEEP, &mut rows).unwrap();
    assert_eq!((collected.new_rows, collected.marked_rows), (36, 0));
    assert!(worst_error(&runner, &collected.curve) < 0.02);
    assert_eq!(runner.engine.actuator.board.requests[0].user, Limits { min: mhz(408), max: top });
}

#[test]
fn a_lasting_disturbance_is_marked_and_stays_out_of_the_curve() {
    let (mut runner, mut rows) = (replay(u64::MAX), Vec::new());
    runner.meddle = Box::new(|_, board| {
        board.overcurrent_events += u64::from(board.requests[0].user.min > mhz(1200));
    });
    let collected = measure(&mut runner, SWEEP, &mut rows).unwrap();
    assert_eq!((collected.marked_rows, collected.curve.top().0), (6, mhz(1122)));
    assert!(
        rows.iter()
            .all(|row| (row.setting.gpu_hz > Some(mhz(1200))) == (row.marks == ["overcurrent"]))
    );
}

#[test]
fn keep_running_finishes_the_job_at_the_best_clock() {
    let mut runner = replay(2000);
    let last = Rc::new(Cell::new(None));
    let seen = Rc::clone(&last);
    runner.meddle = Box::new(move |_, board| seen.set(Some(board.requests[0].user)));
    let method =
        CollectMethod::Sweep { warm_up: WARM_UP, timing: Timing::default(), keep_running: true };
    let curve = measure(&mut runner, method, &mut Vec::new()).unwrap().curve;
    assert!(runner.now > Duration::from_secs(400));
    assert_eq!(last.get(), Some(Limits::pin(curve.best().0)));
}

#[test]
fn whole_runs_make_one_run_for_each_setting() {
    let (mut runner, mut rows) = (replay(400), Vec::new());
    let method = CollectMethod::WholeRuns { cool_down: Duration::from_secs(60) };
    let curve = measure(&mut runner, method, &mut rows).unwrap().curve;
    assert!(rows.len() == 12 && rows.iter().all(|row| row.steps == Some(400)));
    assert!(worst_error(&runner, &curve) < 0.02);
    assert_eq!(measure(&mut runner, method, &mut rows).unwrap().new_rows, 0);
}

#[test]
fn a_trial_alternates_and_tells_a_saving_from_noise() {
    let mut runner = replay(200);
    let pins = Rc::new(std::cell::RefCell::new(Vec::new()));
    let seen = Rc::clone(&pins);
    runner.meddle =
        Box::new(move |_, board| seen.borrow_mut().push(board.requests[0].user.min.0 / 1_000_000));
    let terms = trial::TrialOptions {
        options: crate::policy::Options { refine: Some(false), ..Default::default() },
        fixed: Some(mhz(714)),
        flags: Job::default(),
        repeats: 3,
        cool_down: Duration::from_secs(5),
    };
    let trial = trial::run(&mut runner, &terms, Voice::SILENT).unwrap();
    let spec: Vec<_> = pins.borrow().iter().copied().step_by(200).collect();
    assert_eq!(spec[..8], [714, 714, 1300, 306, 306, 1300, 714, 714]);
    let [fixed, top, _] = &trial.differences[..] else { panic!() };
    assert!(fixed.is_noise && !top.is_noise);
    assert!((top.saving_pct.mean - 23.5).abs() < 1.5, "{top:?}");
}
