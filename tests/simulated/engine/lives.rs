//! Random sequences of everything that can happen to a board.

use std::collections::BTreeSet;
use std::time::Duration;

use jetgov_core::governor::LeaseSpec;
use jetgov_core::policy::sweep;
use jetgov_core::search::Timing;
use jetgov_core::types::{Architecture, Hertz, Job, JobEvent, LeaseId, Limits, Setting};
use jetgov_daemon::actuator::InProcessStore;
use jetgov_daemon::board::Board;
use jetgov_daemon::engine::Request;

use super::watched::{MEM, Watched, watched};
use super::{TestEngine, engine, fixed};
use crate::rigs::orin_clocks;

fn random_request(random: &mut fastrand::Rng) -> Request {
    let mut clock = || random.bool().then(|| Hertz(random.u64(1..2_000_000_000)));
    let setting = Setting { gpu_hz: clock(), cpu_hz: clock(), mem_hz: clock() };
    match random.u8(..10) {
        0 | 1 => fixed(Hertz(random.u64(1..2_000_000_000))),
        2..5 => Request::Open(LeaseSpec::Hold(setting)),
        5 => {
            let clocks = orin_clocks().into_iter().map(Some).chain([None]);
            let mut settings = Vec::from_iter(clocks.map(Setting::gpu));
            for visit in settings.iter_mut().step_by(2) {
                *visit = Setting { gpu_hz: visit.gpu_hz.max(setting.gpu_hz), ..setting };
            }
            let visits = sweep::shuffled_rounds(&settings, 1, random.u64(..));
            let timing =
                Timing { settle: Some(Duration::ZERO), window: Duration::ZERO, whole_steps: false };
            Request::Open(LeaseSpec::Sweep { visits, timing })
        }
        6 => {
            let mut job = Job::default();
            job.features.architecture = random.choice(Architecture::ALL).copied();
            Request::Job(JobEvent::Start(job))
        }
        7 => Request::Job(JobEvent::Pause),
        _ => Request::Job(JobEvent::Step { tokens: Some(100) }),
    }
}

fn user_limits(engine: &TestEngine) -> Vec<Limits> {
    engine.actuator.board.board.requests.iter().map(|requests| requests.user).collect()
}

/// One life of a board. `owners` are the limits that its owner's own tools last set.
fn live_through(seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let watched = Watched { has_lock: seed % 4 >= 2, ..watched(seed.is_multiple_of(2)) };
    let table = orin_clocks();
    let mut engine = engine(watched, InProcessStore::default());
    let mut owners = user_limits(&engine);
    let (mut now, mut open) = (Duration::ZERO, BTreeSet::new());
    let mut was_sabotaged = false;
    let mut written_at = None;

    for _ in 0..40 {
        let (lease, clock) = (LeaseId(random.u64(..3)), *random.choice(&table).unwrap());
        let echoes = Vec::from_iter(engine.actuator.past_writes().cloned());
        let (watched, index) = (&mut engine.actuator.board, random.usize(..owners.len()));
        let (board, is_lock) = (&mut watched.board, watched.has_lock && index == MEM);
        let mode = board.device.controls[index].mode_limits.unwrap();
        let is_unseen = written_at.is_some_and(|at| now < at + Duration::from_millis(1500));
        board.load = f64::from(random.bool());
        match random.u8(..20) {
            0..9 => {
                open.insert(lease);
                engine.submit(now, lease, random_request(&mut random));
            }
            9..12 => {
                open.remove(&lease);
                engine.submit(now, lease, Request::Close);
            }
            // Heat hides a write that jetgov has yet to see, which is then lost.
            12..15 if !is_lock && !is_unseen => {
                board.requests[index].thermal_cap = random.bool().then_some(clock);
            }
            15 => {
                board.device.power_mode.as_mut().unwrap().id += 1;
                for (index, owner) in owners.iter_mut().enumerate() {
                    let cap = *random.choice(&table).unwrap();
                    let mode = Limits { min: table[0], max: cap };
                    board.device.controls[index].mode_limits = Some(mode);
                    let user = &mut board.requests[index].user;
                    // nvpmodel lowers a lock to its cap, but lifts none, jetgov's included.
                    let journal = engine.actuator.store.0.as_ref();
                    let is_held = journal.is_some_and(|journal| journal.claim("mem").is_some());
                    let stays = watched.has_lock && index == MEM && is_held;
                    *user = if stays { Limits::pin(user.max.min(cap)) } else { mode };
                    let found = journal.and_then(|journal| journal.claim("mem")?.lock.as_ref());
                    let found = found.and_then(|lock| lock.found.get("rate")).filter(|_| stays);
                    *owner = found.map_or(mode, |rate| Limits::pin(cap.min(Hertz(*rate))));
                }
            }
            // Another tool, with a value that can be told from jetgov's own.
            16 | 19 if board.requests[index].thermal_cap.is_none() && clock < mode.max => {
                let min = if is_lock || random.bool() { clock } else { table[0] };
                let is_ambiguous = engine.actuator.store.0.as_ref().is_some_and(|journal| {
                    let claim = journal.claim(&board.device.controls[index].id);
                    let mut ours = claim.iter().flat_map(|claim| &claim.written_hz);
                    ours.any(|ours| [min, clock].contains(ours))
                        || journal.mode_id != board.external_state().mode_id
                });
                let theirs = Some(Limits { min, max: clock });
                let is_echo = echoes.iter().any(|echo| echo.written() == theirs);
                if !is_ambiguous && !is_echo && !was_sabotaged {
                    owners[index] = Limits { min, max: clock };
                    board.requests[index].user = owners[index];
                    written_at = Some(now);
                }
            }
            17 => {
                watched.writes_left = random.bool().then(|| random.u32(..10));
                was_sabotaged = true;
            }
            18 => {
                // SIGKILL: no destructor gets to write, and only the journal survives.
                let survivor = Watched { writes_left: None, ..watched.clone() };
                watched.writes_left = Some(0);
                engine = super::engine(survivor, engine.actuator.store.clone());
                open.clear();
                was_sabotaged = true;
            }
            _ => {}
        }
        engine.tick(now);
        now += Duration::from_millis(random.u64(..700));
        engine.tick(now);
        let (limits, controls) =
            (user_limits(&engine), &engine.actuator.board.board.device.controls);
        for (limits, control) in limits.iter().zip(controls) {
            assert!(limits.max <= control.mode_limits.unwrap().max, "seed {seed}");
        }
        if open.is_empty() && !was_sabotaged && engine.next_wake().is_none() {
            assert_eq!(limits, owners, "seed {seed}: the last lease has ended");
        }
    }

    engine.actuator.board.writes_left = None;
    open.into_iter().for_each(|lease| engine.submit(now, lease, Request::Close));
    engine.tick(now);
    engine.tick(now + Duration::from_secs(5));
    engine.actuator.repair().unwrap();
    assert_eq!(user_limits(&engine), owners, "seed {seed}");
    assert_eq!(engine.actuator.store.0, None, "seed {seed}");
}

#[test]
fn ten_thousand_random_lives_leave_the_board_as_its_owner_set_it() {
    (0..10_000).for_each(live_through);
}
