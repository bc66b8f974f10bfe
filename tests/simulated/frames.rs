//! Cameras and inference loops on a made-up curve, against the same loop under the stock governor.

use std::time::Duration;

use jetgov::dataset::{Curve, Point};
use jetgov::job::Runtime;
use jetgov::sim::{Arrival, Extent, LEASE, Simulator};
use jetgov_core::governor::{LeaseSpec, Options};
use jetgov_core::outcome::{Inferred, JobKind, Notice, Reason, Warning};
use jetgov_core::types::{Completion, JobEvent, Joules, ServerEvent, Setting};
use jetgov_daemon::engine::Request;

use crate::rigs::frames::{FrameLoop, FrameRun, Pipeline};
use crate::rigs::{TOP, close, mhz, play, send, shipped_curve, warnings};

const LENGTH_S: f64 = 300.0;

/// A frame takes 10 ms at the top clock, and `busy_w` is its power by speed.
fn curve(busy_w: impl Fn(f64) -> f64) -> Curve {
    let mut curve = shipped_curve("bert-base/sst2");
    for (clock, point) in &mut curve.points {
        let speed = clock.mhz() / TOP.mhz();
        let time_s = 0.010 * (0.05 + 0.95 / speed);
        *point = Point::new(Joules(busy_w(speed) * time_s), Some(time_s));
    }
    curve
}

fn steep() -> Curve {
    curve(|speed| 6.0 + 40.0 * speed.powi(3))
}

fn flat() -> Curve {
    curve(|speed| 12.0 + 8.0 * speed)
}

/// A camera whose frames need 2 ms of the CPU.
fn camera(curve: &Curve, fps: f64, seed: u64) -> FrameLoop {
    let mut camera = FrameLoop::drawn(curve, Pipeline::Camera, LENGTH_S, seed);
    let (mut tasks, period) = (camera.job.tasks.to_vec(), Duration::from_secs_f64(1.0 / fps));
    (tasks[0].arrival, tasks[0].extent) =
        (Arrival::Camera(period), Extent::Time(Duration::from_millis(2)));
    (camera.job.tasks, camera.job.rounds) = (tasks.into(), (LENGTH_S * fps) as u64);
    camera.period = Some(period);
    camera
}

fn keeping(fps: f64) -> Options {
    Options { fps: fps.try_into().ok(), ..Options::default() }
}

fn frames(run: &FrameRun) -> Inferred {
    run.record.summary.as_ref().unwrap().frames.unwrap()
}

#[track_caller]
fn assert_true_claim(run: &FrameRun, stock: &FrameRun) {
    let claim = run.record.summary.as_ref().unwrap().claim().unwrap();
    let error_pct = claim.saving_pct - run.saving_pct(stock);
    assert!(error_pct.abs() <= 1.5 * claim.saving_margin_pct, "{error_pct} {claim:?}");
}

fn started(job: &FrameLoop, options: Options) -> Simulator {
    let mut sim = job.simulator();
    sim.open_lease(LeaseSpec::govern(options)).unwrap();
    sim.start_job(sim.job.clone()).unwrap();
    sim
}

#[test]
fn a_camera_saves_energy_and_drops_no_frames() {
    for seed in 0..3 {
        let camera = camera(&steep(), 40.0, seed);
        let (stock, run) = (camera.under_stock(), camera.run(Options::default()));
        assert!(run.saving_pct(&stock) > 5.0, "{seed}: {}", run.saving_pct(&stock));
        assert!(run.dropped_pct <= stock.dropped_pct + 0.1, "{seed}: {}", run.dropped_pct);
        assert_true_claim(&run, &stock);
        let Inferred { count, per_second, joules_per_frame, is_paced, .. } = frames(&run);
        assert_eq!((count, per_second.unwrap().round(), is_paced), (12_000, 40.0, Some(true)));
        assert!((joules_per_frame.unwrap() / run.joules - 1.0).abs() < 0.02);
    }
}

#[test]
fn a_loop_that_waits_for_the_cpu_gets_a_higher_clock_than_the_stock_governors() {
    let job = FrameLoop::drawn(&flat(), Pipeline::Sequential, LENGTH_S, 3);
    let (stock, run) = (job.under_stock(), job.run(Options::default()));
    assert!(run.saving_pct(&stock) > 15.0 && run.time_s < 0.8 * stock.time_s);
    assert_true_claim(&run, &stock);
    assert!(frames(&run).waits_for_cpu, "{:?}", frames(&run));
}

#[test]
fn a_loop_that_runs_flat_out_keeps_95_percent_of_its_speed_or_what_it_is_told_to() {
    let job = FrameLoop::drawn(&steep(), Pipeline::Saturated, LENGTH_S, 1);
    let stock = job.under_stock();
    let speed = |options| stock.time_s / job.run(options).time_s;
    let usual = speed(Options::default());
    assert!((0.95..0.965).contains(&usual), "{usual}");
    let bounded = speed(Options { max_slowdown: "25%".parse().ok(), ..Options::default() });
    assert!((0.795..0.83).contains(&bounded), "{bounded}");
    let stated = speed(keeping(70.0));
    assert!((0.7..0.8).contains(&stated), "{stated}");
}

#[test]
fn with_nothing_to_save_the_run_ends_at_the_stock_governor() {
    for job in
        [FrameLoop::drawn(&flat(), Pipeline::Saturated, LENGTH_S, 2), camera(&steep(), 8.0, 2)]
    {
        let run = job.run(Options::default());
        let choice = run.record.choice.as_ref().unwrap();
        assert!(
            choice.setting == Setting::STOCK && matches!(choice.reason, Reason::Searched { .. })
        );
        assert!(run.saving_pct(&job.under_stock()) > -1.0);
    }
}

#[test]
fn a_stated_rate_is_kept_where_the_stock_governor_drops_frames() {
    let mut camera = camera(&steep(), 30.0, 4);
    let mut tasks = camera.job.tasks.to_vec();
    tasks[0].extent = Extent::Time(Duration::from_millis(20));
    camera.job.tasks = tasks.into();
    assert!(camera.under_stock().dropped_pct > 10.0);
    let run = camera.run(keeping(30.0));
    assert!(run.dropped_pct < 1.0 && !frames(&run).misses_target(), "{}", run.dropped_pct);
}

#[test]
fn a_rate_that_the_camera_does_not_have_is_warned_of_and_costs_nothing() {
    let camera = camera(&steep(), 25.0, 5);
    let mut sim = started(&camera, keeping(30.0));
    play(&mut sim, Duration::from_secs(30), Some(LEASE));
    assert!(matches!(warnings(&sim)[..], [Warning::FrameRateUnmeetable { .. }]));
    let run = camera.run(keeping(30.0));
    assert!(frames(&run).misses_target() && run.saving_pct(&camera.under_stock()) > -1.0);
}

#[test]
fn a_scene_that_gets_busier_costs_no_more_frames_than_under_the_stock_governor() {
    let mut camera = camera(&steep(), 30.0, 6);
    let light = camera.job.tasks.to_vec();
    let mut busy = light.clone();
    busy[1].extent = Extent::Work(1.6);
    let half = |tasks: Vec<_>| tasks.into_iter().cycle().take(2 * 4500);
    camera.job.tasks = half(light).chain(half(busy)).collect();
    camera.job.rounds = 1;
    let time_s = |options| camera.run(options).time_s;
    let stock_s = time_s(Options { only_measures: true, ..Options::default() });
    assert!(time_s(Options::default()) < 1.002 * stock_s);
}

#[test]
fn a_second_run_starts_from_what_the_first_has_learnt() {
    let camera = camera(&steep(), 40.0, 1);
    let mut sim = camera.simulator();
    let flags = jetgov_core::types::Job { command: Some("front".into()), ..Default::default() };
    let mut first_probe = || {
        sim.open_lease(LeaseSpec::govern_job(Options::default(), flags.clone())).unwrap();
        sim.start_job(sim.job.clone()).unwrap();
        let (from, until) = (sim.finished.len(), sim.now() + Duration::from_secs(60));
        play(&mut sim, until, Some(LEASE));
        let best = close(&mut sim).choice.unwrap().setting;
        let frames = &sim.finished[from..from + 2 * 40 * 10];
        frames.iter().filter(|task| task.setting == best).count()
    };
    let (first, second) = (first_probe(), first_probe());
    assert!(second > first, "{first} {second}");
}

#[test]
fn a_clock_that_was_learnt_on_a_lighter_loop_costs_only_a_few_frames() {
    let (light, heavy) = (camera(&steep(), 30.0, 1), camera(&steep(), 60.0, 1));
    let mut sim = light.simulator();
    let flags = jetgov_core::types::Job { command: Some("front".into()), ..Default::default() };
    let rates = [light, heavy].map(|camera| {
        sim.open_lease(LeaseSpec::govern_job(Options::default(), flags.clone())).unwrap();
        sim.start_job(camera.job).unwrap();
        let until = sim.now() + Duration::from_secs(60);
        play(&mut sim, until, Some(LEASE));
        close(&mut sim).summary.unwrap().frames.unwrap().per_second.unwrap()
    });
    assert!(rates[1] > 59.8, "{rates:?}");
}

#[test]
fn a_loop_with_next_to_no_work_for_the_gpu_is_not_taken_for_a_camera() {
    let mut job = camera(&steep(), 20.0, 2);
    let mut tasks = job.job.tasks.to_vec();
    (tasks[0].arrival, tasks[0].extent) =
        (Arrival::After(1), Extent::Time(Duration::from_millis(40)));
    tasks[1].extent = Extent::Work(0.3);
    (job.job.tasks, job.period) = (tasks.into(), None);
    let frames = frames(&job.run(Options::default()));
    assert!(frames.is_paced == Some(false) && frames.waits_for_cpu, "{frames:?}");
}

#[test]
fn a_camera_is_recorded_by_the_hour_and_its_records_add_up() {
    let mut camera = camera(&steep(), 5.0, 7);
    camera.job.rounds = 5 * 5000;
    let mut sim = started(&camera, Options::default());
    play(&mut sim, Duration::from_secs(5001), Some(LEASE));
    let notices = sim.close_lease();
    let records = Vec::from_iter(notices.iter().filter_map(Notice::history_record));
    assert!(records.len() == 2 && records.iter().all(|record| record.kind == JobKind::Frames));
    assert_eq!(records.iter().map(|record| record.frames.unwrap()).sum::<u64>(), 25_000);
}

#[test]
fn frames_before_a_first_request_were_a_servers_warm_up() {
    let mut sim = started(&camera(&steep(), 30.0, 8), Options::default());
    play(&mut sim, Duration::from_secs(1), Some(LEASE));
    let request = Completion { latency_s: Some(0.1), ..Completion::default() };
    send(&mut sim, LEASE, Request::Job(JobEvent::Server(ServerEvent::Request(request))));
    play(&mut sim, Duration::from_secs(2), Some(LEASE));
    let summary = close(&mut sim).summary.unwrap();
    let record = summary.record.unwrap();
    assert_eq!((record.kind, record.requests, summary.frames), (JobKind::Serving, Some(1), None));
}

#[test]
fn the_tree_has_no_say_in_frames() {
    let camera = camera(&steep(), 60.0, 9);
    let run = camera.run(Options { refine: Some(false), ..Options::default() });
    assert_eq!(run.record.choice.unwrap().setting, Setting::STOCK);
    assert!(camera.at(mhz(714)).dropped_pct > 5.0);
}
