//! `collect --phases` and `run --schedule` on a fixture board.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{self, Board, FREE, Job, Process, QUICK, stderr};

const PHASES: [&str; 3] = ["data", "forward", "backward"];

fn write_schedule(board: &Board, forward: Value) {
    let schedule = json!({
        "format": "jetgov-schedule",
        "version": 1,
        "phases": {"data": {"gpu_hz": 306_000_000}, "forward": forward},
        "single_clock": {"gpu_hz": 612_000_000},
    });
    board.write("schedule.json", schedule);
}

/// Speaks for a job.
struct Marker(UnixStream);

impl Marker {
    fn of(job: &Job) -> Self {
        Self(UnixStream::connect(&job.socket).unwrap())
    }

    fn send(&mut self, event: Value) {
        // jetgov hangs up when it has measured enough.
        let _ = self.0.write_all(format!("{event}\n").as_bytes());
    }

    fn mark(&mut self, name: &str) {
        self.send(json!({"event": "phase", "name": name}));
    }

    /// Gives the GPU's limits as they were at the end of each phase.
    fn step(&mut self, board: &Board) -> [(f64, f64); 3] {
        let limits = PHASES.map(|name| {
            self.mark(name);
            thread::sleep(Duration::from_millis(25));
            board.limits()
        });
        self.send(json!({"event": "step", "tokens": 100}));
        limits
    }

    fn step_until(
        &mut self,
        board: &Board,
        what: &str,
        mut is_done: impl FnMut([(f64, f64); 3]) -> bool,
    ) {
        support::eventually(what, || is_done(self.step(board)).then_some(()));
    }
}

fn pins(mhz: [f64; 3]) -> [(f64, f64); 3] {
    mhz.map(|mhz| (mhz, mhz))
}

fn has_ended(process: &mut Process) -> bool {
    process.child.try_wait().unwrap().is_some()
}

#[test]
fn a_profile_is_collected_one_phase_at_a_time_and_planned_from() {
    let board = Board::fixture("agx-orin-jp7");
    let (mut collect, job) =
        board.start(&format!("collect --phases --end-job --out p.csv {QUICK} --workload w"));
    let mut varied_alone = false;
    Marker::of(&job).step_until(&board, "the profile is complete", |limits| {
        varied_alone |= limits[0] == limits[2] && limits[0].0 == 816.0 && limits[1].0 < 816.0;
        has_ended(&mut collect)
    });
    assert!(collect.wait().success() && varied_alone && !job.is_alive());
    assert!(collect.stdout().contains("Next: jetgov plan p.csv"));
    assert_eq!(board.limits(), (306.0, 816.0));

    let rows = board.rows("p.csv");
    assert_eq!(rows.len(), 3 * 6);
    assert!(rows.iter().zip(PHASES.iter().cycle()).all(|(row, name)| row["phase"] == *name));
    let plan = board.json("plan p.csv --max-slowdown 5% --out schedule.json");
    let mean_w = plan["top_clock"]["energy_j"].as_f64().unwrap()
        / plan["top_clock"]["time_s"].as_f64().unwrap();
    assert!((mean_w - board.json("status")["power_w"].as_f64().unwrap()).abs() < 0.1, "{plan}");

    let other = board.output("collect --phases --out p.csv --workload other -- true");
    assert!(!other.status.success() && stderr(&other).contains("name a new file"), "{other:?}");
}

#[test]
fn a_schedule_is_tried_under_the_cap_and_a_kill_leaves_no_pin() {
    for with_service in [false, true] {
        let board = Board::fixture("agx-orin-jp7");
        let _service = with_service.then(|| board.service(""));
        write_schedule(&board, json!({"gpu_hz": 1_300_500_000, "mem_hz": 2_133_000_000}));
        let (run, job) = board.start("run --schedule schedule.json");
        board.await_pin(612.0);
        let mut marker = Marker::of(&job);
        marker.step_until(&board, "the schedule is tried", |limits| {
            limits == pins([306.0, 816.0, 612.0])
        });
        run.await_log("lowered to 816 MHz");
        run.await_log("--knobs gpu,mem");
        run.signal(Signal::SIGKILL);
        board.await_limits((306.0, 816.0));
    }
}

#[test]
fn a_job_without_phases_gets_the_single_clock_and_a_warning() {
    let board = Board::orin();
    write_schedule(&board, json!({"gpu_hz": 918_000_000}));
    let (mut run, job) = board.start("--json run --schedule schedule.json");
    let _training = job.train(json!({}));
    run.await_log("warning: the schedule is not applied: the job marks no phases");
    board.await_pin(612.0);
    job.signal(Signal::SIGTERM);
    run.wait();
    let summary: Value = serde_json::from_str(&run.stdout()).unwrap();
    assert_eq!(
        (&summary["schedule"]["kept"], &summary["gpu_hz"]),
        (&json!(false), &json!(612_000_000))
    );
    assert_eq!(board.limits(), FREE);
}

#[test]
fn only_a_job_that_needs_them_is_asked_for_phases() {
    let board = Board::orin();
    write_schedule(&board, json!({"gpu_hz": 918_000_000}));
    for (flags, asked, warning) in [
        ("run", "", "no hook"),
        ("run --schedule schedule.json", "1\n", "too few steps and phases"),
        ("run --schedule missing.json", "1\n", "ungoverned: cannot read missing.json"),
        ("collect --phases --out p.csv", "1\n", "reported no steps"),
    ] {
        let output = board
            .command(flags)
            .args(["--", "sh", "-c", "printenv JETGOV_PHASES; true"])
            .output()
            .unwrap();
        assert!(
            output.stdout == asked.as_bytes() && stderr(&output).contains(warning),
            "{output:?}"
        );
    }
}

#[test]
fn a_schedule_sets_the_memory_clock_only_while_its_job_is_alone() {
    let board = Board::fixture("agx-orin-jp7");
    let memory_cap = || board.read("sys/class/devfreq/bwmgr/max_freq").trim().to_owned();
    let found = memory_cap();
    write_schedule(&board, json!({"gpu_hz": 918_000_000, "mem_hz": 665_600_000}));
    let _service = board.service("");
    let (_run, job) = board.start("run --knobs gpu,mem --schedule schedule.json");
    let mut marker = Marker::of(&job);
    let mut forward_has_its_memory_clock = || {
        marker.step(&board);
        marker.mark("data");
        marker.mark("forward");
        thread::sleep(Duration::from_millis(25));
        memory_cap() == "665600000"
    };
    support::eventually("the memory is pinned", || forward_has_its_memory_clock().then_some(()));

    let (_neighbour, its_job) = board.start("run --objective speed");
    let _training = its_job.train(json!({}));
    support::eventually("the memory is freed", || (memory_cap() == found).then_some(()));
    assert!((0..20).all(|_| !forward_has_its_memory_clock()));
}
