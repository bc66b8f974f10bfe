//! The engine's promises.

mod caps;
mod giving_way;
mod lives;
mod other_work;
mod owners_limits;
mod rig;
mod watched;

use std::time::Duration;

use jetgov_core::governor::{LeaseSpec, Options};
use jetgov_core::measure::Disturbance;
use jetgov_core::outcome::Notice;
use jetgov_core::policy::sweep;
use jetgov_core::search::Timing;
use jetgov_core::types::{Hertz, JobEvent, Knob, LeaseId, Limits, Setting, Watts};
use jetgov_daemon::actuator::{Actuator, InProcessStore};
use jetgov_daemon::engine::{Engine, Request};
use jetgov_daemon::words::Describe;

use self::watched::{Watched, watched};
use crate::rigs::mhz;

type TestEngine = Engine<Watched, InProcessStore>;

fn engine(watched: Watched, store: InProcessStore) -> TestEngine {
    Engine::new(Actuator::new(watched, store), Options::default())
}

fn fixed(clock: Hertz) -> Request {
    Request::Open(LeaseSpec::govern(Options { fixed_hz: Some(clock), ..Options::default() }))
}

fn user_limits(engine: &TestEngine) -> Limits {
    engine.actuator.board.board.requests[0].user
}

fn at(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

#[test]
fn the_highest_clock_wins() {
    let watched = watched(false);
    let mut engine = engine(watched, InProcessStore::default());
    for (lease, request, expected) in [
        (0, fixed(mhz(408)), 408),
        (1, fixed(mhz(816)), 816),
        (2, fixed(mhz(510)), 816),
        (1, Request::Close, 510),
    ] {
        engine.submit(at(0.0), LeaseId(lease), request);
        engine.tick(at(0.0));
        assert_eq!(user_limits(&engine), Limits::pin(mhz(expected)));
    }
}

#[test]
fn a_lower_max_from_another_tool_does_not_leave_our_min_hidden_beneath_it() {
    let watched = watched(false);
    let mut engine = engine(watched, InProcessStore::default());
    engine.submit(at(0.0), LeaseId(0), fixed(mhz(816)));
    engine.tick(at(0.0));
    engine.actuator.board.board.requests[0].user.max = mhz(510);
    assert!(matches!(engine.tick(at(0.5))[..], [(_, Notice::Lost(_))]));
    for seconds in [1.0, 2.0, 60.0] {
        engine.tick(at(seconds));
        assert_eq!(user_limits(&engine), Limits { min: mhz(306), max: mhz(510) });
    }
}

#[test]
fn a_job_that_stops_stepping_on_an_idle_gpu_gives_up_its_pin_until_its_next_step() {
    for (load, expected_max) in [(0.0, Hertz::from_mhz(1300.5)), (0.9, mhz(612))] {
        let mut watched = watched(false);
        watched.board.load = load;
        let mut engine = engine(watched, InProcessStore::default());
        let step = || Request::Job(JobEvent::Step { tokens: None });
        engine.submit(at(0.0), LeaseId(0), fixed(mhz(612)));
        engine.submit(at(0.0), LeaseId(0), step());
        for half_seconds in 0..22 {
            engine.tick(at(f64::from(half_seconds) / 2.0));
            assert!(half_seconds >= 20 || user_limits(&engine).max == mhz(612));
        }
        assert_eq!(user_limits(&engine).max, expected_max);
        engine.submit(at(11.0), LeaseId(0), step());
        engine.tick(at(11.0));
        assert_eq!(user_limits(&engine), Limits::pin(mhz(612)));
    }
}

#[test]
fn a_window_leaves_out_pauses_whether_reported_or_not() {
    for is_reported in [true, false] {
        let watched = watched(false);
        let mut engine = engine(watched, InProcessStore::default());
        let visits = sweep::shuffled_rounds(&[Setting::gpu(Some(mhz(612)))], 1, 0);
        let timing = Timing { settle: Some(at(1.0)), window: at(4.0), whole_steps: false };
        engine.submit(at(0.0), LeaseId(0), Request::Open(LeaseSpec::Sweep { visits, timing }));
        let mut measured = Vec::new();
        for tenth in 0..400 {
            let now = at(f64::from(tenth) / 10.0);
            engine.actuator.board.board.draw(Watts(20.0), at(0.1));
            match tenth % 60 {
                ..30 => {
                    engine.submit(now, LeaseId(0), Request::Job(JobEvent::Step { tokens: Some(5) }))
                }
                30 if is_reported => engine.submit(now, LeaseId(0), Request::Job(JobEvent::Pause)),
                _ => {}
            }
            measured.extend(engine.tick(now).into_iter().filter_map(|(_, notice)| match notice {
                Notice::Measured(_, measurement) => Some(measurement),
                _ => None,
            }));
        }
        let [measurement] = &measured[..] else { panic!("{measured:?}") };
        assert!(
            (measurement.time_s / measurement.steps as f64 - 0.1).abs() < 1e-6
                && measurement.time_s > 3.9,
            "{measurement:?}"
        );
        assert_eq!(measurement.tokens, Some(measurement.steps * 5));
    }
}

fn all_three() -> Request {
    let (cpu_hz, mem_hz) = (Some(mhz(408)), Some(mhz(510)));
    Request::Open(LeaseSpec::Hold(Setting { gpu_hz: Some(mhz(612)), cpu_hz, mem_hz }))
}

#[test]
fn the_other_knobs_are_not_even_read_unless_a_job_asks_for_them() {
    let mut engine = engine(watched(false), InProcessStore::default());
    let mut offered = |lease, knobs| {
        let spec = LeaseSpec::govern(Options { knobs, ..Options::default() });
        engine.submit(at(0.0), LeaseId(lease), Request::Open(spec));
        let ready = engine.tick(at(0.0)).into_iter().find_map(|(_, notice)| match notice {
            Notice::Ready(capabilities) => Some(Vec::from_iter(capabilities.others.into_keys())),
            _ => None,
        });
        (ready.unwrap(), engine.actuator.board.other_reads.get() > 0)
    };
    assert_eq!(offered(0, None), (vec![], false));
    assert_eq!(offered(1, Some(vec![Knob::Gpu, Knob::Mem])), (vec![Knob::Mem], true));
}

#[test]
fn a_cluster_that_goes_offline_costs_only_the_cpu_and_is_put_back_when_it_returns() {
    let mut engine = engine(watched(false), InProcessStore::default());
    let limits =
        |engine: &TestEngine, index: usize| engine.actuator.board.board.requests[index].user;
    let free = limits(&engine, 1);
    engine.submit(at(0.0), LeaseId(0), all_three());
    engine.tick(at(0.0));
    engine.actuator.board.offline = true;
    let notices: Vec<_> = (1..5).flat_map(|second| engine.tick(at(second.into()))).collect();
    assert!(
        matches!(&notices[..], [(_, Notice::Warning(warning))] if warning.describe().contains("CPU"))
    );
    let pins = [612, 408, 510].map(|clock| Limits::pin(mhz(clock)));
    assert_eq!([0, 1, 2, 3].map(|index| limits(&engine, index)), [pins[0], free, pins[1], pins[2]]);

    engine.submit(at(5.0), LeaseId(0), Request::Close);
    let closed = engine.tick(at(5.0));
    assert!(
        matches!(&closed[..], [(_, Notice::Closed(summary))] if summary.totals.marks.contains(&Disturbance::Pin))
    );
    assert!(engine.take_restore_failure().is_some());
    engine.submit(at(6.0), LeaseId(1), fixed(mhz(816)));
    engine.tick(at(6.0));
    assert_eq!(limits(&engine, 0), Limits::pin(mhz(816)));

    engine.actuator.board.offline = false;
    engine.submit(at(7.0), LeaseId(1), Request::Close);
    engine.tick(at(7.0));
    assert!((0..4).all(|index| limits(&engine, index) == free));
}
