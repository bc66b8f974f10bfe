//! What the governor is told.

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use jetgov_core::types::{Completion, Rate, ServerEvent};
use nix::sys::signal::Signal;

use super::rig::{LAST_CHUNK, OK, POST, Rig, STREAM, TOKEN, chunk};
use crate::support::Board;

fn json(body: &str) -> String {
    let length = body.len();
    format!(
        "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {length}\r\n\r\n{body}"
    )
}

#[test]
fn a_stream_gives_its_arrival_its_first_token_at_once_and_the_servers_own_counts() {
    let (rig, mut governor) = Rig::watched("--first-token 1s --tokens-per-second 20");
    let (mut client, mut server) = rig.ask(POST);
    let id = governor.arrival();
    let opening = "data: {\"choices\":[{\"delta\":{\"role\":\"assistant\",\"content\":null}}]}\n\n";
    server.pass(&format!("{STREAM}{}", chunk(opening)), &mut client);
    TOKEN.split_inclusive("con").for_each(|half| server.pass(&chunk(half), &mut client));
    assert_eq!(governor.event(), ServerEvent::Tokens { id, count: 1 });
    server.pass(&chunk(TOKEN), &mut client);
    let timings = "data: {\"timings\":{\"cache_n\":40,\"prompt_n\":12,\"predicted_n\":3}}\n\n";
    server.pass(&format!("{}{LAST_CHUNK}", chunk(timings)), &mut client);

    let answer = governor.answer();
    let Completion { latency_s, first_token_s, rate, .. } = answer;
    // The times and the rate themselves are checked in virtual time, in the tests of the reply's tally.
    assert!(first_token_s > Some(0.0) && latency_s > first_token_s);
    let counts = Completion { prompt_tokens: Some(12), tokens: Some(3), ..Completion::default() };
    assert!(matches!(rate, Rate::Given(_)), "{rate:?}");
    assert_eq!(
        answer,
        Completion { id, latency_s, first_token_s, rate, sees_queue: true, ..counts }
    );
}

#[test]
fn replies_in_flight_keep_their_own_ids_and_a_whole_one_has_a_first_token() {
    let (rig, mut governor) = Rig::watched("");
    let (mut ollama, mut other) = (rig.ask(POST), rig.ask("GET /predict?x=1 HTTP/1.1\r\n\r\n"));
    let ids = [governor.arrival(), governor.arrival()];
    assert_ne!(ids[0], ids[1]);

    other.1.pass(OK, &mut other.0);
    let Completion { id, latency_s, first_token_s, tokens, .. } = governor.answer();
    assert_eq!((id, latency_s.is_some(), first_token_s, tokens), (ids[1], true, None, None));

    sleep(Duration::from_millis(50));
    let body = r#"{"response":"A","done":true,"eval_count":8,"eval_duration":50000000}"#;
    ollama.1.pass(&json(body), &mut ollama.0);
    assert_eq!(governor.event(), ServerEvent::Retraction);
    let ServerEvent::Request(answer) = governor.event() else { panic!("tokens were told of") };
    assert_eq!((answer.id, answer.tokens), (ids[0], Some(8)));
    assert_eq!(answer.first_token_s, answer.latency_s.map(|it| it - 0.05));
}

#[test]
fn requests_that_use_no_gpu_send_nothing() {
    let (rig, mut governor) = Rig::watched("--ignore /admin --count /status");
    let upgrade = "Connection: upgrade\r\nUpgrade: websocket\r\n";
    for (line, more) in [("GET /health", ""), ("POST /admin/x", ""), ("GET /ws", upgrade)] {
        let (mut client, mut server) = rig.ask(&format!("{line} HTTP/1.1\r\n{more}\r\n"));
        server.pass(OK, &mut client);
    }
    let (mut client, mut server) = rig.ask("GET /status HTTP/1.1\r\n\r\n");
    server.pass(&json(r#"{"usage":{"prompt_tokens":5}}"#), &mut client);
    governor.arrival();
    assert_eq!(governor.answer().prompt_tokens, Some(5));
}

#[test]
fn what_the_server_turns_down_or_drops_is_withdrawn() {
    let (rig, mut governor) = Rig::watched("");
    for reply in ["HTTP/1.1 400 Bad Request\r\n\r\n", "HTTP/1.1 503 Loading\r\n\r\n", ""] {
        let (_client, mut server) = rig.ask(POST);
        server.send(reply);
        drop(server);
        let id = governor.arrival();
        assert_eq!(governor.event(), ServerEvent::Withdrawal { id });
    }
}

#[test]
fn a_hang_up_abandons_a_reply_unless_its_last_token_has_come() {
    let (rig, mut governor) = Rig::watched("");
    let finish = "data: {\"choices\":[{\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n";
    let begun = format!("{STREAM}{}", chunk(TOKEN));
    let finished = format!("{begun}{}", chunk(finish));
    for (part, expected) in
        [("", (true, None)), (&begun, (true, Some(1))), (&finished, (false, Some(1)))]
    {
        let (mut client, mut server) = rig.ask(POST);
        server.pass(part, &mut client);
        drop(client);
        governor.arrival();
        let answer = governor.answer();
        assert_eq!((answer.abandoned, answer.tokens), expected);
    }
}

#[test]
fn a_request_arrives_with_its_last_byte_and_the_upload_is_not_timed() {
    let (rig, mut governor) = Rig::watched("");
    let (all_but_one, last) = POST.split_at(POST.len() - 1);
    let (given_up, mut server) = rig.ask(all_but_one);
    drop(given_up);
    server.expect_close();

    let began = Instant::now();
    let (mut client, mut server) = rig.ask(all_but_one);
    rig.round_trip();
    assert_eq!(governor.arrival(), governor.answer().id);
    sleep(Duration::from_millis(500));
    client.pass(last, &mut server);
    server.pass(OK, &mut client);
    governor.arrival();
    assert!(governor.answer().latency_s.unwrap() <= began.elapsed().as_secs_f64() - 0.5);
}

#[test]
fn a_client_that_stops_reading_holds_the_server_back_and_is_timed_no_further() {
    let (rig, mut governor) = Rig::watched("");
    let began = Instant::now();
    let (mut client, mut server) = rig.ask(POST);
    server.pass(STREAM, &mut client);
    let flood = server.flood(chunk(&format!("{TOKEN}: {}\n", " ".repeat(1 << 14))));
    governor.arrival();
    let answer = governor.answer();
    assert!(answer.abandoned && answer.latency_s.unwrap() <= began.elapsed().as_secs_f64() - 0.5);
    assert!(!flood.is_finished());
    assert!(client.until("word").ends_with("{\"content\":\"word"));
}

#[test]
fn nothing_of_a_request_or_a_reply_is_logged_or_stored() {
    fn holds_it(path: &Path) -> bool {
        match fs::read_dir(path) {
            Ok(entries) => entries.flatten().any(|entry| holds_it(&entry.path())),
            Err(_) => String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).contains("s3cr"),
        }
    }
    let board = Board::orin();
    let _service = board.service("-v");
    let mut rig = Rig::start(board, "-v --json --latency-target 1s");
    let request =
        "POST /s3cr?key=s3cr HTTP/1.1\r\nAuthorization: s3cr\r\nContent-Length: 4\r\n\r\ns3cr";
    for reply in [&json(r#"{"response":"s3cr"}"#), "HTTP/1.1 400 s3cr\r\n\r\n", "s3cr\r\n\r\n"] {
        let (mut client, mut server) = rig.ask(request);
        server.send(reply);
        client.until("\r\n\r\n");
    }
    let mut malformed = rig.client();
    malformed.send("s3cr s3cr s3cr\r\n\r\n");
    malformed.expect("HTTP/1.1 400 ");
    rig.process.signal(Signal::SIGTERM);
    rig.process.wait();
    assert!(rig.process.log().contains("a request took"));
    assert!(!holds_it(rig.board.root.path()));
}
