//! Servers under `run` and on the service's socket, on a fixture board.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{self, Board, FREE, eventually, stderr};

/// Reports requests that took `latency_s`, until `is_done`.
#[track_caller]
fn serve(stream: &mut UnixStream, latency_s: f64, what: &str, is_done: impl Fn() -> bool) {
    eventually(what, || {
        writeln!(stream, "{}", json!({"event": "request", "latency_s": latency_s})).unwrap();
        sleep(Duration::from_millis(20));
        is_done().then_some(())
    });
}

fn is_pinned_low(board: &Board) -> bool {
    let (min, max) = board.limits();
    min == max && max <= 612.0
}

#[test]
fn run_follows_the_latency_down_and_up_and_sums_it_up() {
    let board = Board::orin();
    let (mut run, job) = board.start("--json run --latency-target 200ms --latency-percentile 99");
    let mut stream = UnixStream::connect(&job.socket).unwrap();
    stream
        .write_all(b"{\"event\":\"request\"}\n{\"event\":\"request\",\"latency_s\":-1}\n")
        .unwrap();
    serve(&mut stream, 0.002, "the clock falls", || is_pinned_low(&board));
    serve(&mut stream, 0.5, "a warning", || run.log().contains("cannot be met"));
    assert_eq!(board.limits(), (1300.5, 1300.5));
    eventually("status tells of the miss", || {
        let status = String::from_utf8(board.output("status").stdout).unwrap();
        status
            .contains("\n  MISSED      p99 latency was 500 ms, over the target of 200 ms\n")
            .then_some(())
    });
    job.signal(Signal::SIGTERM);
    run.wait();
    assert_eq!(board.limits(), FREE);
    assert!(
        run.log().contains("p99 latency was 500 ms, over the target of 200 ms"),
        "{}",
        run.log()
    );
    assert!(run.log().contains("warning: served "), "{}", run.log());
    let served = &serde_json::from_str::<Value>(&run.stdout()).unwrap()["serving"];
    assert_eq!((&served["latency_s"], &served["latency_target_s"]), (&json!(0.5), &json!(0.2)));
}

#[test]
fn on_the_service_only_a_job_with_requests_is_a_server() {
    let board = Board::orin();
    board.write("etc/jetgov/config.toml", "latency_target = \"200ms\"\nfixed = \"714MHz\"\n");
    board.write(&format!("{}/device/load", support::GPU), 500);
    let _service = board.service("");
    let mut server = board.connect();
    serve(&mut server, 0.002, "the clock falls", || is_pinned_low(&board));
    let trainer = board.lease(json!({}));
    board.await_pin(714.0);
    serve(&mut server, 0.5, "the server wins", || board.limits() == (1300.5, 1300.5));
    board.await_pin(714.0);
    drop(trainer);
    board.await_limits(FREE);
}

#[test]
fn a_server_that_reports_nothing_is_pointed_to_the_proxy_while_it_runs() {
    let board = Board::orin();
    let (mut run, job) = board.start("run --latency-target 500ms");
    eventually("the advice", || run.log().contains("jetgov proxy").then_some(()));
    assert_eq!(board.limits(), FREE);
    job.signal(Signal::SIGTERM);
    run.wait();
}

#[test]
fn a_server_that_reports_its_own_tokens_has_them_summed_up() {
    let board = Board::orin();
    let (mut run, job) = board.start("--json run --first-token 1s --tokens-per-second 20");
    let mut stream = UnixStream::connect(&job.socket).unwrap();
    let request = json!({
        "event": "request", "latency_s": 4.5, "first_token_s": 0.5, "prompt_tokens": 7, "tokens": 41
    });
    writeln!(stream, "{request}\n{request}").unwrap();
    board.await_pin(1300.5);
    job.signal(Signal::SIGTERM);
    run.wait();
    let served = &serde_json::from_str::<Value>(&run.stdout()).unwrap()["serving"];
    assert_eq!((&served["tokens"], &served["prompt_tokens"]), (&json!(82), &json!(14)));
    assert_eq!(
        (&served["first_token_s"], &served["tokens_per_second"]),
        (&json!(0.5), &json!(10.0))
    );
    assert!(run.log().contains("10 tokens a second, under the target of 20"), "{}", run.log());
}

#[test]
fn a_bad_target_is_refused_with_a_reason() {
    let board = Board::orin();
    let refusals = [
        ("--latency-target 200", "200ms"),
        ("--first-token 1", "200ms"),
        ("--tokens-per-second 0", "20"),
        ("--latency-percentile 0.95", "99.9"),
        ("--latency-target 200ms --fixed 612MHz", "cannot be used with"),
    ];
    for (flag, example) in refusals {
        let output = board.output(&format!("govern --check {flag}"));
        assert!(!output.status.success() && stderr(&output).contains(example), "{output:?}");
    }
}

#[test]
#[ignore = "needs PyTorch and transformers in the Python that JETGOV_PYTHON names"]
fn a_real_model_is_served_on_loopback_below_the_top_clock() {
    const REQUESTS: usize = 150;
    let board = Board::orin();
    let mut command = board.command("--json run --latency-target 10s --");
    command.arg(std::env::var_os("JETGOV_PYTHON").expect("JETGOV_PYTHON names a Python"));
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/serve.py"));
    command.args(["--port", "0", "--requests", &REQUESTS.to_string()]).env("OMP_NUM_THREADS", "1");
    let mut run = board.spawn(command.env("CUDA_VISIBLE_DEVICES", ""));
    // Fetching the model can outlast `eventually`.
    let port: u16 = loop {
        let log = run.log();
        if let Some((port, _)) =
            log.split_once("http://127.0.0.1:").and_then(|(_, rest)| rest.split_once('/'))
        {
            break port.parse().unwrap();
        }
        assert_eq!(run.child.try_wait().unwrap(), None);
        sleep(Duration::from_millis(100));
    };
    let mut was_low = false;
    for _ in 0..REQUESTS {
        was_low |= is_pinned_low(&board);
        let (mut stream, mut answer) =
            (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
        stream.write_all(b"POST / HTTP/1.0\r\nContent-Length: 11\r\n\r\na fine film").unwrap();
        stream.read_to_string(&mut answer).unwrap();
        let (_, body) = answer.split_once("\r\n\r\n").unwrap();
        assert_eq!(serde_json::from_str::<Vec<f64>>(body).unwrap().len(), 128);
        sleep(Duration::from_millis(20));
    }
    assert!(run.wait().success() && was_low);
    assert_eq!(board.limits(), FREE);
    let served = &serde_json::from_str::<Value>(&run.stdout()).unwrap()["serving"];
    assert_eq!(served["requests"], REQUESTS);
    assert!((1e-4..10.0).contains(&served["latency_s"].as_f64().unwrap()));
}
