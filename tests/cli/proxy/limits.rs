//! Clients that are many, slow or greedy.

use std::io::Read;
use std::time::Duration;

use jetgov::proxy::ProxyLimits;

use super::rig::{LAST_CHUNK, OK, POST, Rig, STREAM, TOKEN, chunk, in_process};
use crate::support::eventually;

#[test]
fn idle_connections_lock_nobody_out_and_a_reply_in_flight_outlasts_them() {
    let rig = Rig::bare();
    let (mut client, mut server) = rig.ask(POST);
    let mut idle =
        Vec::from_iter((0..ProxyLimits::default().connections + 50).map(|_| rig.client()));
    rig.round_trip();
    idle[0].expect_close();
    server.pass(OK, &mut client);
}

#[test]
fn half_a_head_a_stuck_upload_a_stuck_reader_and_a_silent_tunnel_all_make_way() {
    let (ends, _proxy) = in_process(ProxyLimits { connections: 1, ..ProxyLimits::default() });
    let next_is_served = || drop(ends.round_trip());

    let mut client = ends.client();
    client.send("POST / HT");
    next_is_served();
    client.expect_close();

    let (_client, mut server) = ends.ask(&POST[..POST.len() - 1]);
    next_is_served();
    server.expect_close();

    let (_client, mut server) = ends.ask(POST);
    server.send(STREAM);
    server.flood(chunk(&" ".repeat(1 << 16)));
    next_is_served();
    server.expect_close();

    let upgrade = "Connection: upgrade\r\nUpgrade: websocket\r\n\r\n";
    let (mut client, mut server) = ends.ask(&format!("GET / HTTP/1.1\r\n{upgrade}"));
    server.pass(&format!("HTTP/1.1 101 Switching Protocols\r\n{upgrade}"), &mut client);
    next_is_served();
    server.expect_close();
}

#[test]
fn beyond_the_limit_a_client_waits_its_turn() {
    let (ends, _proxy) = in_process(ProxyLimits { connections: 1, ..ProxyLimits::default() });
    let (mut first, mut server) = ends.ask(POST);
    server.pass(STREAM, &mut first);
    let mut second = ends.client();
    second.send(POST);
    std::thread::sleep(2 * ProxyLimits::default().make_way_time);
    assert!(ends.server.accept().is_err());

    server.pass(&format!("{}{LAST_CHUNK}", chunk(TOKEN)), &mut first);
    ends.accept().expect(POST);
}

#[test]
fn a_client_that_never_idles_is_asked_to_close_while_another_waits() {
    let limits =
        ProxyLimits { connections: 1, make_way_time: Duration::MAX, ..ProxyLimits::default() };
    let (ends, _proxy) = in_process(limits);
    let (mut busy, mut server) = ends.round_trip();
    let mut waiting = ends.client();
    waiting.send(POST);
    eventually("the busy client is asked to close", || {
        busy.pass(POST, &mut server);
        server.send(OK);
        busy.until("ok").contains("connection: close").then_some(())
    });
    drop(busy);
    ends.accept().expect(POST);
}

#[test]
fn a_head_has_a_limit_in_time_and_a_reply_has_none() {
    let head_time = Duration::from_secs(1);
    let (ends, _proxy) = in_process(ProxyLimits { head_time, ..ProxyLimits::default() });
    let (mut client, mut server) = ends.ask(POST);
    let mut slow = ends.client();
    slow.send("POST / HTTP/1.1\r\n");
    slow.expect_close();
    server.pass(OK, &mut client);
    client.expect_close();
}

#[test]
fn a_head_that_is_too_large_is_refused() {
    let rig = Rig::bare();
    let with_cookie = |size| format!("GET / HTTP/1.1\r\nCookie: {}\r\n\r\n", "a".repeat(size));
    rig.ask(&with_cookie(32_000));
    let mut client = rig.client();
    client.send(&with_cookie(1 << 20));
    client.expect("HTTP/1.1 431 ");
}

#[test]
fn abandoned_requests_and_an_endless_line_leave_memory_as_it_was() {
    let rig = Rig::bare();
    let abandon = || {
        let (mut client, mut server) = rig.ask(POST);
        server.pass(&format!("{STREAM}{}", chunk(TOKEN)), &mut client);
        drop(client);
        server.expect_close();
    };
    abandon();
    let before_kb = rig.peak_memory_kb();
    (0..500).for_each(|_| abandon());

    let (mut client, mut server) = rig.ask(POST);
    let head = "HTTP/1.1 200 OK\r\nContent-Type: application/x-ndjson\r\nContent-Length: 99999999";
    server.pass(&format!("{head}\r\n\r\n{{\"response\":\""), &mut client);
    let piece = "a".repeat(1 << 14);
    for _ in 0..512 {
        server.send(&piece);
        client.0.read_exact(&mut [0; 1 << 14]).unwrap();
    }
    assert!(rig.peak_memory_kb() < before_kb + 4000);
}
