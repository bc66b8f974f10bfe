//! The released binary meets this one. Their private protocol may differ, so a job need not be
//! governed; but it runs to its end, and the limits end as they were found.

use std::process::{Command, Stdio};

use nix::sys::signal::Signal;

use crate::events::START;
use crate::rig::{self, JOURNAL, STEP};
use crate::support::{Board, Job, Process, eventually};

/// Not the power mode's limits, which a jetgov that had lost track would put back.
const FOUND: (f64, f64) = (408.0, 1224.0);
const RUN: &str = "run --fixed 612MHz";
const JOB: &str = "echo $$ $JETGOV_SOCKET > job.new; mv job.new job; \
    until [ -e end ]; do sleep 0.02; done; exit 7";

fn board() -> Board {
    let board = Board::orin();
    board.set_limits(FOUND);
    board
}

/// As [`Board::command`], with the released binary.
fn released(board: &Board, line: &str) -> Command {
    let program =
        std::env::var_os("JETGOV_RELEASED").expect("JETGOV_RELEASED names a released binary");
    let (current, mut command) = (board.command(line), Command::new(program));
    command.args(current.get_args()).current_dir(board.path("")).stdin(Stdio::null());
    for (name, value) in current.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command
}

fn released_service(board: &Board) -> Process {
    let service = board.spawn(&mut released(board, "govern"));
    service.await_log("listening on");
    service
}

fn start(board: &Board, mut run: Command) -> (Process, Job) {
    (board.spawn(run.args(["--", "sh", "-c", JOB])), board.job())
}

#[track_caller]
fn assert_runs_to_its_end(board: &Board, mut run: Process, job: &Job) {
    // A job that is not governed may have no socket.
    if job.socket.exists() {
        rig::deliver(rig::connect(job), &[START, STEP, STEP]);
    }
    assert!(job.is_alive());
    board.write("end", "");
    assert_eq!(run.wait().code(), Some(7));
    board.await_limits(FOUND);
}

#[test]
#[ignore = "needs the released binary; .ci/release runs it"]
fn the_released_run_starts_under_this_service() {
    let board = board();
    let _service = board.service("");
    let (run, job) = start(&board, released(&board, RUN));
    assert_runs_to_its_end(&board, run, &job);
    assert_eq!(board.json("status")["service"], true);
}

#[test]
#[ignore = "needs the released binary; .ci/release runs it"]
fn the_service_is_upgraded_under_the_released_run() {
    let board = board();
    let mut old = released_service(&board);
    let (run, job) = start(&board, released(&board, RUN));
    board.await_pin(612.0);
    old.signal(Signal::SIGTERM);
    old.wait();

    // A refused connection is gone at once, but a stopped service leaves it there to be seen.
    let service = board.service("");
    service.signal(Signal::SIGSTOP);
    let folder = board.path("run/jetgov/").display().to_string();
    eventually("run dials the new service", || {
        let sockets = std::fs::read("/proc/net/unix").unwrap();
        let sockets = String::from_utf8_lossy(&sockets);
        let is_listener = |line: &str| line.split(' ').nth(3) == Some("00010000");
        sockets.lines().any(|line| line.contains(&folder) && !is_listener(line)).then_some(())
    });
    service.signal(Signal::SIGCONT);
    // It answers `run` first, which came first.
    assert_eq!(board.json("status")["service"], true);
    assert_runs_to_its_end(&board, run, &job);
}

#[test]
#[ignore = "needs the released binary; .ci/release runs it"]
fn this_run_starts_under_the_released_service() {
    let board = board();
    let _service = released_service(&board);
    let (run, job) = start(&board, board.command(RUN));
    assert_runs_to_its_end(&board, run, &job);
}

#[test]
#[ignore = "needs the released binary; .ci/release runs it"]
fn the_journal_of_a_killed_release_is_restored() {
    for repair in ["restore", "run --fixed 816MHz -- true"] {
        let board = board();
        let (mut run, _job) = start(&board, released(&board, RUN));
        board.await_pin(612.0);
        run.kill_with_its_guardian();
        assert_eq!(board.limits(), (612.0, 612.0));
        board.json(repair);
        assert!(board.limits() == FOUND && !board.path(JOURNAL).exists(), "{repair}");
    }
}

/// A package manager, a bug report and `jetgov_info` tell releases apart by this alone.
#[test]
fn the_binaries_the_python_package_and_the_changelog_name_one_version() {
    let (board, version) = (Board::empty(), env!("CARGO_PKG_VERSION"));
    for mut program in [board.command("--version"), board.daemon("--version")] {
        assert!(program.output().unwrap().stdout.ends_with(format!(" {version}\n").as_bytes()));
    }
    let python = include_str!("../../python/pyproject.toml");
    assert!(python.contains(&format!("\nversion = \"{version}\"\n")), "{python}");
    let newest = include_str!("../../CHANGELOG.md").lines().find_map(|it| it.strip_prefix("## "));
    assert_eq!(newest, Some(version));
}
