//! The traffic flows whatever becomes of the governor, and governing resumes when it can.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::Signal;
use nix::unistd::Uid;

use super::rig::{Ends, Governor, OK, POST, Rig, address_of, any_port, proxy_to};
use crate::support::{Board, FREE};

const FIXED: &str = "--fixed 612MHz";

/// A request in flight keeps the clock in use.
#[track_caller]
fn is_governed(rig: &Rig) {
    let (mut client, mut server) = rig.ask(POST);
    rig.board.await_pin(612.0);
    server.pass(OK, &mut client);
}

#[test]
fn without_the_service_root_governs_alone_and_puts_the_clock_back() {
    let mut rig = Rig::start(Board::orin(), FIXED);
    is_governed(&rig);
    rig.process.signal(Signal::SIGTERM);
    assert!(rig.process.wait().success());
    assert_eq!(rig.board.limits(), FREE);
}

#[test]
fn a_service_that_is_stopped_from_the_start_holds_no_request_up() {
    let board = Board::orin();
    let service = board.service("");
    service.signal(Signal::SIGSTOP);
    let rig = Rig::start(board, FIXED);
    let (mut client, mut server) = rig.round_trip();
    // More events than the queue and the service's socket hold.
    for _ in 0..4000 {
        client.pass(POST, &mut server);
        server.pass(OK, &mut client);
    }
    service.signal(Signal::SIGCONT);
    is_governed(&rig);
}

#[test]
fn a_stream_outlives_the_service_and_the_next_service_governs() {
    let board = Board::orin();
    let mut service = board.service("");
    let rig = Rig::start(board, FIXED);
    let (mut client, mut server) = rig.ask(POST);
    rig.board.await_pin(612.0);
    service.signal(Signal::SIGKILL);
    service.wait();
    rig.board.await_limits(FREE);
    server.pass(OK, &mut client);
    rig.round_trip();

    let _service = rig.board.service("");
    is_governed(&rig);
}

#[test]
fn each_new_service_is_told_that_this_is_a_server() {
    let board = Board::empty();
    let socket = Governor::socket(&board);
    let rig = Rig::start(board, "");
    drop(Governor::accept(&socket));
    let mut governor = Governor::accept(&socket);
    rig.round_trip();
    assert_eq!(governor.arrival(), governor.answer().id);
}

#[test]
fn an_unprivileged_proxy_finds_a_service_that_starts_later() {
    let (board, server) = (Board::orin(), any_port());
    let set_mode = |path, mode| fs::set_permissions(board.path(path), Permissions::from_mode(mode));
    fs::create_dir_all(board.path("run")).unwrap();
    set_mode("", 0o755).and(set_mode("run", 0o555)).unwrap();
    let mut command = proxy_to(&board, server.local_addr().unwrap(), FIXED);
    if Uid::effective().is_root() {
        // The build's folder may be closed to others.
        let copy = Command::new("cp").arg(command.get_program()).arg(board.path("jetgov")).status();
        assert!(copy.unwrap().success());
        let mut as_nobody = Command::new(board.path("jetgov"));
        as_nobody.args(command.get_args()).uid(65534).gid(65534);
        command = as_nobody;
    }
    let process = board.spawn(&mut command);
    process.await_log("needs the service");
    let ends = Ends { server, proxy: address_of(&process) };
    ends.round_trip();

    set_mode("run", 0o755).unwrap();
    let _service = board.service("");
    set_mode("run/jetgov/jetgov.sock", 0o666).unwrap();
    process.await_log("the service is up");
    is_governed(&Rig { ends, process, board });
}

#[test]
fn a_bad_config_stops_no_traffic_and_a_later_service_governs() {
    let board = Board::orin();
    board.write("etc/jetgov/config.toml", "colour = 1");
    let rig = Rig::start(board, FIXED);
    rig.process.await_log("colour");
    rig.round_trip();
    assert_eq!(rig.board.limits(), FREE);

    rig.board.write("etc/jetgov/config.toml", "");
    let _service = rig.board.service("");
    is_governed(&rig);
}

#[test]
fn a_bad_model_stops_no_traffic() {
    let mut rig = Rig::start(Board::orin(), "--model missing.json");
    rig.process.await_log("runs ungoverned");
    rig.round_trip();
    rig.process.signal(Signal::SIGTERM);
    assert!(rig.process.wait().success());
}
