//! SIGKILL for each process of jetgov in turn. The job lives on, and its output still arrives.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Board, child_named, eventually, is_alive, new_terminal};

const PROGRESS: &str = r"--progress step.(\d+)";
/// It prints a step for each line that it is given, so nothing is on its way during a kill.
const ECHO: &str = "while read -r n; do echo step $n; done; echo last words";

/// jetgov with that job, which writes to a pipe or to a terminal.
struct Echoing {
    jetgov: Child,
    output: BufReader<File>,
    steps: u32,
}

impl Echoing {
    fn start(board: &Board, line: &str, on_terminal: bool) -> Self {
        let (reader, writer): (OwnedFd, OwnedFd) = if on_terminal {
            let (master, slave) = new_terminal();
            (master.into(), slave.into())
        } else {
            std::io::pipe().map(|(reader, writer)| (reader.into(), writer.into())).unwrap()
        };
        let mut command = board.command(&format!("{line} -- sh -c"));
        command.arg(ECHO).process_group(0).stdin(Stdio::piped());
        let jetgov = command.stderr(writer.try_clone().unwrap()).stdout(writer).spawn().unwrap();
        let mut echoing = Self { jetgov, output: BufReader::new(reader.into()), steps: 0 };
        echoing.step();
        echoing
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.jetgov.id() as i32)
    }

    fn step(&mut self) {
        self.steps += 1;
        writeln!(self.jetgov.stdin.as_ref().unwrap(), "{}", self.steps).unwrap();
        self.await_line(&format!("step {}", self.steps));
    }

    #[track_caller]
    fn await_line(&mut self, text: &str) {
        let mut lines = (&mut self.output).lines().map_while(Result::ok);
        assert!(lines.any(|line| line.contains(text)), "{text:?} never arrived");
    }

    fn outlive(&mut self, victim: Pid) {
        kill(victim, Signal::SIGKILL).unwrap();
        eventually("it dies", || (!is_alive(victim)).then_some(()));
        self.step();
    }

    /// Gives jetgov's exit code.
    fn finish(mut self) -> Option<i32> {
        drop(self.jetgov.stdin.take());
        self.await_line("last words");
        self.jetgov.wait().unwrap().code()
    }
}

#[test]
fn a_job_outlives_its_relay_and_the_standby_as_often_as_they_are_killed() {
    for on_terminal in [false, true] {
        let board = Board::orin();
        let mut job =
            Echoing::start(&board, &format!("run --fixed 612MHz {PROGRESS}"), on_terminal);
        let mut relay = child_named(job.pid(), "output-relay");
        for _ in 0..2 {
            job.outlive(child_named(relay, "output-standby"));
            let standby = child_named(relay, "output-standby");
            job.outlive(std::mem::replace(&mut relay, standby));
        }
        let standby = child_named(relay, "output-standby");
        assert_eq!(job.finish(), Some(0));
        eventually("both end", || (!is_alive(relay) && !is_alive(standby)).then_some(()));
    }
}

#[test]
fn a_job_outlives_the_guardian_and_the_command_that_started_it() {
    for line in ["run --fixed 612MHz", "collect --out mine.csv --warm-up 0s --settle 1h"] {
        for (flags, on_terminal) in [(PROGRESS, false), (PROGRESS, true), ("", false)] {
            let board = Board::orin();
            let mut job = Echoing::start(&board, &format!("{line} {flags}"), on_terminal);
            if line.starts_with("run") {
                job.outlive(child_named(job.pid(), "clock-guardian"));
            }
            job.outlive(job.pid());
            job.finish();
        }
    }
}

#[test]
fn a_job_outlives_the_service_and_a_server_its_proxy() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = format!("proxy --listen 127.0.0.1:0 --to http://{}", server.local_addr().unwrap());
    for line in [&format!("run --fixed 612MHz {PROGRESS}"), &proxy] {
        for on_terminal in [false, true] {
            let board = Board::orin();
            let service = board.service("");
            let mut job = Echoing::start(&board, line, on_terminal);
            job.outlive(service.pid());
            job.outlive(job.pid());
            job.finish();
        }
    }
}
