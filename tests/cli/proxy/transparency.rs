//! Each side gets what the other sent.

use std::io::{Read, Write};
use std::thread;
use std::time::Duration;

use jetgov::proxy::ProxyLimits;

use super::rig::{GET, LAST_CHUNK, OK, POST, Rig, STREAM, TOKEN, Wire, chunk, in_process};

#[test]
fn heads_pass_with_their_case_order_reason_and_repeats_and_nothing_is_added() {
    let rig = Rig::bare();
    let (mut client, mut server) = rig.ask(
        "PATCH /a%20b/../c?d=e&f HTTP/1.1\r\nhOsT: jetson.local:8080\r\nX-Twice: 1\r\nx-twice: 2\r\n\
         Authorization: Bearer k\r\nContent-Length: 3\r\nAccept: */*\r\n\r\nabc",
    );
    server.pass(
        "HTTP/1.1 418 Short And Stout\r\nSet-Cookie: a\r\nSET-COOKIE: b\r\ncontent-LENGTH: 2\r\n\
         Z: é\r\n\r\nno",
        &mut client,
    );
}

#[test]
fn headers_about_one_connection_stay_on_it() {
    let rig = Rig::bare();
    let mut client = rig.client();
    client.send(
        "GET / HTTP/1.1\r\nConnection: X-Hop, Upgrade, HTTP2-Settings\r\nX-Hop: 1\r\nA: 1\r\n\
         Upgrade: h2c\r\nHTTP2-Settings: AA\r\nTE: gzip\r\nProxy-Connection: close\r\nB: 2\r\n\r\n",
    );
    let mut server = rig.accept();
    server.expect("GET / HTTP/1.1\r\nA: 1\r\nB: 2\r\n\r\n");
    server
        .send("HTTP/1.1 204 No Content\r\nKeep-Alive: max=5\r\nConnection: close\r\nC: 3\r\n\r\n");
    client.expect("HTTP/1.1 204 No Content\r\nC: 3\r\n\r\n");

    client.send(POST);
    rig.accept().expect(POST);
}

#[test]
fn each_chunk_passes_before_the_next_is_sent_and_then_the_trailers() {
    let rig = Rig::bare();
    let framing = "Transfer-Encoding: chunked\r\nTrailer: sum\r\n\r\n";
    let (mut client, mut server) =
        rig.ask(&format!("POST / HTTP/1.1\r\nTE: trailers\r\n{framing}"));
    let body = [&chunk("one"), &chunk(TOKEN), "0\r\nsum: 7\r\n\r\n"];
    body.iter().for_each(|piece| client.pass(piece, &mut server));
    server.pass(&format!("HTTP/1.1 200 OK\r\n{framing}"), &mut client);
    body.iter().for_each(|piece| server.pass(piece, &mut client));
}

#[test]
fn one_connection_on_each_side_carries_every_kind_of_request() {
    let rig = Rig::bare();
    let (mut client, mut server) = rig.round_trip();
    let stream = format!("{STREAM}{}{LAST_CHUNK}", chunk(TOKEN));
    let head = "HEAD /model HTTP/1.1\r\nHost: a\r\n\r\n";
    let empty = "POST / HTTP/1.1\r\nContent-Length: 0\r\n\r\n";
    for (request, reply) in [
        (head, "HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n"),
        (POST, &stream),
        (GET, "HTTP/1.1 304 Not Modified\r\nETag: x\r\n\r\n"),
        (empty, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"),
    ] {
        client.pass(request, &mut server);
        server.pass(reply, &mut client);
    }
}

#[test]
fn the_server_says_whether_an_upload_may_continue() {
    let rig = Rig::bare();
    let head = "POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n";
    let go_on = "HTTP/1.1 100 Continue\r\n\r\n";
    for server_knows_of_it in [true, false] {
        let (mut client, mut server) = rig.ask(head);
        server.send(if server_knows_of_it { go_on } else { "" });
        client.expect(go_on);
        client.pass("{}", &mut server);
        server.pass(OK, &mut client);
    }

    // With a patience that no busy machine uses up.
    let (ends, _proxy) =
        in_process(ProxyLimits { continue_time: Duration::MAX, ..ProxyLimits::default() });
    let (mut client, mut server) = ends.ask(head);
    server.pass(go_on, &mut client);
    let (mut client, mut server) = ends.ask(head);
    server.pass("HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n", &mut client);
}

#[test]
fn an_old_client_gets_no_chunks_and_an_old_servers_reply_ends_cleanly() {
    let rig = Rig::bare();
    let (mut client, mut server) = rig.ask("GET /predict HTTP/1.0\r\n\r\n");
    server.send(&format!("{STREAM}{}{LAST_CHUNK}", chunk("abc")));
    let mut reply = String::new();
    client.0.read_to_string(&mut reply).unwrap();
    assert_eq!(reply, "HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\nabc");

    let (mut client, mut server) = rig.ask(GET);
    server.send("HTTP/1.0 200 OK\r\n\r\nabc");
    drop(server);
    client.expect("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\n\r\n");
}

#[test]
fn huge_bodies_pass_whole_in_little_memory() {
    const MEGABYTES: usize = 64;
    fn carry(from: &mut Wire, to: &mut Wire) {
        let piece = Vec::from_iter((0..1 << 20).map(|place| (place % 251) as u8));
        thread::scope(|scope| {
            scope.spawn(|| (0..MEGABYTES).for_each(|_| from.0.write_all(&piece).unwrap()));
            let mut got = vec![0; piece.len()];
            for _ in 0..MEGABYTES {
                to.0.read_exact(&mut got).unwrap();
                assert!(got == piece);
            }
        });
    }
    let rig = Rig::bare();
    rig.round_trip();
    let before_kb = rig.peak_memory_kb();
    let length = format!("Content-Length: {}\r\n", MEGABYTES << 20);
    let (mut client, mut server) = rig.ask(&format!("POST / HTTP/1.1\r\n{length}\r\n"));
    carry(&mut client, &mut server);
    server.pass(&format!("HTTP/1.1 200 OK\r\n{length}\r\n"), &mut client);
    carry(&mut server, &mut client);
    assert!(rig.peak_memory_kb() < before_kb + 8000);
}

#[test]
fn a_websocket_passes_both_ways_until_one_side_closes() {
    let rig = Rig::bare();
    let upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n";
    let (mut client, mut server) =
        rig.ask(&format!("GET /ws HTTP/1.1\r\n{upgrade}Sec-WebSocket-Key: a2V5\r\n\r\n"));
    server
        .pass(&format!("HTTP/1.1 101 Switching Protocols\r\n{upgrade}\r\n\x01early"), &mut client);
    client.pass("\x02not http\r\n\r\n", &mut server);
    server.pass("\x03back", &mut client);
    drop(client);
    server.expect_close();
}

#[test]
fn a_hang_up_reaches_the_server_before_its_head_and_in_its_stream() {
    let rig = Rig::bare();
    let (client, mut server) = rig.ask(POST);
    drop(client);
    server.expect_close();

    let (mut client, mut server) = rig.ask(POST);
    server.pass(&format!("{STREAM}{}", chunk(TOKEN)), &mut client);
    drop(client);
    server.expect_close();
}
