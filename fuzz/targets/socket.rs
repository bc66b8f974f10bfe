//! A client's bytes, through the protocol and the engine to a board.

use std::time::Duration;

use jetgov::sim::{Physics, SimulatedBoard};
use jetgov_core::governor::{LeaseSpec, Options};
use jetgov_core::model::Model;
use jetgov_core::outcome::Notice;
use jetgov_core::policy::sweep;
use jetgov_core::search::Timing;
use jetgov_core::types::{Hertz, LeaseId, Setting, Watts};
use jetgov_daemon::actuator::{Actuator, InProcessStore};
use jetgov_daemon::engine::{Engine, Request};
use jetgov_daemon::protocol;
use jetgov_daemon::protocol::{Call, Lines, Reply};
use jetgov_daemon::words::Describe;

use super::FuzzTarget;
use super::stored::BoardTree;

pub const SOCKET: FuzzTarget = FuzzTarget { name: "socket", seeds, feed };

const START: &str = r#"{"event":"start","workload":{"architecture":"decoder","params":134516160,"seq_len":128,"model":"a"}}"#;
const STEP: &str = r#"{"event":"step","tokens":4096}"#;
const REQUEST: &str = r#"{"event":"request","latency_s":0.084}"#;
const LINE_TIME: Duration = Duration::from_millis(700);
const CLIENTS: u64 = 3;

fn seeds() -> Vec<Vec<u8>> {
    let clock = Some(Hertz::from_mhz(510.0));
    let visits = sweep::shuffled_rounds(&[Setting::gpu(clock), Setting::default()], 1, 0);
    let govern = |options| LeaseSpec::govern(serde_json::from_str(options).unwrap());
    let specs = [
        LeaseSpec::govern(Options::default()),
        LeaseSpec::govern(Options { fixed_hz: clock, min_clock_hz: clock, ..Options::default() }),
        LeaseSpec::govern(Options { model: Some(Model::shipped().into()), ..Options::default() }),
        govern(r#"{"limits":{"power_budget_w":12,"max_temp_c":70,"max_clock_hz":714000000}}"#),
        govern(r#"{"latency_target":0.2,"latency_percentile":95}"#),
        govern(r#"{"objective":"edp","max_slowdown":"10%","knobs":["gpu","cpu"]}"#),
        LeaseSpec::Hold(Setting::gpu(clock)),
        LeaseSpec::Sweep { visits, timing: Timing::default() },
    ];
    let steps = format!("{STEP}\n").repeat(10);
    let requests = format!("{{\"event\":\"arrival\"}}\n{REQUEST}\n").repeat(4);
    let events =
        format!("{START}\n{steps}{{\"event\":\"pause\"}}\n{steps}{requests}{START} \n{STEP}\n");
    let seed = |spec| [protocol::encode(&Call::Lease(Request::Open(spec))), events.clone().into()];
    specs.map(|spec| seed(spec).concat()).into()
}

/// The spaces in a line choose its client. Accepted means that every line made sense.
fn feed(bytes: &[u8]) -> bool {
    thread_local!(static BOARD: SimulatedBoard = SimulatedBoard::new(BoardTree::fresh().discover().unwrap(), Physics::ORIN, 0));
    let board = BOARD.with(SimulatedBoard::clone);
    let (gpu, found) = (board.device.gpu().clone(), board.requests[0].user);
    let mut engine =
        Engine::new(Actuator::new(board, InProcessStore::default()), Options::default());
    let (mut now, mut accepted) = (Duration::ZERO, true);

    Lines::default().feed(bytes, |line| {
        let line = line.unwrap_or_default();
        let call = match protocol::is_private(line) {
            true => protocol::decode_call(line).ok(),
            false => {
                protocol::parse_event(line, &mut drop).map(|event| Call::Lease(Request::Job(event)))
            }
        };
        accepted &= call.is_some();
        if let Some(Call::Lease(request)) = call {
            let client = line.iter().filter(|byte| **byte == b' ').count() as u64 % CLIENTS;
            engine.submit(now, LeaseId(client), request);
        }
        engine.tick(now).into_iter().for_each(can_be_told);
        let limits = engine.actuator.board.requests[0].user;
        assert!(gpu.clocks.contains(&limits.min) && gpu.clocks.contains(&limits.max), "{limits}");
        assert!(limits.min <= limits.max && limits.max <= found.max, "{limits} breaks the cap");
        engine.actuator.board.load = 0.9;
        engine.actuator.board.draw(Watts(limits.max.mhz() / 50.0), LINE_TIME);
        now += LINE_TIME;
    });

    (0..CLIENTS).for_each(|client| engine.submit(now, LeaseId(client), Request::Close));
    engine.tick(now).into_iter().for_each(can_be_told);
    assert_eq!(engine.actuator.board.requests[0].user, found);
    accepted
}

fn can_be_told((_, notice): (LeaseId, Notice)) {
    assert!(!notice.describe().is_empty());
    let line = protocol::encode(&Reply::Notice(Box::new(notice)));
    if let Err(error) = protocol::decode_reply(&line) {
        panic!("{error}: {}", String::from_utf8_lossy(&line));
    }
}
