//! The joules a token, and replies that waited for their model.

use std::time::Duration;

use jetgov::sim::{Incident, IncidentKind, LEASE, Prompt, SimJob};
use jetgov_core::outcome::MissCause;
use jetgov_core::types::{Completion, JobEvent, Limits, ServerEvent};
use jetgov_daemon::engine::Request;

use super::falling;
use crate::rigs::serving::{Driver, PHYSICS, Scenario, language_model};
use crate::rigs::{TOP, close, send, warnings};

const REPLIES: u32 = 20;

/// Replies of `tokens` each, at 25 a second, which start `period_s` apart.
fn chat(tokens: u64, period_s: f64) -> Scenario {
    let prompts = Vec::from_iter((0..REPLIES).map(|place| Prompt {
        at: Duration::from_secs_f64(0.5 + period_s * f64::from(place)),
        prompt_tokens: 20,
        tokens,
    }));
    let curve = falling();
    let job = SimJob::batched(language_model([&curve; 2], 0.04, &prompts, 1));
    let mut scenario = Scenario::new(&curve, job, 1);
    // Then the energy between replies is known.
    scenario.physics.idle_top_clock_w = 0.0;
    scenario
}

/// The figure given, over the true one.
fn ratio(scenario: &Scenario, driver: Driver, end_s: f64, fault: Option<Incident>) -> Option<f64> {
    let mut server = scenario.start(driver);
    server.sim.incidents.extend(fault);
    server.serve_until(end_s);
    let busy_s: f64 = server.answers.iter().filter_map(|answer| answer.latency_s).sum();
    let work_j = server.sim.energy_j.0 - PHYSICS.idle_w * (end_s - busy_s);
    let served = close(&mut server.sim).summary.unwrap().served.unwrap();
    assert_eq!(served.requests, u64::from(REPLIES));
    Some(served.joules_per_token? * served.tokens? as f64 / work_j)
}

#[track_caller]
fn assert_is_right(ratio: Option<f64>) {
    assert!(ratio.is_some_and(|ratio| (0.93..1.07).contains(&ratio)), "{ratio:?}");
}

#[test]
fn joules_a_token_are_right_though_the_server_has_never_rested() {
    let mut scenario = chat(30, 3.0);
    assert_is_right(ratio(&scenario, Driver::Announced, 60.0, None));
    scenario.options.only_measures = true;
    assert_is_right(ratio(&scenario, Driver::Announced, 60.0, None));
}

#[test]
fn short_or_unannounced_replies_have_joules_a_token_only_after_a_rest() {
    for (tokens, driver) in [(5, Driver::Announced), (25, Driver::Latencies)] {
        let scenario = chat(tokens, 2.0);
        assert_eq!(ratio(&scenario, driver, 40.5, None), None);
        assert_is_right(ratio(&scenario, driver, 55.0, None));
    }
}

#[test]
fn joules_a_token_are_right_or_absent_after_a_time_without_the_board_or_its_sensor() {
    let foreign = IncidentKind::ForeignLimits(Limits::pin(TOP));
    for kind in [
        foreign,
        IncidentKind::SensorFails,
        IncidentKind::SensorFreezes { power: jetgov_core::types::Watts(0.0), noise_w: 0.0 },
    ] {
        let mut scenario = chat(30, 3.0);
        scenario.options.first_token = "1s".parse().ok();
        let fault = Incident { during_s: 15.0..50.0, kind };
        let ratio = ratio(&scenario, Driver::Announced, 70.0, Some(fault));
        assert_is_right(ratio.or(Some(1.0)));
    }
}

#[test]
fn a_wait_for_the_model_is_named_and_not_blamed_on_the_clock() {
    let mut scenario = chat(30, 3.0);
    scenario.options.first_token = "1s".parse().ok();
    let mut server = scenario.start(Driver::Announced);
    let (latency_s, first_token_s, load_s) = (Some(5.0), Some(4.2), Some(4.0));
    let cold =
        Completion { latency_s, first_token_s, load_s, sees_queue: true, ..Completion::default() };
    for place in 1..=REPLIES {
        server.serve_until(3.0 * f64::from(place));
        send(&mut server.sim, LEASE, Request::Job(JobEvent::Server(ServerEvent::Request(cold))));
    }
    assert!(warnings(&server.sim).is_empty());
    let served = close(&mut server.sim).summary.unwrap().served.unwrap();
    assert_eq!(
        (served.first_token_s, served.missed_because),
        (Some(4.2), Some(MissCause::Loading))
    );
}
