//! A server that is dead, dies or closes, and flags that are wrong.

use std::io::{ErrorKind, Read};

use nix::sys::signal::Signal;
use tokio::net::TcpSocket;

use super::rig::{GET, OK, POST, Rig, STREAM, TOKEN, address_of, any_port, chunk, dial, proxy_to};
use crate::support::{Board, stderr};

#[test]
fn a_dead_server_gets_a_502_that_names_it_even_during_a_large_upload() {
    // Bound, so that nothing else takes the port, but not listening.
    let dead = TcpSocket::new_v4().unwrap();
    dead.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let (board, server) = (Board::empty(), dead.local_addr().unwrap());
    let mut proxy = board.spawn(&mut proxy_to(&board, server, ""));
    let upload =
        format!("POST / HTTP/1.1\r\nContent-Length: 9000000\r\n\r\n{}", "a".repeat(9_000_000));
    for request in [GET, POST, &upload] {
        let mut client = dial(address_of(&proxy));
        client.send(request);
        client.expect("HTTP/1.1 502 Bad Gateway\r\n");
        assert!(client.until("}}\n").contains(&format!("the server at http://{server}")));
    }
    proxy.signal(Signal::SIGTERM);
    proxy.wait();
    assert_eq!(proxy.log().matches("cannot reach the server").count(), 1);
}

#[test]
fn a_server_that_dies_before_its_head_or_speaks_no_http_gets_a_502() {
    let rig = Rig::bare();
    for last_words in ["", "SSH-2.0\r\n\r\n"] {
        let (mut client, mut server) = rig.ask(POST);
        server.send(last_words);
        drop(server);
        client.expect("HTTP/1.1 502 Bad Gateway\r\n");
    }
}

#[test]
fn a_server_that_dies_in_its_body_looks_cut_after_all_that_it_sent() {
    let rig = Rig::bare();
    let chunked = format!("{STREAM}{}", chunk(TOKEN));
    for part in [&chunked, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npart"] {
        let (mut client, mut server) = rig.ask(POST);
        server.send(part);
        drop(server);
        client.expect(part);
        client.expect_close();
    }

    // To an old client, a plain close would be the body's end.
    let (mut client, mut server) = rig.ask("GET /predict HTTP/1.0\r\n\r\n");
    server.send(&chunked);
    drop(server);
    let error = client.0.read_to_end(&mut Vec::new()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ConnectionReset);
}

#[test]
fn a_refusal_in_the_middle_of_an_upload_reaches_the_client() {
    let rig = Rig::bare();
    let (mut client, mut server) = rig.ask("POST / HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n");
    client.flood("a".repeat(1 << 16));
    server.expect(&"a".repeat(1 << 20));
    server.send("HTTP/1.1 413 Too Much\r\nContent-Length: 0\r\n\r\n");
    drop(server);
    client.expect("HTTP/1.1 413 Too Much\r\n");
}

#[test]
fn a_connection_that_the_server_closed_while_idle_is_made_anew() {
    let rig = Rig::bare();
    let (mut client, mut server) = rig.round_trip();
    server.0.shutdown(std::net::Shutdown::Write).unwrap();
    server.expect_close();

    client.send(POST);
    let mut server = rig.accept();
    server.expect(POST);
    server.pass(OK, &mut client);
}

#[test]
fn where_that_close_crosses_a_request_a_get_is_repeated_and_a_post_is_not() {
    let rig = Rig::bare();
    let (mut client, mut server) = rig.round_trip();
    client.pass(GET, &mut server);
    drop(server);
    let mut server = rig.accept();
    server.expect(GET);
    server.pass(OK, &mut client);

    client.pass(POST, &mut server);
    drop(server);
    // A busy machine can make it look like the server's death, which gets a 502.
    let _ = client.0.read(&mut [0]);
    assert!(rig.server.accept().is_err());
}

#[test]
fn wrong_addresses_are_refused_with_a_remedy_before_the_command_starts() {
    let board = Board::empty();
    let taken = any_port();
    let (taken, free) = (taken.local_addr().unwrap(), any_port().local_addr().unwrap());
    let any = "--listen 127.0.0.1:0 --to";
    for (flags, complaint) in [
        (format!("--listen {taken} --to http://{free}"), "choose another port"),
        (format!("--listen 8080 --to http://{taken}"), "write 127.0.0.1:8080"),
        (format!("--to http://{taken}"), "--listen"),
        ("--listen 127.0.0.1:0".to_owned(), "--to"),
        (format!("{any} https://{taken}"), "speaks no TLS"),
        (format!("{any} {taken}"), "must start with http://"),
        (format!("{any} http://"), "is not a URL"),
        (format!("{any} http://127.0.0.1:99999"), "from 1 to 65535"),
        (format!("{any} http://{taken}/v1?key=secret"), "give only http://127.0.0.1"),
        (format!("{any} http://me:secret@{taken}"), "leave it out"),
        (format!("{any} http://{taken} --ignore health"), "such as /admin"),
        (format!("--listen {free} --to http://localhost:{}", free.port()), "own address"),
    ] {
        let output = board.output(&format!("proxy {flags} -- touch started"));
        let log = stderr(&output);
        assert!(!output.status.success() && log.contains(complaint), "{flags}: {log}");
        assert!(!log.contains("secret") && !board.path("started").exists(), "{flags}: {log}");
    }
}
