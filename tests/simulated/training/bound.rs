//! `--max-slowdown` holds for the whole job, probes included.

use jetgov::sim::{Ending, Extent};
use jetgov_core::measure::Disturbance;
use jetgov_core::outcome::{Notice, Reason};
use jetgov_core::types::{JobEvent, Limit, Setting, Watts};
use jetgov_daemon::engine::Request;

use super::*;
use crate::rigs::send;
use crate::rigs::training::{KINDS, Reports, Training, govern};

#[track_caller]
fn assert_held(record: &RunRecord, truth: &Truth, bound_pct: f64) {
    assert!(truth.slowdown_pct() <= bound_pct + 1.0, "{}", truth.slowdown_pct());
    assert_true(claim_of(record).unwrap(), truth);
}

#[test]
fn uneven_jobs_keep_their_bound_and_save_most_of_what_it_allows() {
    let curve = u_around(0.5);
    for batches in KINDS {
        let (mut saved, mut possible) = (0.0, 0.0);
        for (seed, bound_pct) in [5.0, 10.0, 15.0, 20.0].into_iter().enumerate() {
            let (_, truth) =
                Training::drawn(&curve, batches, 300.0, seed as u64).run(within(bound_pct));
            assert!(truth.slowdown_pct() <= bound_pct + 1.0, "{} {bound_pct}", batches.name);
            saved += 1.0 - truth.spent().energy_j / truth.top().energy_j;
            possible += 1.0 - truth.best(bound_pct).1.energy_j / truth.top().energy_j;
        }
        assert!(saved > 0.85 * possible, "{}: {saved} of {possible}", batches.name);
    }
}

#[test]
fn a_choice_that_takes_turns_with_the_stock_governor_is_not_stored_after_every_slice() {
    let curve = u_around(0.5);
    let mut sim = Training::new(&curve, EVEN, 300.0, 1).simulator();
    start(&mut sim, within(1.5));
    train(&mut sim, 280.0);
    let stored = sim.notices.iter().filter(|(_, notice)| matches!(notice, Notice::Learnt(_)));
    assert_eq!(last_choice(&sim), Setting::gpu(Some(crate::rigs::TOP)));
    assert!(stored.count() <= 4);
}

#[test]
fn a_job_that_hardly_feels_the_clock_goes_far_below_the_one_that_is_safe_for_any() {
    let curve =
        made_up(|share| (0.5 + 0.5 * share, (0.62 / share).max(1.0) + 0.02 * (1.0 - share)));
    let (record, truth) = Training::new(&curve, EVEN, 150.0, 1).run(within(10.0));
    assert_held(&record, &truth, 10.0);
    let choice = record.choice.unwrap();
    assert_eq!(choice.setting, pin(816));
    assert!((choice.against_top.unwrap().saving_pct - 18.6).abs() < 2.0);
}

#[test]
fn a_cold_start_is_not_taken_for_the_top_clocks_pace_now_or_in_the_next_run() {
    let curve = u_around(0.45);
    let mut job = Training::new(&curve, EVEN, 150.0, 2);
    (job.world.cold_s, job.world.cold_factor) = (5.0, 2.0);
    let mut sim = job.simulator();
    for _ in 0..2 {
        let (record, truth) = govern(&mut sim, within(10.0));
        assert_held(&record, &truth, 10.0);
    }
}

#[test]
fn one_step_without_tokens_misleads_nothing() {
    let curve = u_around(0.45);
    for odd in [5, 18, 30] {
        let mut sim = Training { reports: Reports::Steps, ..Training::new(&curve, EVEN, 120.0, 3) }
            .simulator();
        edit(&mut sim.job, |tasks| tasks[odd].ending = Ending::BareStep);
        let (record, truth) = govern(&mut sim, within(10.0));
        assert_held(&record, &truth, 10.0);
    }
}

#[test]
fn a_long_evaluation_never_runs_at_a_probes_clock() {
    let curve = u_around(0.45);
    for (index, ending) in [(30, Ending::Pause), (45, Ending::Pause), (60, Ending::Nothing)] {
        let mut sim = Training::new(&curve, EVEN, 60.0, 4).simulator();
        edit(&mut sim.job, |tasks| {
            let pause = Task {
                extent: Extent::Time(Duration::ZERO),
                ending,
                ..Task::new(tasks[0].costs.clone())
            };
            let evaluation =
                Task { extent: Extent::Work(1000.0), ending: Ending::Nothing, ..pause.clone() };
            tasks.splice(index..index, [pause, evaluation]);
        });
        assert!(govern(&mut sim, within(5.0)).1.slowdown_pct() <= 6.0, "{index}");
    }
}

#[test]
fn a_length_that_changes_every_12_seconds_is_still_one_job() {
    let curve = made_up(|share| (0.5 + 0.5 * share, 0.8 + 0.2 / share));
    for reports in [Reports::Steps, Reports::BareSteps] {
        let job = |length: f64| {
            let batches = Batches { median_length: length, pass_s: length / 800.0, ..EVEN };
            let mut job = Training { reports, ..Training::new(&curve, batches, 12.0, 5) }.job();
            job.description.features.seq_len = Some(length as u64);
            job
        };
        let mut sim = Training::new(&curve, EVEN, 1.0, 5).simulator();
        send(&mut sim, LEASE, Request::Open(LeaseSpec::govern(within(5.0))));
        let mut tasks = Vec::new();
        for length in [64.0, 128.0, 256.0].into_iter().cycle().take(18) {
            let part = job(length);
            tasks.extend(part.tasks.iter().cloned());
            sim.start_job(part).unwrap();
            while sim.finished.len() < tasks.len() {
                train(&mut sim, 0.01);
            }
        }
        sim.job = SimJob::of(tasks);
        let truth = Truth::of(&sim);
        assert!(
            truth.slowdown_pct() <= 6.0 && truth.against(truth.top()).saving_pct > 6.0,
            "{reports:?}"
        );
    }
}

#[test]
fn a_loop_that_runs_ahead_of_the_gpu_is_timed_by_its_waits() {
    const AHEAD: usize = 3;
    let curve = u_around(0.45);
    let mut sim = Training::new(&curve, EVEN, 200.0, 6).simulator();
    edit(&mut sim.job, |tasks| tasks.iter_mut().for_each(|task| task.pass = None));
    start(&mut sim, within(10.0));
    let mut told = 0;
    while told < sim.job.tasks.len() {
        sim.wait(Duration::from_secs(1));
        sim.poll_job();
        // It waits for the GPU every 20 steps, and then queues the next three at once.
        let done = sim.finished.len();
        let queued = (done + AHEAD).min(done / 20 * 20 + 19).max(done);
        for _ in told..queued {
            send(&mut sim, LEASE, Request::Job(JobEvent::Step { tokens: Some(2048) }));
        }
        told = told.max(queued);
    }
    assert_held(&crate::rigs::close(&mut sim), &Truth::of(&sim), 10.0);
}

#[test]
fn a_budget_that_overrides_the_bound_is_named() {
    let curve = u_around(0.45);
    let options = Options { limits: Limit::PowerBudget(Watts(18.0)).into(), ..within(10.0) };
    let (record, truth) = Training::new(&curve, EVEN, 120.0, 7).run(options);
    assert!(truth.slowdown_pct() > 15.0 && claim_of(&record).is_none());
    assert_eq!(record.choice.unwrap().reason, Reason::Overridden(Disturbance::Budget));
}

#[test]
fn a_stock_governor_that_is_slower_than_the_bound_is_not_taken_for_the_top_clock() {
    let mut curve = u_around(0.6);
    curve.stock = Some(curve.points[&mhz(816)]);
    let (record, truth) = Training::new(&curve, EVEN, 120.0, 8).run(within(10.0));
    assert_held(&record, &truth, 10.0);
}
