//! The self-test under load has to find the simulator's physics.

use std::time::Duration;

use jetgov::experiment::self_test::{self, Load, WINDOW};
use jetgov::sim::{
    Arrival, ENOUGH_STEPS, Ending, Extent, IncidentKind, Physics, SimJob, Simulator, Task,
};
use jetgov_core::types::{Limits, Setting};
use serde_json::{Value, json};

use crate::rigs::training::{World, made_up_wander};
use crate::rigs::{TOP, incident, mhz, shipped_curve, stretch_steps_to};

fn replay(physics: Physics, seed: u64) -> Simulator {
    let curve = shipped_curve("bert-base/sst2");
    Simulator::new(&curve.platform, physics, SimJob::training(&curve, ENOUGH_STEPS), seed)
}

fn with_task(change: impl Fn(Task) -> Task) -> Simulator {
    let mut sim = replay(Physics::ORIN, 1);
    sim.job.tasks = [change(sim.job.tasks[0].clone())].into();
    sim
}

/// The figures, and the findings as text. Also checks what holds of every test.
fn test(sim: &mut Simulator) -> (Value, String) {
    let load = Load { job: sim.job.clone(), window: WINDOW };
    let tested = self_test::run(sim, Some(load)).unwrap();
    assert!(sim.now() < Duration::from_secs(290));
    assert_eq!(sim.board().load, 0.0, "the load has ended");
    assert_eq!(sim.board().requests[0].user, Limits { min: mhz(306), max: TOP });
    let findings = json!(tested.findings).to_string();
    assert!(!findings.contains("failure"), "{findings}");
    (json!(tested.under_load), findings)
}

#[track_caller]
fn assert_near(found: &Value, figure: &str, truth: f64, tolerance: f64) {
    let value = found[figure]["value"].as_f64().unwrap_or(f64::NAN);
    assert!((value - truth).abs() <= tolerance, "{figure} is {truth}, not {}", found[figure]);
}

#[track_caller]
fn assert_missing(found: &Value, figure: &str, why: &str) {
    let is_explained = found[figure]["why_not"].as_str().is_some_and(|it| it.contains(why));
    assert!(found[figure]["value"].is_null() && is_explained, "{}", found[figure]);
}

fn outside(found: &Value) -> Vec<String> {
    let figures = found.as_object().unwrap().iter();
    figures.filter_map(|(name, it)| Some(format!("{name} {}", it["outside"].as_str()?))).collect()
}

#[test]
fn the_benchmarks_worlds_are_measured_in_a_minute_and_none_is_flagged() {
    let curve = shipped_curve("bert-base/sst2");
    for seed in 0..12 {
        let World { physics, noise, wander, .. } =
            World::drawn(&curve, &[made_up_wander(seed)], seed);
        let mut sim = replay(physics, seed);
        sim.job = SimJob { noise, wander, ..sim.job };
        let (found, _) = test(&mut sim);
        assert!(sim.now() < Duration::from_secs(60));

        let Physics { sensor_lag_s, sensor_step_w, sensor_noise_w, idle_w, .. } = physics;
        assert_near(&found, "sensor_lag_s", sensor_lag_s, 0.1 * sensor_lag_s);
        assert_near(&found, "sensor_step_w", sensor_step_w, 1e-6);
        let noise_w = sensor_noise_w.hypot(sensor_step_w / 12f64.sqrt());
        assert_near(&found, "sensor_noise_w", noise_w, 0.3 * noise_w);
        assert_near(&found, "switch_s", sim.board().physics.switch_latency.as_secs_f64(), 0.0005);
        assert_near(&found, "idle_capped_w", idle_w, 0.02 * idle_w);
        let time_s = |clock| sim.job.cost(Setting::gpu(Some(clock))).time_s;
        assert_near(&found, "speed_ratio", time_s(mhz(306)) / time_s(TOP), 0.1);
        assert_eq!(outside(&found), [""; 0], "{found:#}");
    }
}

#[test]
fn a_board_unlike_the_simulators_is_measured_and_flagged() {
    let physics = Physics {
        sensor_lag_s: 1.5,
        sensor_step_w: 1.0,
        sensor_noise_w: 0.8,
        switch_latency: Duration::from_millis(60),
        idle_w: 2.0,
        idle_top_clock_w: 3.0,
        power_down_after: Duration::MAX / 2,
        powered_down_w: 2.0,
        ..Physics::ORIN
    };
    let (found, findings) = test(&mut replay(physics, 1));
    assert_near(&found, "sensor_lag_s", 1.5, 0.2);
    assert_near(&found, "sensor_step_w", 1.0, 1e-6);
    assert_near(&found, "switch_s", 0.06, 0.001);
    assert_near(&found, "idle_capped_w", 2.0, 0.3);
    assert_near(&found, "idle_pinned_w", 5.0, 0.4);
    let above = ["idle_pinned_w", "sensor_lag_s", "sensor_noise_w", "sensor_step_w", "switch_s"];
    assert_eq!(outside(&found)[0], "idle_capped_w below");
    assert_eq!(outside(&found)[1..], above.map(|figure| format!("{figure} above")));
    assert_eq!(findings.matches("warning").count(), 6, "{findings}");
}

#[test]
fn only_over_current_that_grows_with_the_clock_is_blamed_on_it() {
    let mut sim = replay(Physics::ORIN, 1);
    sim.incidents.push(incident(0, 999, IncidentKind::OvercurrentEverywhere { per_s: 28.0 }));
    let (found, findings) = test(&mut sim);
    for figure in ["idle", "low", "high"].map(|when| format!("overcurrent_{when}_per_s")) {
        assert_near(&found, &figure, 28.0, 1.0);
        assert_eq!(found[&figure]["outside"], "above");
    }
    assert!(!findings.contains("power supply"));

    let mut sim = replay(Physics::ORIN, 1);
    sim.incidents.push(incident(13, 999, IncidentKind::Overcurrent(TOP..=TOP)));
    let (found, findings) = test(&mut sim);
    assert_near(&found, "overcurrent_low_per_s", 0.0, 0.0);
    assert!(found["overcurrent_grows"] == true && findings.contains("power supply"));
}

#[test]
fn speed_is_told_only_from_steps_that_show_it() {
    let (silent, findings) = test(&mut with_task(|task| Task { ending: Ending::Nothing, ..task }));
    assert_missing(&silent, "speed_ratio", "no steps");
    assert_near(&silent, "sensor_lag_s", 0.43, 0.03);
    assert!(findings.contains("--progress"));

    let extent = Extent::Time(Duration::from_millis(200));
    let (unmoved, findings) = test(&mut with_task(|task| Task { extent, ..task }));
    assert_near(&unmoved, "speed_ratio", 1.0, 0.01);
    assert!(unmoved["speed_ratio"]["outside"] == "below" && findings.contains("did not change"));

    for (step_s, is_timed) in [(6.0, true), (60.0, false)] {
        let mut sim = replay(Physics::ORIN, 1);
        stretch_steps_to(&mut sim.job, step_s);
        let (found, _) = test(&mut sim);
        assert_eq!(found["speed_ratio"]["value"].is_number(), is_timed, "{found:#}");
        assert_near(&found, "sensor_lag_s", 0.43, 0.03);
    }
}

#[test]
fn a_load_that_falls_short_still_gives_what_could_be_had() {
    let starting_at = |time_s| {
        with_task(|task| Task { arrival: Arrival::At(Duration::from_secs(time_s)), ..task })
    };
    let ending_after = |steps| {
        let mut sim = replay(Physics::ORIN, 1);
        sim.job.rounds = steps;
        sim
    };
    for (mut sim, cause, has_lag) in [
        (starting_at(140), None, true),
        (starting_at(999), Some("its time to start was up"), false),
        (with_task(|task| Task { weight: 0.0, ..task }), Some("reported steps, but never"), false),
        (ending_after(2), Some("before it had kept the GPU at work"), false),
        (ending_after(130), Some("before the test was over"), true),
    ] {
        let (found, findings) = test(&mut sim);
        assert_eq!(found["cut_short"].is_string(), cause.is_some());
        assert!(findings.contains(cause.unwrap_or("6 rounds")), "{findings}");
        assert_eq!(found["sensor_lag_s"]["value"].is_number(), has_lag, "{found:#}");
        assert_near(&found, "idle_capped_w", 4.0, 0.1);
    }
}

#[test]
fn trouble_with_the_board_gives_no_wrong_figure() {
    let undergo = |from_s, kind| {
        let mut sim = replay(Physics::ORIN, 1);
        sim.incidents.push(incident(from_s, 999, kind));
        test(&mut sim).0
    };
    let hot = undergo(14, IncidentKind::ThermalCap(mhz(612)));
    assert_missing(&hot, "speed_ratio", "heat");
    let blind = undergo(0, IncidentKind::SensorFails);
    for figure in ["sensor_lag_s", "sensor_step_w", "sensor_noise_w", "idle_pinned_w"] {
        assert_missing(&blind, figure, "no power readings");
    }
    assert!(blind["speed_ratio"]["value"].is_number());
}

#[test]
fn another_programs_limits_end_the_test_and_are_left_in_force() {
    let mut sim = replay(Physics::ORIN, 1);
    let theirs = Limits::pin(mhz(918));
    sim.incidents.push(incident(36, 999, IncidentKind::ForeignLimits(theirs)));
    let load = Load { job: sim.job.clone(), window: WINDOW };
    let found = json!(self_test::run(&mut sim, Some(load)).unwrap().under_load);
    assert_eq!(found["cut_short"], "the test lost the board");
    assert_near(&found, "sensor_lag_s", 0.43, 0.03);
    assert_eq!((sim.board().requests[0].user, sim.board().load), (theirs, 0.0));
}
