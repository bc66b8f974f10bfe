//! Signals, the server's command, and the closing lines.

use std::fs;
use std::net::TcpStream;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use jetgov::proxy::ProxyLimits;
use nix::sys::signal::Signal;
use serde_json::Value;

use super::rig::{LAST_CHUNK, POST, Rig, STREAM, TOKEN, any_port, chunk, in_process, proxy_to};
use crate::support::{Board, FREE, SLEEPER, eventually};

fn with_command(flags: &str, script: &str) -> Rig {
    Rig::start_with(Board::orin(), flags, |command| {
        command.args(["--", "sh", "-c", script]);
    })
}

#[test]
fn sigterm_cuts_an_endless_reply_and_ends_with_the_runs_document() {
    let mut rig = Rig::start(Board::orin(), "--json --latency-target 10s");
    let _idle = rig.round_trip();
    let (mut client, mut server) = rig.ask(POST);
    server.pass(STREAM, &mut client);
    rig.process.signal(Signal::SIGTERM);
    client.expect_close();
    server.expect_close();

    assert_eq!(rig.process.wait().code(), Some(0));
    let document: Value = serde_json::from_str(&rig.process.stdout()).unwrap();
    assert_eq!((&document["exit_code"], &document["governed"]), (&0.into(), &true.into()));
    assert!(document["serving"]["requests"].as_u64() >= Some(1), "{document}");
    assert!(rig.process.log().contains("the job took"));
    assert_eq!(rig.board.limits(), FREE);
}

#[test]
fn a_stop_closes_the_port_and_idle_connections_and_lets_a_reply_finish() {
    let (ends, mut proxy) =
        in_process(ProxyLimits { drain_time: Duration::MAX, ..ProxyLimits::default() });
    let (mut idle, _server) = ends.round_trip();
    let (mut client, mut server) = ends.ask(POST);
    server.pass(STREAM, &mut client);
    proxy.stop();
    idle.expect_close();
    eventually("the port closes", || TcpStream::connect(ends.proxy).err());

    server.pass(&format!("{}{LAST_CHUNK}", chunk(TOKEN)), &mut client);
    eventually("the proxy ends", || {
        (proxy.inbox.take().is_empty() && proxy.inbox.is_closed()).then_some(())
    });
}

#[test]
fn the_command_gets_the_signals_is_served_until_it_ends_and_gives_its_status() {
    let script =
        "trap 'touch asked' TERM; touch ready; until [ -e go ]; do sleep 0.02; done; exit 7";
    let mut rig = with_command("", script);
    let has = |file| eventually(file, || rig.board.path(file).exists().then_some(()));
    has("ready");
    rig.process.signal(Signal::SIGTERM);
    has("asked");
    rig.round_trip();
    rig.board.write("go", "");
    assert_eq!(rig.process.wait().code(), Some(7));
}

#[test]
fn the_command_can_reach_no_governor_and_its_death_is_the_proxys() {
    let mut rig = Rig::start_with(Board::orin(), "", |command| {
        command.args(SLEEPER);
    });
    let job = rig.board.job();
    assert_eq!(job.socket.to_str(), Some("/dev/null"));
    let descriptors = fs::read_dir(format!("/proc/{}/fd", job.pid)).unwrap().flatten();
    let mut targets = descriptors.filter_map(|entry| fs::read_link(entry.path()).ok());
    assert!(!targets.any(|target| target.to_string_lossy().starts_with("socket:")));

    job.signal(Signal::SIGKILL);
    assert_eq!(rig.process.wait().signal(), Some(9));
}

#[test]
fn the_port_is_open_before_the_command_starts_and_a_missing_command_gives_127() {
    let mut rig = with_command("", "echo the command runs >&2");
    assert!(rig.process.wait().success());
    let log = rig.process.log();
    assert!(log.split_once("listening on").unwrap().1.contains("the command runs"), "{log}");

    let server = any_port();
    let mut command = proxy_to(&rig.board, server.local_addr().unwrap(), "-- ./missing");
    assert_eq!(command.output().unwrap().status.code(), Some(127));
}

#[test]
fn ctrl_z_gives_the_clock_up_first() {
    let rig = Rig::start(Board::orin(), "--fixed 612MHz");
    let _in_flight = rig.ask(POST);
    rig.board.await_pin(612.0);
    rig.process.signal(Signal::SIGTSTP);
    rig.board.await_limits(FREE);
    let stat = || fs::read_to_string(format!("/proc/{}/stat", rig.process.pid())).unwrap();
    eventually("the proxy stops", || stat().contains(") T ").then_some(()));
    rig.process.signal(Signal::SIGCONT);
    rig.round_trip();
}
