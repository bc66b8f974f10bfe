//! Which requests count, on a fixture board.

use nix::sys::signal::Signal;
use serde_json::Value;

use super::rig::{LAST_CHUNK, OK, POST, Rig, STREAM, TOKEN, chunk};
use crate::support::{Board, FREE, GPU};

const FLAGS: &str = "--json --latency-target 1ms";
const POLL: &str = "POST /queue/length HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}";

fn served(mut rig: Rig) -> Value {
    rig.process.signal(Signal::SIGTERM);
    rig.process.wait();
    serde_json::from_str::<Value>(&rig.process.stdout()).unwrap()["serving"].take()
}

#[test]
fn a_feed_holds_no_clock_and_polls_hide_no_late_reply() {
    let rig = Rig::start(Board::orin(), FLAGS);
    let (mut page, mut feed) = rig.ask("GET /news HTTP/1.1\r\n\r\n");
    feed.pass(&format!("{STREAM}{}", chunk(": ping\n\n")), &mut page);
    let poll = || {
        for _ in 0..20 {
            let (mut client, mut server) = rig.ask(POLL);
            server.pass(OK, &mut client);
        }
    };
    poll();
    let (mut client, mut server) = rig.ask(POST);
    server.pass(&format!("{STREAM}{}", chunk(TOKEN)), &mut client);
    poll();
    rig.board.await_pin(1300.5);
    server.pass(&format!("{}{LAST_CHUNK}", chunk("data: [DONE]\n\n")), &mut client);
    poll();
    rig.board.await_limits(FREE);
    feed.pass(LAST_CHUNK, &mut page);

    let served = served(rig);
    assert_eq!((&served["requests"], &served["missed_because"]), (&1.into(), &"top_clock".into()));
}

#[test]
fn a_request_holds_the_clock_only_while_the_gpu_works() {
    let rig = Rig::start(Board::orin(), FLAGS);
    let load = format!("{GPU}/device/load");
    let (mut client, mut server) = rig.ask("GET /detect HTTP/1.1\r\n\r\n");
    rig.board.write(&load, 800);
    rig.board.await_pin(1300.5);
    server.pass(OK, &mut client);
    rig.board.write(&load, 0);
    rig.board.await_limits(FREE);

    let (mut client, mut server) = rig.ask(POLL);
    rig.board.await_pin(1300.5);
    rig.board.await_limits(FREE);
    server.pass(OK, &mut client);
    assert_eq!(served(rig)["requests"], 1);
}
