//! `govern` and its socket.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{self, Board, FREE, GPU, eventually, stderr};

fn decoder() -> serde_json::Value {
    json!({"architecture": "decoder"})
}

#[test]
fn each_connection_is_a_lease_and_the_highest_clock_wins() {
    let board = Board::orin();
    let _service = board.service("");
    assert_eq!(board.limits(), FREE);
    let first = board.lease(decoder());
    board.await_pin(510.0);
    let featureless = board.lease(json!({}));
    board.await_pin(714.0);
    let (mut run, job) = board.start("run --fixed 918MHz");
    assert_eq!(board.limits(), (918.0, 918.0));
    let status = board.json("status");
    assert_eq!(
        (&status["service"], &status["jobs"], &status["pinned_hz"]),
        (&json!(true), &json!(3), &json!(918_000_000))
    );

    job.signal(Signal::SIGKILL);
    run.wait();
    assert_eq!(board.limits(), (714.0, 714.0));
    drop(featureless);
    board.await_pin(510.0);
    drop(first);
    board.await_limits(FREE);
}

#[test]
fn run_sends_its_model_and_else_gets_the_services_defaults() {
    let board = Board::orin();
    let _service = board.service("--fixed 816MHz --min-clock 408MHz");
    assert_eq!(board.json("run -- true")["gpu_hz"], 816_000_000);
    assert_eq!(board.json("run --fixed 306MHz -- true")["gpu_hz"], 408_000_000);
    board.write("one.csv", "workload,gpu_hz,energy_j\na,612000000,2\na,1020000000,1\n");
    board.json("train one.csv --out one.json");
    assert_eq!(board.json("run --model one.json -- true")["gpu_hz"], 1_020_000_000);
}

#[test]
fn a_reload_keeps_the_job_and_a_bad_config_keeps_the_old_one() {
    let board = Board::orin();
    let service = board.service("");
    let _lease = board.lease(decoder());
    board.await_pin(510.0);
    board.write("one.csv", "workload,gpu_hz,energy_j\na,612000000,2\na,1020000000,1\n");
    board.json("train one.csv --out one.json");
    board.write("etc/jetgov/config.toml", "\u{feff}model = “../../one.json”\r\n");
    service.signal(Signal::SIGHUP);
    board.await_pin(1020.0);

    for (config, cause) in [
        ("modle = 'x'", "unknown field `modle`"),
        ("fixed = 612", "write it with a unit"),
        ("model = 'absent.json'", "absent.json"),
    ] {
        board.write("etc/jetgov/config.toml", config);
        assert!(stderr(&board.output("govern --check")).contains(cause));
        service.signal(Signal::SIGHUP);
        service.await_log(cause);
        assert_eq!(board.limits(), (1020.0, 1020.0));
    }
}

#[test]
fn whatever_stops_the_service_the_clock_is_back_and_run_reconnects() {
    let board = Board::orin();
    let mut service = board.service("");
    let (run, job) = board.start("run");
    let _training = job.train(decoder());
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGKILL, Signal::SIGABRT] {
        board.await_pin(510.0);
        service.signal(signal);
        service.wait();
        board.await_limits(FREE);
        run.await_log("the service has stopped");
        service = board.service("");
    }
    board.await_pin(510.0);
    assert!(job.is_alive());
}

#[test]
fn a_frozen_service_does_not_hold_up_the_job() {
    let board = Board::orin();
    let service = board.service("");
    service.signal(Signal::SIGSTOP);
    let output = board.output("run -- echo ran");
    assert!(output.status.success() && output.stdout == b"ran\n");
    assert!(stderr(&output).contains("does not answer"), "{output:?}");
}

#[test]
fn a_second_service_is_refused_and_the_first_goes_on() {
    let board = Board::orin();
    let service = board.service("");
    let second = board.output("govern");
    assert!(stderr(&second).contains(&format!("already running, as process {}", service.pid())));
    let _lease = board.lease(decoder());
    board.await_pin(510.0);
}

#[test]
fn the_node_may_come_late_and_vanish() {
    let board = Board::orin();
    let (node, away) = (board.path(GPU), board.path("away"));
    fs::rename(&node, &away).unwrap();
    let service = board.service("");
    let lease = board.lease(decoder());
    service.await_log("not governed: no GPU devfreq node");
    fs::rename(&away, &node).unwrap();
    board.await_pin(510.0);

    fs::rename(&node, &away).unwrap();
    drop(lease);
    service.await_log("the clock is not back yet");
    fs::rename(&away, &node).unwrap();
    board.await_limits(FREE);
}

#[test]
fn the_socket_is_for_the_group_alone_and_has_the_hook_beside_it() {
    let board = Board::orin();
    let socket = || fs::metadata(board.path("run/jetgov/jetgov.sock")).unwrap();
    let service = board.service("");
    assert_eq!(socket().permissions().mode() & 0o777, 0o600);
    drop(service);
    let group = nix::unistd::getgid().as_raw();
    board.write("etc/group", format!("video:x:44:\njetgov:x:{group}:ada\n"));
    let _service = board.service("");
    assert_eq!((socket().permissions().mode() & 0o777, socket().gid()), (0o660, group));
    assert_eq!(
        board.read("run/jetgov/hook/sitecustomize.py"),
        include_str!("../../python/boot/sitecustomize.py")
    );
}

#[test]
fn a_thousand_bad_clients_do_not_keep_a_good_one_waiting() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
    let board = Board::orin();
    let service = board.service("");
    let endless = vec![b'x'; 60_000];
    let endless_private = [b"{\"jetgov\":".as_slice(), &[b'1'; 100_000]].concat();
    let habits: [&[u8]; 6] = [
        b"",
        b"\xff\x00garbage\n[1]\n",
        b"{\"event\":\"sta",
        &endless,
        &endless_private,
        &jetgov_daemon::protocol::encode(&"Status"),
    ];
    let rabble = Vec::from_iter((0..1000).map(|index| {
        let mut client = board.connect();
        client.write_all(habits[index % habits.len()]).unwrap();
        client
    }));
    let mut good = board.connect();
    good.write_all(b"garbage first\n").unwrap();
    support::start(&mut good, &decoder());
    board.await_pin(510.0);
    assert_eq!(board.json("status")["jobs"], 1);

    // 26 MB of unfinished lines were sent, of which the service may keep 4.
    let status = fs::read_to_string(format!("/proc/{}/status", service.pid())).unwrap();
    let heap_kb = status.lines().find_map(|line| {
        line.strip_prefix("RssAnon:")?.split_whitespace().next()?.parse::<u32>().ok()
    });
    assert!(heap_kb.unwrap() < 12_000, "{status}");
    drop((rabble, good));
    board.await_limits(FREE);
}

#[test]
fn a_thousand_jobs_are_served_and_do_not_flood_the_log() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
    let board = Board::orin();
    let service = board.service("");
    let jobs = Vec::from_iter((0..1000).map(|_| board.lease(decoder())));
    eventually("all are leases", || (board.json("status")["jobs"] == 1000).then_some(()));
    drop(jobs);
    board.await_limits(FREE);
    assert!(service.log().lines().count() < 200);
}

#[test]
fn jetgov_govern_is_the_same_service() {
    let board = Board::orin();
    let mut service = board.spawn(&mut board.command("govern --fixed 612MHz"));
    service.await_log("listening on");
    let _job = board.lease(json!({}));
    board.await_pin(612.0);
    let second = board.daemon("").output().unwrap();
    assert!(stderr(&second).contains("already running"), "{second:?}");
    service.signal(Signal::SIGKILL);
    service.wait();
    board.await_limits(FREE);
}
