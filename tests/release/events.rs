//! The lines that a job sends, as they are written in docs/formats.md.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};

use crate::rig::{self, PHASED, REQUEST, STEP, STREAMED, orin_with, send};
use crate::support::{Board, FREE, eventually};

pub const START: &str = concat!(
    r#"{"event":"start","new":1,"workload":{"architecture":"decoder","params":14000000,"#,
    r#""trainable_params":9000,"layers":6,"hidden_size":128,"batch_size":4,"seq_len":24,"#,
    r#""precision":"bf16","model":"pythia","task":"sst2","colour":"red"}}"#
);
const BARE_STEP: &str = r#"{"event":"step"}"#;
const PAUSE: &str = r#"{"event":"pause"}"#;
const ARRIVAL: &str = r#"{"event":"arrival"}"#;
const BARE_REQUEST: &str = r#"{"event":"request"}"#;
const IGNORED: [&str; 4] = [r#"{"event":"dance","tokens":5}"#, r#"{"tokens":5}"#, "not JSON", ""];
const BY_THE_TREE: &str = "--model model-v1.json --no-refine";

/// The row is of the job that sent [`START`], and of steps of 100 tokens.
#[track_caller]
pub fn assert_describes_the_job(row: &BTreeMap<String, String>) {
    let columns = "architecture params trainable_params layers hidden_size batch_size seq_len \
        precision model task";
    let cells = Vec::from_iter(columns.split(' ').map(|column| row[column].as_str()));
    assert_eq!(cells.join(" "), "decoder 14000000 9000 6 128 4 24 bf16 pythia sst2");
    assert_eq!(row["tokens"], format!("{}00", row["steps"]));
}

/// A private socket is read by the command, which passes the events on if there is a service.
fn alone_and_through_the_service(test: impl Fn(&Board)) {
    for with_service in [false, true] {
        let board = orin_with(&["model-v1.json"]);
        let _service = with_service.then(|| board.service(""));
        test(&board);
    }
}

fn assert_each_start_replaces_the_last(board: &Board, stream: &UnixStream) {
    send(stream, &IGNORED);
    send(stream, &[START]);
    board.await_pin(306.0);
    send(stream, &[r#"{"event":"start","workload":{"architecture":"decoder"}}"#]);
    board.await_pin(510.0);
}

#[test]
fn start_describes_the_job_on_both_sockets() {
    alone_and_through_the_service(|board| {
        let (_run, job) = board.start(&format!("run {BY_THE_TREE}"));
        assert_each_start_replaces_the_last(board, &rig::connect(&job));
    });
    let board = orin_with(&["model-v1.json"]);
    let _service = board.service(BY_THE_TREE);
    assert_each_start_replaces_the_last(&board, &board.connect());
    board.await_limits(FREE);
}

#[test]
fn run_counts_steps_and_their_tokens() {
    alone_and_through_the_service(|board| {
        let count = |lines: &[&str]| {
            let summary = rig::run(board, "--fixed 612MHz", &[&IGNORED, lines].concat());
            json!([summary["steps"], summary["tokens"]])
        };
        let with_more = r#"{"tokens":4096,"loss":[0.5],"event":"step"}"#;
        assert_eq!(count(&[STEP, PAUSE, with_more]), json!([2, 4196]));
        assert_eq!(count(&[BARE_STEP, r#"{"event":"step","tokens":"many"}"#]), json!([2, null]));
    });
}

#[test]
fn run_counts_requests_and_their_latency() {
    alone_and_through_the_service(|board| {
        let serving = |lines: &[&str]| rig::run(board, "--fixed 612MHz", lines)["serving"].take();
        assert_eq!(serving(&IGNORED), json!(null));
        assert_eq!(serving(&[ARRIVAL])["requests"], 0);
        let served = serving(&[ARRIVAL, REQUEST, BARE_REQUEST]);
        assert_eq!(served["requests"], 2);
        assert!((0.5..=0.505).contains(&served["latency_s"].as_f64().unwrap()), "{served}");
    });
}

#[test]
fn the_step_after_a_pause_is_not_measured() {
    alone_and_through_the_service(|board| {
        board.set_limits((306.0, 408.0));
        let lines = [STEP, STEP, STEP, STEP, PAUSE, r#"{"event":"step","tokens":7}"#];
        rig::collect(board, "--out mine.csv", &[START], &lines);
        let rows = board.rows("mine.csv");
        assert!(!rows.is_empty());
        rows.iter().for_each(assert_describes_the_job);
    });
}

#[test]
fn phases_are_measured_under_their_names() {
    alone_and_through_the_service(|board| {
        board.set_limits((306.0, 408.0));
        rig::collect(board, "--phases --out p.csv", &[], &PHASED);
        let rows = board.rows("p.csv");
        assert_eq!([&rows[0]["phase"], &rows[1]["phase"]], ["load", "forward"]);
    });
}

#[test]
fn on_the_service_any_event_opens_a_lease_and_nothing_else_does() {
    let board = Board::orin();
    let _service = board.service("--fixed 612MHz");
    let await_jobs = |count: u8, what: &str| {
        eventually(&format!("{count} jobs, for {what}"), || {
            (board.json("status")["jobs"] == count).then_some(())
        });
    };
    let stranger = board.connect();
    send(&stranger, &IGNORED);
    let bare_start = r#"{"event":"start"}"#;
    for line in [bare_start, STEP, BARE_STEP, PAUSE, PHASED[0], ARRIVAL, REQUEST, BARE_REQUEST] {
        let lease = board.connect();
        send(&lease, &[line]);
        await_jobs(1, line);
        drop(lease);
        await_jobs(0, line);
    }
    send(&stranger, &[STEP]);
    board.await_pin(612.0);
}

#[test]
fn on_the_service_an_arrival_or_a_request_makes_a_server() {
    let board = Board::orin();
    board.write("etc/jetgov/config.toml", "fixed = '408MHz'\nlatency_target = '200ms'");
    let _service = board.service("--metrics jetgov.prom");
    for line in [ARRIVAL, REQUEST] {
        let lease = board.lease(json!({}));
        board.await_pin(408.0);
        send(&lease, &[line]);
        eventually("the target outranks the clock", || (board.limits().1 > 408.0).then_some(()));
        drop(lease);
        board.await_limits(FREE);
    }
    let sum = "jetgov_request_latency_seconds_sum 0.5\n";
    eventually(sum, || board.read("jetgov.prom").contains(sum).then_some(()));
}

#[test]
fn run_counts_the_tokens_of_passes_and_steps_by_the_batch() {
    alone_and_through_the_service(|board| {
        let count = |lines: &[&str]| {
            let summary = rig::run(board, "--fixed 612MHz", lines);
            json!([summary["steps"], summary["tokens"]])
        };
        let pass = r#"{"event":"pass","rows":32,"tokens":4096,"time_s":0.152}"#;
        assert_eq!(count(&[pass, pass, BARE_STEP]), json!([1, 8192]));
        assert_eq!(count(&[r#"{"event":"step","count":5}"#]), json!([5, null]));
    });
}

#[test]
fn start_says_how_far_the_job_has_come() {
    let board = Board::orin();
    let _service = board.service("--fixed 612MHz");
    let lease = board.connect();
    send(
        &lease,
        &[r#"{"event":"start","total_steps":50,"steps_done":20,"closing_steps":3}"#, STEP],
    );
    eventually("step 21 of 50", || {
        let job = board.json("status")["running"][0].take();
        (job["steps"] == 21 && job["total_steps"] == 50).then_some(())
    });
}

#[test]
fn run_counts_a_servers_tokens_and_frames_and_not_what_was_withdrawn() {
    alone_and_through_the_service(|board| {
        let serving = |lines: &[&str]| rig::run(board, "--fixed 612MHz", lines)["serving"].take();
        assert_eq!(serving(&[r#"{"event":"serving"}"#])["requests"], 0);
        let withdrawn = [r#"{"event":"arrival","id":6}"#, r#"{"event":"withdrawal","id":6}"#];
        let served = serving(&[&withdrawn[..], &STREAMED].concat());
        let counts = ["requests", "tokens", "prompt_tokens"].map(|key| &served[key]);
        assert_eq!(json!(counts), json!([1, 11, 30]));
        for (key, value) in [("first_token_s", 0.25), ("tokens_per_second", 40.0)] {
            assert!((served[key].as_f64().unwrap() / value - 1.0).abs() < 0.02, "{served}");
        }
        let frame = r#"{"event":"request","latency_s":0.01,"fps":30}"#;
        assert_eq!(rig::run(board, "", &[frame])["serving"]["fps_target"], 30.0);
    });
}

#[test]
fn a_subscriber_is_sent_gauges() {
    alone_and_through_the_service(|board| {
        let (_run, job) = board.start("run --fixed 612MHz");
        let stream = rig::connect(&job);
        stream.set_read_timeout(Some(std::time::Duration::from_secs(90))).unwrap();
        send(&stream, &[r#"{"event":"subscribe"}"#]);
        let line = BufReader::new(&stream).lines().next().unwrap().unwrap();
        let gauges: Value = serde_json::from_str(&line).unwrap();
        assert_eq!(json!([gauges["event"], gauges["gpu_hz"]]), json!(["gauges", 612_000_000]));
        assert!(gauges["energy_j"].is_number() && gauges["power_w"].is_number(), "{gauges}");
    });
}

#[test]
fn overwrite_has_the_job_ended() {
    let board = Board::orin();
    let (mut collect, job) = board.start("collect --end-job --out mine.csv");
    send(&rig::connect(&job), &[r#"{"event":"overwrite","path":"/out/best.pt"}"#]);
    assert_eq!((collect.wait().code(), job.is_alive()), (Some(1), false));
    assert!(collect.log().contains("/out/best.pt"));
}
