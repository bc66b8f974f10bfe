//! What becomes of the job under `collect`, on a fixture board: it finishes, unless told otherwise.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Board, Job, Process, QUICK, eventually, stderr};

/// It saves and exits with the status in the file `end`, once that is there.
const JOB: &str = "echo $$ $JETGOV_SOCKET > job.new; mv job.new job; \
    until [ -e end ]; do sleep 0.02; done; touch saved; exit $(cat end)";
const DONE: &str = "the sweep is done and its rows are saved";
/// Two clocks make a sweep short.
const FOUND: (f64, f64) = (306.0, 408.0);

fn board() -> Board {
    let board = Board::orin();
    board.set_limits(FOUND);
    board
}

fn start(board: &Board, flags: &str) -> (Process, Job) {
    let mut command = board.command(&format!("collect --out mine.csv {QUICK} {flags} -- sh -c"));
    (board.spawn(command.arg(JOB)), board.job())
}

fn await_any_pin(board: &Board) {
    eventually("a pin", || Some(board.limits()).filter(|(min, max)| min == max));
}

#[test]
fn the_job_finishes_and_its_curve_is_kept_and_told_before_that() {
    for (with_service, flags) in [(false, "--json"), (true, "--json --keep-running")] {
        let board = board();
        let _service = with_service.then(|| board.service(""));
        let (mut collect, job) = start(&board, flags);
        let _training = job.train(json!({"model": "tiny", "params": "14M"}));
        collect.await_log(DONE);
        assert!(collect.log().contains("of the best clocks") && collect.log().contains("Ctrl-C"));
        assert_eq!(board.rows("mine.csv").len(), 3);
        eventually("the curve is remembered", || {
            board.read("var/lib/jetgov/learnt.csv").contains("tiny").then_some(())
        });
        await_any_pin(&board);

        board.write("end", 0);
        assert!(collect.wait().success() && board.path("saved").exists());
        assert_eq!(serde_json::from_str::<Value>(&collect.stdout()).unwrap()["new_rows"], 3);
        assert_eq!(board.limits(), FOUND);
    }
}

#[test]
fn a_job_that_fails_or_is_stopped_after_its_sweep_still_has_its_curve_printed() {
    for signal in [None, Some(Signal::SIGINT), Some(Signal::SIGTERM)] {
        let board = board();
        let (mut collect, job) = start(&board, "");
        let _training = job.train(json!({}));
        collect.await_log(DONE);
        match signal {
            Some(signal) => collect.signal(signal),
            None => board.write("end", 3),
        }
        let status = collect.wait();
        assert_eq!(status.signal(), signal.map(|signal| signal as i32));
        assert_eq!(collect.log().contains("exited with status 3"), status.code() == Some(1));
        assert!(collect.stdout().contains("Best clock:") && board.limits() == FOUND);
    }
}

#[test]
fn a_job_finishes_after_its_phases_are_measured() {
    let board = board();
    let (mut collect, job) = start(&board, "--phases");
    let mut hook = UnixStream::connect(&job.socket).unwrap();
    let phases = ["load", "forward"].map(|name| json!({"event": "phase", "name": name}));
    let mut events = phases.iter().cloned().chain([json!({"event": "step"})]).cycle();
    eventually(DONE, || {
        hook.write_all(format!("{}\n", events.next().unwrap()).as_bytes()).unwrap();
        collect.log().contains(DONE).then_some(())
    });
    board.write("end", 0);
    assert!(collect.wait().success() && board.path("saved").exists());
    assert!(collect.stdout().contains("Next: jetgov plan"));
}

#[test]
fn only_a_job_that_will_be_ended_has_its_saves_guarded() {
    let board = board();
    let guarded = "sh -c 'printenv JETGOV_KEEP_BEFORE > guard'";
    board.write("job.sh", guarded);
    board.write("list.toml", "command = ['sh', 'job.sh']\nworkload = [{name = 'only'}]");
    for (way, by_default) in [
        ("-- sh job.sh", false),
        ("--phases -- sh job.sh", false),
        ("--whole-runs -- sh job.sh", false),
        ("--plan list.toml", true),
    ] {
        for (flag, is_guarded) in [("", by_default), ("--keep-running", false), ("--end-job", true)]
        {
            board.write("guard", "not run");
            let _ = std::fs::remove_file(board.path("mine.csv"));
            board.output(&format!("collect --out mine.csv --cool-down 0s {flag} {way}"));
            let guard = board.read("guard");
            assert!(guard != "not run" && guard.is_empty() != is_guarded, "{flag} {way}: {guard}");
        }
    }
    let both = board.output("collect --out mine.csv --end-job --keep-running -- true");
    assert!(stderr(&both).contains("cannot be used with"), "{both:?}");
}

#[test]
fn a_job_whose_sweep_has_failed_runs_on_within_the_power_budget() {
    for with_service in [false, true] {
        let board = board();
        board.write("etc/jetgov/config.toml", "power_budget = '20W'");
        let _service = with_service.then(|| board.service(""));
        let (mut collect, job) = start(&board, "");
        std::fs::create_dir(board.path("mine.csv")).unwrap();
        let _training = job.train(json!({}));
        collect.await_log("The job runs on");
        board.draw(30.0);
        board.await_pin(306.0);

        board.write("end", 0);
        assert_eq!(collect.wait().code(), Some(1));
        assert!(board.path("saved").exists());
        board.await_limits(FOUND);
    }
}

#[test]
fn a_curve_that_lacks_clocks_chooses_none_for_the_job() {
    let board = Board::fixture("orin-nano-jp5");
    let line = "collect --out mine.csv --repeats 1 --warm-up 0s --settle 0s --window 700ms";
    let (collect, job) = board.start(line);
    let _training = job.train(json!({}));
    collect.await_log("[ 2/6]");
    board.write("sys/class/hwmon/hwmon1/curr1_input", "junk");
    collect.await_log("runs to its end, under the stock governor");
    assert!(job.is_alive());
}
