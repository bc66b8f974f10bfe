//! Inference loops that only print, jobs' names, and services that start in any order.

use std::io::Write;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Board, QUICK, eventually, stderr};

const LOAD: &str = "sys/class/devfreq/17000000.gpu/device/load";
/// Prints a line for each frame until there is a file named stop.
const DETECTING: &str = "until [ -e stop ]; do echo found 2 people; sleep 0.03; done";

fn summary(board: &Board, flags: &str, script: &str) -> Value {
    let output =
        board.command(&format!("run --json {flags} -- sh -c")).arg(script).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

fn running(board: &Board, count: usize) -> Vec<Value> {
    eventually("the jobs make frames under the service", || {
        let status = board.json("status");
        let jobs = status["running"].as_array()?;
        let works = |job: &Value| job["frames"]["count"].as_u64() > Some(5);
        (status["service"] == true && jobs.len() == count && jobs.iter().all(works))
            .then(|| jobs.clone())
    })
}

#[test]
fn frames_are_counted_by_lines_by_a_counter_and_by_a_printed_rate() {
    let board = Board::orin();
    let lines = "for n in 1 2 3 4 5; do echo frame $n; echo aside; sleep 0.05; done";
    for flags in
        ["--progress ^frame", r"--progress frame.(?<frames>\d+)", r"--progress frame.(\d+) --fps 5"]
    {
        let summary = summary(&board, flags, lines);
        assert_eq!(json!([summary["steps"], summary["frames"]["count"]]), json!([5, 5]), "{flags}");
    }
    assert_eq!(summary(&board, r"--progress frame.(\d+)", lines)["frames"], Value::Null);

    let rates = "for n in 1 2 3 4; do echo '**PERF: 120.00 (119.5) 100.00 (99.5)'; sleep 0.2; done";
    let frames = summary(&board, r"--progress (?<fps>[\d.]+).\(", rates)["frames"].take();
    assert!((99.0..101.0).contains(&frames["per_second"].as_f64().unwrap()), "{frames}");
}

#[test]
fn a_rate_without_frames_or_out_of_range_is_explained() {
    let board = Board::orin();
    assert!(stderr(&board.output("run --fps 30 -- true")).contains("--fps had no effect"));
    assert!(stderr(&board.output("run --fps 0 -- true")).contains("write it as in 30"));
}

#[test]
fn collect_sweeps_a_loop_of_frames() {
    let board = Board::orin();
    let mut collect = board
        .command(&format!("collect --end-job --out mine.csv {QUICK} --progress found -- sh -c"));
    assert!(board.spawn(collect.arg(DETECTING)).wait().success());
    let rows = board.rows("mine.csv");
    assert!(rows.len() == 12 && rows.iter().all(|row| !row["steps"].is_empty()), "{rows:?}");
}

#[test]
fn a_live_compare_counts_printed_frames_and_keeps_its_flags_in_its_advice() {
    let board = Board::orin();
    let flags = "--fixed 408MHz --batch-size 4 --progress ^found";
    let mut compare =
        board.command(&format!("compare --json --repeats 1 --cool-down 0s {flags} -- sh -c"));
    let output = compare.arg("for n in 1 2 3 4 5; do echo found; sleep 0.05; done").output();
    let report: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    let policies = report["policies"].as_array().unwrap();
    assert_eq!(Vec::from_iter(policies.iter().map(|it| &it["runs"][0]["frames"])), [5; 4]);
    let advice = report["recommendation"]["commands"][0].as_str().unwrap();
    let flags = "--repeats 3 --fixed 408MHz --batch-size 4 --progress '^found' -- sh -c";
    assert!(advice.contains(flags) && report["per"] == "frame", "{report}");
    let runs = board.json("history")["runs"].take();
    assert!(runs.as_array().unwrap().iter().any(|run| run["gpu_hz"] == 408_000_000), "{runs}");
}

#[test]
fn a_live_compare_stops_at_a_pattern_that_never_matches_and_says_when_no_work_is_counted() {
    let board = Board::orin();
    board.write("job.sh", "echo >> runs; echo found; sleep 0.2");
    let line = "compare --repeats 1 --cool-down 0s";
    let output = board.output(&format!("{line} --progress Found -- sh job.sh"));
    assert!(!output.status.success() && output.stdout == b"found\n", "{output:?}");
    assert!(stderr(&output).contains("no rising count for 'Found'") && board.read("runs") == "\n");
    let text = String::from_utf8(board.output(&format!("{line} -- sh job.sh")).stdout).unwrap();
    assert!(text.contains("The job reported no steps") && !text.contains("--no-refine"), "{text}");
}

#[test]
fn runs_that_differ_in_their_steps_are_compared_by_the_step() {
    let board = Board::orin();
    // The first run, which is jetgov's, takes as long as the others for half as many steps.
    let script = "n=8; [ -e ran ] || n=4; touch ran; seq -f 'step %g' 0 $n; sleep 1";
    board.write("job.sh", script);
    let line = r"compare --repeats 1 --cool-down 0s --no-refine --progress step.(\d+) -- sh job.sh";
    let report = board.json(line);
    let saving_pct = report["differences"][0]["saving_pct"]["mean"].as_f64().unwrap();
    assert!(report["per"] == "step" && saving_pct < -30.0, "{report}");
}

#[test]
fn two_cameras_that_start_before_the_service_are_handed_to_it_under_their_names() {
    let board = Board::orin();
    let start = |flags: &str| {
        let mut run = board.command(&format!("run {flags} --progress found -- sh -c"));
        board.spawn(run.arg(DETECTING).env("JETGOV_NAME", "rear"))
    };
    let mut cameras = [start("--name front --fps 10"), start("")];
    eventually("one runs alone", || board.json("status")["running"][0]["steps"].as_u64());
    let _service = board.service("--metrics jetgov.prom");
    let mut names = Vec::from_iter(
        running(&board, 2).iter().map(|job| json!([job["name"], job["frames"]["fps_target"]])),
    );
    names.sort_by_key(Value::to_string);
    assert_eq!(json!(names), json!([["front", 10.0], ["rear", null]]));
    eventually("the metrics have both", || {
        let page = std::fs::read_to_string(board.path("jetgov.prom")).ok()?;
        ["front", "rear"]
            .iter()
            .all(|name| page.contains(&format!("jetgov_job_frames_total{{name=\"{name}\"}}")))
            .then_some(())
    });
    board.write("stop", "");
    cameras.iter_mut().for_each(|run| assert!(run.wait().success()));
    let runs = eventually("the records", || {
        board.json("history")["runs"].as_array().filter(|runs| runs.len() > 1).cloned()
    });
    assert!(
        runs.len() == 2
            && runs.iter().all(|run| run["kind"] == "frames" && run["frames"].as_u64() > Some(5)),
        "{runs:?}"
    );
}

#[test]
fn a_program_on_the_services_socket_names_itself_and_states_its_rate() {
    let board = Board::orin();
    let _service = board.service("");
    let mut stream = board.connect();
    let name = json!({"event": "name", "name": " gate\u{1b} ", "script": "python gate.py"});
    writeln!(stream, "{name}\n{}", json!({"event": "frame", "count": 9, "fps": 15})).unwrap();
    let job = &running(&board, 1)[0];
    assert_eq!(
        json!([job["name"], job["kind"], job["frames"]["fps_target"]]),
        json!(["gate", "frames", 15.0])
    );
}

#[test]
fn a_proxy_has_a_name_too() {
    let board = Board::orin();
    let mut proxy = board.spawn(
        &mut board.command("proxy --name chat --listen 127.0.0.1:0 --to http://127.0.0.1:9"),
    );
    eventually("it is listed", || {
        (board.json("status")["running"][0]["name"] == "chat").then_some(())
    });
    proxy.signal(Signal::SIGTERM);
    proxy.wait();
}

#[test]
fn status_and_doctor_tell_of_work_that_nothing_governs() {
    let board = Board::orin();
    let says_so = |line: &str| {
        String::from_utf8(board.output(line).stdout).unwrap().contains("does not govern")
    };
    board.write(LOAD, 0);
    assert!(!says_so("status") && !says_so("doctor"));
    board.write(LOAD, 600);
    assert!(says_so("status") && says_so("doctor"));
    assert_eq!(board.json("status")["ungoverned_work"], true);
}
