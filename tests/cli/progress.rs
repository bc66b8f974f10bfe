//! `--progress`, for jobs that only print a counter. terminal.rs has it on a terminal.

use std::process::Stdio;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::{Board, FREE, QUICK, eventually, stderr};

const PATTERN: &str = r"--progress step.(\d+)";
/// Counts in threes until there is a file named stop.
const COUNTING: &str = "n=0; until [ -e stop ]; do n=$((n + 3)); printf '\\rstep %d' $n >&2; sleep 0.02; done; touch done";

#[test]
fn the_output_stays_as_it_was_and_its_steps_are_counted() {
    let script = r"printf 'step 1\n\377'; echo aside >&2; sleep 0.3; echo step 5; exit 3";
    let board = Board::orin();
    let run = |flags| {
        board.command(&format!("run {flags} {PATTERN} -- sh -c")).arg(script).output().unwrap()
    };
    let output = run("");
    assert_eq!((&*output.stdout, output.status.code()), (&b"step 1\n\xffstep 5\n"[..], Some(3)));
    assert!(stderr(&output).contains("aside\n"));
    let summary: Value = serde_json::from_slice(&run("--json").stdout).unwrap();
    assert_eq!(summary["steps"], 5);
}

#[test]
fn a_job_is_refined_by_its_counter_and_outlives_jetgov() {
    let board = Board::orin();
    let mut run = board.spawn(board.command(&format!("run {PATTERN} -- sh -c")).arg(COUNTING));
    run.await_log("checking that on the job");
    run.signal(Signal::SIGKILL);
    run.wait();
    board.await_limits(FREE);
    let length = run.log().len();
    eventually("the job writes on", || (run.log().len() > length + 50).then_some(()));
    board.write("stop", "");
    eventually("the job ends well", || board.path("done").exists().then_some(()));
}

#[test]
fn the_first_step_of_each_epoch_counts() {
    let board = Board::orin();
    for counts in ["1 2 3", "0 1 2"] {
        let script = format!("for n in {counts} {counts}; do echo step $n; sleep 0.02; done");
        let mut run = board.command(&format!("run --json {PATTERN} -- sh -c"));
        let summary: Value =
            serde_json::from_slice(&run.arg(script).output().unwrap().stdout).unwrap();
        assert_eq!(summary["steps"], 6, "{counts}");
    }
}

#[test]
fn collect_sweeps_such_a_job() {
    let board = Board::orin();
    let mut collect =
        board.command(&format!("collect --end-job --out mine.csv {QUICK} {PATTERN} -- sh -c"));
    assert!(board.spawn(collect.arg(COUNTING)).wait().success());
    assert_eq!(board.rows("mine.csv").len(), 12);
}

#[test]
fn a_pattern_that_is_wrong_or_never_matches_is_named() {
    let board = Board::orin();
    assert!(stderr(&board.output(r"run --progress step.(\d+ -- true")).contains("unclosed group"));
    assert!(
        stderr(&board.output(&format!("run {PATTERN} -- echo hi"))).contains("no rising count")
    );
}

#[test]
fn a_full_disk_does_not_kill_the_job_and_a_closed_pipe_does_as_before() {
    let board = Board::orin();
    let (_, closed) = std::io::pipe().unwrap();
    let full = std::fs::File::create("/dev/full").unwrap();
    for (stdout, last, is_fine) in [(Stdio::from(full), 5, true), (closed.into(), 5000, false)] {
        let mut command = board.command(&format!("run {PATTERN} -- sh -c"));
        command.arg(format!("for n in $(seq {last}); do echo step $n; sleep 0.05; done"));
        assert_eq!(command.stdout(stdout).output().unwrap().status.success(), is_fine);
    }
}
