//! The engine's promises, under random sequences of everything that can happen to a board.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::journal::Private;
use super::{Engine, Keeper, Request};
use crate::board::simulated::Simulated;
use crate::board::{Board, Bound, Control, Limits, PowerMode, Reading, Regime, State, Survey};
use crate::policy::{Job, JobEvent, LeaseId, Notice, Options, Order, Timing, sweep};
use crate::testing::{mhz, orin_reach};
use crate::units::{Hertz, Knob, Setting};
use crate::workload::Architecture;

/// Checks each write as it happens, and can fail or die between any two.
struct Watched {
    board: Simulated,
    /// Writes left until each one fails.
    writes_left: Option<u32>,
}

impl Board for Watched {
    fn survey(&mut self) -> Result<Survey> {
        self.board.survey()
    }

    fn state(&self, control: &str) -> Result<State> {
        self.board.state(control)
    }

    fn write(&mut self, control: &str, writes: &[(Bound, Hertz)]) -> Result<()> {
        for write in writes {
            ensure!(self.writes_left != Some(0), "refused");
            self.writes_left = self.writes_left.map(|left| left - 1);
            let gpu = self.board.survey.gpu();
            assert!(gpu.clocks.contains(&write.1), "{write:?} is not in the table");
            assert!(write.1 <= gpu.mode_limits.unwrap().max, "{write:?} is above the mode's cap");
            self.board.write(control, &[*write]).expect("the kernel accepts the order of writes");
        }
        Ok(())
    }

    fn regime(&self) -> Regime {
        self.board.regime()
    }

    fn read(&mut self, now: Duration) -> Reading {
        self.board.read(now)
    }
}

type TestEngine = Engine<Watched, Private>;

fn watched(old_kernel: bool) -> Watched {
    let mut gpu = Control {
        knob: Knob::Gpu,
        id: "gpu".into(),
        clocks: orin_reach().table,
        mode_limits: None,
    };
    gpu.mode_limits = Some(gpu.full_range());
    let rails = orin_reach().rails;
    let power_mode = Some(PowerMode { id: 0, name: "MAXN".into(), maxn_id: Some(0) });
    let name = Some("agx-orin".into());
    let survey =
        Survey { name, power_mode, controls: vec![gpu], module_rails: Ok(rails.clone()), rails };
    let mut board = Simulated::new(survey, 0);
    board.old_kernel = old_kernel;
    Watched { board, writes_left: None }
}

fn engine(watched: Watched, custody: Private) -> TestEngine {
    Engine::new(Keeper::new(watched, custody), Options::default())
}

fn fixed(clock: Hertz) -> Request {
    Request::Order(Order::govern(Options { fixed_hz: Some(clock), ..Options::default() }))
}

fn random_request(random: &mut fastrand::Rng) -> Request {
    let clock = Hertz(random.u64(1..2_000_000_000));
    match random.u8(..8) {
        0 | 1 => fixed(clock),
        2 => Request::Order(Order::Hold(Setting::gpu(random.bool().then_some(clock)))),
        3 => {
            let visits = sweep::shuffled_rounds(&sweep::settings(&orin_reach()), 1, random.u64(..));
            let timing = Timing { settle: Duration::ZERO, window: Duration::ZERO };
            Request::Order(Order::Sweep { visits, timing })
        }
        4 => {
            let mut job = Job::default();
            job.features.architecture = random.choice(Architecture::ALL).copied();
            Request::Job(JobEvent::Start(job))
        }
        5 => Request::Job(JobEvent::Pause),
        _ => Request::Job(JobEvent::Step { tokens: Some(100) }),
    }
}

/// One life of a board. `owners` are the limits that its owner's own tools last set.
fn live_through(seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let watched = watched(seed.is_multiple_of(2));
    let table = orin_reach().table;
    let mut owners = watched.board.requests[0].user;
    let mut engine = engine(watched, Private::default());
    let (mut now, mut open) = (Duration::ZERO, BTreeSet::new());
    let mut was_sabotaged = false;

    for _ in 0..40 {
        let (lease, clock) = (LeaseId(random.u64(..3)), *random.choice(&table).unwrap());
        let watched = &mut engine.keeper.board;
        let (board, mode) = (&mut watched.board, owners);
        match random.u8(..20) {
            0..9 => {
                open.insert(lease);
                engine.submit(now, lease, random_request(&mut random));
            }
            9..13 => {
                open.remove(&lease);
                engine.submit(now, lease, Request::Close);
            }
            // Heat hides the owner's own limits, so it comes only while they are the mode's.
            13 | 14 if Some(mode) == board.survey.gpu().mode_limits => {
                board.requests[0].thermal_cap = random.bool().then_some(clock);
            }
            15 => {
                owners = Limits { min: table[0], max: clock };
                board.survey.controls[0].mode_limits = Some(owners);
                board.survey.power_mode.as_mut().unwrap().id += 1;
                board.requests[0].user = owners;
            }
            // Another tool, with a value that can be told from jetgov's own.
            16 if board.requests[0].thermal_cap.is_none() && clock <= mode.max => {
                let limits =
                    Limits { min: if random.bool() { clock } else { table[0] }, max: clock };
                let is_ambiguous = engine.keeper.custody.0.as_ref().is_some_and(|journal| {
                    let ours = &journal.claims[0].written_hz;
                    ours.contains(&limits.min)
                        || ours.contains(&limits.max)
                        || journal.mode_id != board.regime().mode_id
                });
                if !is_ambiguous && !was_sabotaged {
                    (owners, board.requests[0].user) = (limits, limits);
                }
            }
            17 => {
                watched.writes_left = random.bool().then(|| random.u32(..4));
                was_sabotaged = true;
            }
            18 => {
                // SIGKILL: no destructor gets to write, and only the journal survives.
                let custody = engine.keeper.custody.clone();
                let board = engine.keeper.board.board.clone();
                engine.keeper.board.writes_left = Some(0);
                engine = self::engine(Watched { board, writes_left: None }, custody);
                open.clear();
                was_sabotaged = true;
            }
            _ => {}
        }
        engine.tick(now);
        now += Duration::from_millis(random.u64(..700));
        engine.tick(now);
        let requests = engine.keeper.board.board.requests[0];
        assert!(
            requests.user.max <= engine.keeper.board.board.survey.gpu().mode_limits.unwrap().max,
            "seed {seed}"
        );
        if open.is_empty() && !was_sabotaged && engine.next_wake().is_none() {
            assert_eq!(requests.user, owners, "seed {seed}: the last lease has ended");
        }
    }

    engine.keeper.board.writes_left = None;
    open.into_iter().for_each(|lease| engine.submit(now, lease, Request::Close));
    engine.tick(now);
    engine.tick(now + Duration::from_secs(5));
    engine.keeper.repair().unwrap();
    assert_eq!(engine.keeper.board.board.requests[0].user, owners, "seed {seed}");
    assert_eq!(engine.keeper.custody.0, None, "seed {seed}");
}

#[test]
fn ten_thousand_random_lives_leave_the_board_as_its_owner_set_it() {
    (0..10_000).for_each(live_through);
}

fn user_limits(engine: &TestEngine) -> Limits {
    engine.keeper.board.board.requests[0].user
}

fn at(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

#[test]
fn the_highest_clock_wins() {
    let watched = watched(false);
    let mut engine = engine(watched, Private::default());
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
    let mut engine = engine(watched, Private::default());
    engine.submit(at(0.0), LeaseId(0), fixed(mhz(816)));
    engine.tick(at(0.0));
    engine.keeper.board.board.requests[0].user.max = mhz(510);
    assert!(matches!(engine.tick(at(0.5))[..], [(_, Notice::Lost(_))]));
    for seconds in [1.0, 2.0, 60.0] {
        engine.tick(at(seconds));
        assert_eq!(user_limits(&engine), Limits { min: mhz(306), max: mhz(510) });
    }
}

#[test]
fn a_hot_board_of_unknown_mode_is_left_alone_until_it_cools() {
    let mut watched = watched(false);
    watched.board.survey.controls[0].mode_limits = None;
    watched.board.requests[0].thermal_cap = Some(mhz(510));
    let found = watched.board.requests[0].user;
    let mut keeper = Keeper::new(watched.board, Private::default());
    assert!(keeper.take().unwrap_err().to_string().contains("let the board cool"));
    keeper.board.requests[0].thermal_cap = None;
    assert_eq!(keeper.take().unwrap().cap, found.max);
}

#[test]
fn a_job_that_stops_stepping_on_an_idle_gpu_gives_up_its_pin_until_its_next_step() {
    for (load, expected_max) in [(0.0, Hertz::from_mhz(1300.5)), (0.9, mhz(612))] {
        let mut watched = watched(false);
        watched.board.load = load;
        let mut engine = engine(watched, Private::default());
        let step = || Request::Job(JobEvent::Step { tokens: None });
        engine.submit(at(0.0), LeaseId(0), fixed(mhz(612)));
        engine.submit(at(0.0), LeaseId(0), step());
        for half_seconds in 0..22 {
            engine.tick(at(f64::from(half_seconds) / 2.0));
            assert!(half_seconds >= 20 || user_limits(&engine) == Limits::pin(mhz(612)));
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
        let mut engine = engine(watched, Private::default());
        let visits = sweep::shuffled_rounds(&[Setting::gpu(Some(mhz(612)))], 1, 0);
        let timing = Timing { settle: at(1.0), window: at(4.0) };
        engine.submit(at(0.0), LeaseId(0), Request::Order(Order::Sweep { visits, timing }));
        let mut measured = Vec::new();
        for tenth in 0..400 {
            let now = at(f64::from(tenth) / 10.0);
            engine.keeper.board.board.draw(crate::units::Watts(20.0), at(0.1));
            match tenth % 60 {
                ..30 => {
                    engine.submit(now, LeaseId(0), Request::Job(JobEvent::Step { tokens: Some(5) }))
                }
                30 if is_reported => engine.submit(now, LeaseId(0), Request::Job(JobEvent::Pause)),
                _ => {}
            }
            measured.extend(engine.tick(now).into_iter().filter_map(|(_, notice)| match notice {
                Notice::Measured(_, span) => Some(span),
                _ => None,
            }));
        }
        let [span] = &measured[..] else { panic!("{measured:?}") };
        assert!(
            (span.time_s / span.steps as f64 - 0.1).abs() < 1e-6 && span.time_s > 3.9,
            "{span:?}"
        );
        assert_eq!(span.tokens, Some(span.steps * 5));
    }
}
