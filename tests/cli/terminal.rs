//! `run` and `collect` on a terminal that is typed at, or closed.

use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};

use nix::pty::PtyMaster;
use nix::sys::signal::Signal;
use rustix::termios::{Winsize, tcgetwinsize, tcsetwinsize};
use serde_json::json;

use crate::support::{self, Board, FREE, QUICK, SLEEPER, eventually, new_terminal};

/// Starts `jetgov` behind `prefix` as a new terminal's leader. Dropping the master hangs up.
fn on_terminal(prefix: &[&str], jetgov: &mut Command) -> (PtyMaster, Child) {
    let (master, slave) = new_terminal();
    let terminal = || slave.try_clone().unwrap();
    let mut command = Command::new("setsid");
    support::hear_signals(&mut command)
        .arg("--ctty")
        .args(prefix)
        .arg(jetgov.get_program())
        .args(jetgov.get_args());
    command.current_dir(jetgov.get_current_dir().unwrap()).env_remove("SUDO_UID");
    let child = command.stdin(terminal()).stdout(terminal()).stderr(terminal()).spawn().unwrap();
    (master, child)
}

fn exit(child: &mut Child) -> ExitStatus {
    eventually("jetgov exits", || child.try_wait().unwrap())
}

#[test]
fn closing_the_terminal_ends_the_job_as_it_would_alone_and_frees_the_clock() {
    for line in ["run", "collect --out mine.csv --warm-up 0s --settle 1h"] {
        let board = Board::orin();
        let (terminal, mut jetgov) = on_terminal(&[], board.command(line).args(SLEEPER));
        let job = board.job();
        let _training = job.train(json!({}));
        drop(terminal);
        assert_eq!(exit(&mut jetgov).signal(), Some(Signal::SIGHUP as i32));
        assert!(!job.is_alive() && board.limits() == FREE);
    }
}

#[test]
fn a_sweep_outlasts_its_terminal_if_told_to_ignore_that() {
    // nohup moves the output to a file; a shell's trap leaves it on the dead terminal.
    for prefix in [&["nohup"][..], &["sh", "-c", "trap '' HUP; exec \"$@\"", "sh"]] {
        let board = Board::orin();
        let mut collect = board.command(&format!("collect --end-job --out mine.csv {QUICK}"));
        let (terminal, mut collect) = on_terminal(prefix, collect.args(SLEEPER));
        let job = board.job();
        drop(terminal);
        let _training = job.train(json!({}));
        assert!(exit(&mut collect).success() || prefix != ["nohup"]);
        assert_eq!((board.rows("mine.csv").len(), board.limits()), (12, FREE));
    }
}

#[test]
fn ctrl_c_reaches_the_job_once_and_its_keyboard_still_works() {
    let board = Board::orin();
    let script = "trap 'echo caught >> seen' INT; touch ready; \
        until read -r word; do :; done; echo $word >> seen";
    let (mut terminal, mut run) =
        on_terminal(&[], board.command("run --fixed 612MHz -- sh -c").arg(script));
    eventually("the trap is set", || board.path("ready").exists().then_some(()));
    terminal.write_all(b"\x03").unwrap();
    eventually("the job has it", || board.read("seen").contains("caught").then_some(()));
    assert_ne!(board.limits(), FREE);
    terminal.write_all(b"typed\n").unwrap();
    assert!(exit(&mut run).success());
    assert_eq!((&*board.read("seen"), board.limits()), ("caught\ntyped\n", FREE));
}

#[test]
fn under_progress_a_job_still_has_a_terminal_of_the_right_size_and_the_same_bytes() {
    let script = r"test -t 1 && test -t 2 && stty size <&1; printf '\033[31mstep 1\r'; printf 'step 2\n' >&2
        touch ready; read -r word; until [ $(stty size <&2 | cut -d' ' -f2) = 99 ]; do sleep 0.02; done; echo $word";
    let outputs = ["", r"--progress step.(\d+)"].map(|flags| {
        let board = Board::orin();
        let mut command = board.command(&format!("run --fixed 612MHz {flags} -- sh -c"));
        let (mut terminal, mut run) = on_terminal(&[], command.arg(script));
        eventually("the job waits", || board.path("ready").exists().then_some(()));
        let size = Winsize { ws_row: 20, ws_col: 99, ws_xpixel: 0, ws_ypixel: 0 };
        tcsetwinsize(&terminal, size).unwrap();
        let mut output = Vec::new();
        while !output.ends_with(b"step 2\r\n") {
            let mut byte = [0];
            terminal.read_exact(&mut byte).unwrap();
            output.extend(byte);
        }
        terminal.write_all(b"typed\n").unwrap();
        assert!(exit(&mut run).success());
        let _ = terminal.read_to_end(&mut output);
        let output = String::from_utf8(output).unwrap();
        String::from_iter(output.split_inclusive('\n').filter(|line| !line.contains("jetgov:")))
    });
    assert_eq!(outputs[0], "0 0\r\n\x1b[31mstep 1\rstep 2\r\ntyped\r\ntyped\r\n");
    assert_eq!(outputs[1], outputs[0]);
}

#[test]
fn a_resize_from_before_the_relay_listens_still_reaches_the_job() {
    let board = Board::orin();
    let (_screen, terminal) = new_terminal();
    let (stand_in, jobs_end) = new_terminal();
    tcsetwinsize(&terminal, Winsize { ws_row: 20, ws_col: 99, ws_xpixel: 0, ws_ypixel: 0 })
        .unwrap();
    let mut command = board.command(r"relay -- no.sock step.(\d+)");
    command.stdin(OwnedFd::from(stand_in)).stdout(terminal).process_group(0);
    let mut relay = command.spawn().unwrap();
    eventually("the job has the size", || {
        (tcgetwinsize(&jobs_end).unwrap().ws_col == 99).then_some(())
    });
    drop(jobs_end);
    assert!(exit(&mut relay).success());
}

#[test]
fn monitor_redraws_its_graphs_and_jobs_within_the_terminal() {
    let board = Board::orin();
    let (_run, _job) = board.start("run --fixed 612MHz");
    let (mut terminal, mut monitor) =
        on_terminal(&[], &mut board.command("monitor --interval 50ms"));
    tcsetwinsize(&terminal, Winsize { ws_row: 20, ws_col: 50, ws_xpixel: 0, ws_ypixel: 0 })
        .unwrap();
    let mut seen = Vec::new();
    let picture = eventually("a picture with the job is drawn over", || {
        let mut bytes = [0; 4096];
        let count = terminal.read(&mut bytes).unwrap();
        seen.extend(&bytes[..count]);
        let text = String::from_utf8_lossy(&seen);
        let pictures = Vec::from_iter(text.split("\x1b[J\r\n"));
        let [_, _, .., before, picture, _] = pictures[..] else { return None };
        let picture = picture.strip_prefix(&format!("\x1b[{}F", before.lines().count())).unwrap();
        picture.contains("612 MHz: fixed").then(|| picture.replace("\x1b[K", ""))
    });
    assert!(picture.contains("Power 14.0 W") && picture.contains("1300 MHz ┤"), "{picture}");
    assert!(picture.chars().any(|cell| ('\u{2801}'..='\u{28ff}').contains(&cell)), "{picture}");
    assert!(picture.lines().count() < 20 && picture.lines().all(|it| it.chars().count() < 50));
    drop(terminal);
    exit(&mut monitor);
}
