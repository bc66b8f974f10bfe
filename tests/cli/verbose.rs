//! `-v` says why each clock was chosen and which events were dropped; without it, neither is said.

use std::io::Write;
use std::os::unix::net::UnixStream;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Board, GPU};

const MALFORMED: &[u8] = b"{\"event\":\"step\",\"tokens\":\"many\"}\nnot json\n";

#[test]
fn run_explains_itself_with_or_without_the_service() {
    for with_service in [false, true] {
        let board = Board::orin();
        let _service = with_service.then(|| board.service(""));
        let (run, job) = board.start("run -v --fixed 816MHz --power-budget 30W");
        run.await_log("now at 816 MHz: this job's own clock is 816 MHz");
        board.draw(35.0);
        run.await_log("the power budget allows less");
        UnixStream::connect(&job.socket).unwrap().write_all(MALFORMED).unwrap();
        run.await_log("tokens");
        run.await_log("not json");
    }
}

#[test]
fn the_service_names_the_job_and_its_neighbours_part() {
    let board = Board::orin();
    let service = board.service("-v --fixed 612MHz");
    let mut job = board.lease(json!({}));
    service.await_log("job 0: now at 612 MHz");
    job.write_all(MALFORMED).unwrap();
    service.await_log("not json");
    let _neighbour = board.start("run --fixed 918MHz");
    service.await_log("but with the other jobs it comes to 918 MHz");
}

#[test]
fn without_it_the_log_keeps_to_what_an_owner_needs() {
    let board = Board::orin();
    let service = board.service("--fixed 612MHz");
    let mut job = board.lease(json!({}));
    job.write_all(MALFORMED).unwrap();
    drop(job);
    service.await_log("ended after");
    let log = service.log();
    assert!(!log.contains("now at") && !log.contains("not json"), "{log}");
}

#[test]
fn a_stopped_run_keeps_its_lease_however_much_there_is_to_explain() {
    let board = Board::orin();
    let _service = board.service("--fixed 918MHz");
    let (mut run, job) = board.start("run -v --json --fixed 612MHz");
    // The stopped run's own clock lapses whenever the service notices, so it must never lead.
    let _steady = board.start("run --fixed 714MHz");
    board.write(&format!("{GPU}/device/load"), 990);
    run.signal(Signal::SIGSTOP);
    for _ in 0..200 {
        let neighbour = board.lease(json!({}));
        board.await_pin(918.0);
        drop(neighbour);
        board.await_pin(714.0);
    }
    run.signal(Signal::SIGCONT);
    run.await_log("with the other jobs it comes to 918 MHz");
    job.signal(Signal::SIGTERM);
    run.wait();
    assert_eq!(serde_json::from_str::<Value>(&run.stdout()).unwrap()["governed"], true);
}
