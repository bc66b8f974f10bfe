//! Panics, stalls and deaths of the job, in the middle of the work.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use serde_json::{Value, json};

use crate::support::{Board, FREE, Process, SLEEPER, eventually};

const SLOW_SWEEP: &str =
    "collect --out mine.csv --repeats 100 --warm-up 0s --settle 0s --window 100ms";

/// `command`, ready for [`panic_in`].
fn fragile(board: &Board, mut command: Command) -> Command {
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "tests/fixtures/panic.c", "-o"]).arg(board.path("panic.so"));
    assert!(compiler.status().unwrap().success());
    command.env("LD_PRELOAD", board.path("panic.so"));
    command
}

fn panic_in(process: &Process, board: &Board) {
    board.write("panic", "");
    process.await_log("panicked");
}

#[test]
#[cfg(target_env = "gnu")]
fn after_a_panic_run_frees_the_clock_and_still_exits_as_its_job_does() {
    for (with_service, at_start) in [(false, false), (true, false), (false, true), (true, true)] {
        let board = Board::orin();
        let _service = with_service.then(|| board.service(""));
        let script = "touch ready; until [ -e stop ]; do sleep 0.01; done; exit 7";
        if at_start {
            board.write("panic-at-start", "");
        }
        let mut run =
            fragile(&board, board.command("run --json --fixed 612MHz -- env -u LD_PRELOAD sh -c"));
        let mut run = board.spawn(run.arg(script));
        eventually("the job starts", || board.path("ready").exists().then_some(()));
        if at_start {
            run.await_log("panicked");
        } else {
            board.await_pin(612.0);
            panic_in(&run, &board);
        }
        board.await_limits(FREE);
        board.write("stop", "");
        assert_eq!(run.wait().code(), Some(7));
        let summary: Value = serde_json::from_str(&run.stdout()).unwrap();
        assert_eq!(summary["governed"], false, "{summary}");
    }
}

#[test]
#[cfg(target_env = "gnu")]
fn a_panic_in_collect_keeps_the_rows_and_the_job() {
    let board = Board::orin();
    let mut collect = board.spawn(fragile(&board, board.command(SLOW_SWEEP)).args(SLEEPER));
    let job = board.job();
    let _training = job.train(json!({}));
    collect.await_log(" 2/");
    panic_in(&collect, &board);
    board.await_limits(FREE);
    assert!(job.is_alive() && board.rows("mine.csv").len() >= 2);
    job.signal(Signal::SIGTERM);
    assert!(!collect.wait().success());
}

#[test]
#[cfg(target_env = "gnu")]
fn a_panic_in_the_service_frees_the_clock_and_leaves_the_job() {
    let board = Board::orin();
    let mut service = board.spawn(&mut fragile(&board, board.daemon("")));
    service.await_log("listening on");
    let (run, job) = board.start("run --fixed 612MHz");
    panic_in(&service, &board);
    assert!(!service.wait().success());
    board.await_limits(FREE);
    run.await_log("the service has stopped");
    assert!(job.is_alive());
}

#[test]
fn a_sweep_whose_job_is_killed_keeps_its_rows() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGKILL] {
        let board = Board::orin();
        let (mut collect, job) = board.start(SLOW_SWEEP);
        let _training = job.train(json!({}));
        collect.await_log(" 2/");
        job.signal(signal);
        assert!(!collect.wait().success() && collect.log().contains("see its output above"));
        assert!(board.limits() == FREE && board.rows("mine.csv").len() >= 2);
    }
}

#[test]
fn the_guardian_outlives_a_kill_of_the_whole_process_group() {
    let board = Board::orin();
    let (run, _job) = board.start("run --fixed 612MHz");
    assert_eq!(board.limits(), (612.0, 612.0));
    killpg(run.pid(), Signal::SIGKILL).unwrap();
    board.await_limits(FREE);
}

/// The line with which `run` asks for its clock, as a stand-in for the service hears it.
fn overheard_request(line: &str) -> String {
    let board = Board::orin();
    board.write("run/jetgov/placeholder", "");
    let listener = UnixListener::bind(board.path("run/jetgov/jetgov.sock")).unwrap();
    let _run = board.spawn(board.command(line).args(SLEEPER));
    let mut first_lines = listener
        .incoming()
        .map(|stream| BufReader::new(stream.unwrap()).lines().next().unwrap().unwrap());
    first_lines.find(|line| line.contains("Open")).unwrap() + "\n"
}

#[test]
fn a_command_that_never_reads_is_dropped_and_the_others_are_served() {
    let request = overheard_request("run --fixed 918MHz");
    let board = Board::orin();
    let _service = board.service("");
    let _other = board.start("run --fixed 612MHz");
    let mut deaf = board.connect();
    deaf.set_write_timeout(Some(Duration::from_secs(40))).unwrap();
    deaf.write_all(request.as_bytes()).unwrap();
    board.await_pin(918.0);
    let refusal = (0..1_000_000).find_map(|_| deaf.write_all(request.as_bytes()).err());
    assert_ne!(refusal.unwrap().kind(), std::io::ErrorKind::WouldBlock, "the service has stalled");
    board.await_pin(612.0);
}

/// As when a slow card holds up the writing of a row: the steps of that time are heard all at once.
#[test]
fn a_stall_of_collect_does_not_make_a_clock_look_fast() {
    let board = Board::orin();
    let (collect, job) =
        board.start("collect --out mine.csv --warm-up 0s --settle 500ms --window 300ms");
    let _training = job.train(json!({}));
    collect.await_log(" 1/");
    collect.signal(Signal::SIGSTOP);
    std::thread::sleep(Duration::from_secs(3));
    collect.signal(Signal::SIGCONT);
    collect.await_log(" 2/");
    // No step takes under 10 ms; the margin is for a busy machine.
    let row = &board.rows("mine.csv")[1];
    let number = |column: &str| row[column].parse::<f64>().unwrap();
    assert!(number("time_s") / number("steps") > 0.003, "{row:?}");
}
