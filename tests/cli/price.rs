//! `--measure-only`, `--base-power` and `--deadline`, and what a job and `status` are told, through
//! the real binaries.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Board, FREE, Job, Process, eventually, stderr};

fn end(mut run: Process, job: &Job) -> (Value, String) {
    job.signal(Signal::SIGTERM);
    run.wait();
    (serde_json::from_str(&run.stdout()).unwrap(), run.log())
}

fn listed(board: &Board, is_ready: impl Fn(&Value) -> bool) -> Value {
    let first = || board.json("status")["running"].get(0).cloned();
    eventually("the job is listed", || first().filter(&is_ready))
}

fn mean_w(summary: &Value) -> f64 {
    (summary["energy_j"].as_f64().unwrap() / summary["time_s"].as_f64().unwrap()).round()
}

#[test]
fn measure_only_reports_everything_and_never_takes_the_clock() {
    for has_service in [false, true] {
        let board = Board::orin();
        board.write("etc/jetgov/config.toml", "fixed = \"612MHz\"");
        let _service = has_service.then(|| board.service(""));
        let (run, job) = board.start("--json run --strict --measure-only");
        let _training = job.train(json!({"architecture": "decoder"}));
        let listed = listed(&board, |job| job["steps"].as_u64() > Some(100));
        assert_eq!(listed["reason"], "this job is only measured");
        assert!(board.limits() == FREE && !board.path("run/jetgov/clock.lock").exists());

        let (summary, _) = end(run, &job);
        let keys = ["governed", "gpu_hz", "against_stock"].map(|key| &summary[key]);
        assert_eq!(json!(keys), json!([false, null, null]));
        assert_eq!(summary["features"]["architecture"], "decoder");
        assert!(summary["tokens"].as_u64() > Some(10_000) && mean_w(&summary) == 14.0, "{summary}");
    }
    let refusal = Board::orin().output("run --measure-only --fixed 612MHz -- true");
    assert!(stderr(&refusal).contains("cannot be used with"));
}

#[test]
fn a_job_that_takes_no_clock_has_its_energy_straight_after_another_job() {
    let board = Board::orin();
    let _service = board.service("");
    for flags in ["--fixed 612MHz", "--measure-only", "--measure-only", "--model absent.json"] {
        let summary = board.json(&format!("run {flags} -- sleep 0.3"));
        assert_eq!(mean_w(&summary), 14.0, "{flags}: {summary}");
    }
}

#[test]
fn a_measured_job_leaves_another_jobs_clock_alone() {
    let board = Board::orin();
    let _service = board.service("");
    let (_watched, _job) = board.start("run --measure-only");
    let (other, its_job) = board.start("--json run --fixed 510MHz");
    board.await_pin(510.0);
    let watched = listed(&board, |job| job["gpu_hz"] == 510_000_000);
    assert!(watched["reason"].as_str().unwrap().contains("with the other jobs"), "{watched}");
    end(other, &its_job);
    board.await_limits(FREE);
}

#[test]
fn a_base_power_counts_as_the_jobs_and_a_flag_outranks_the_config() {
    let board = Board::orin();
    board.write("etc/jetgov/config.toml", "base_power = \"4W\"");
    for (flags, watts) in [("", 18.0), ("--base-power 10W", 24.0), ("--base-power 0W", 14.0)] {
        let summary = board.json(&format!("run {flags} -- sleep 0.3"));
        assert_eq!(mean_w(&summary), watts, "{summary}");
    }
    assert_eq!(mean_w(&board.json("history")["runs"][0]), 18.0);
}

#[test]
fn a_deadline_that_cannot_be_met_or_judged_says_so_and_runs_at_full_speed() {
    for (flags, warning) in [("--total-steps 9999999", "can't be met"), ("", "give --total-steps")]
    {
        let board = Board::orin();
        let (run, job) = board.start(&format!("--json run --deadline 100s {flags}"));
        let _training = job.train(json!({}));
        run.await_log(warning);
        assert_eq!(board.limits(), (FREE.1, FREE.1));
        let (summary, log) = end(run, &job);
        assert_eq!(summary["deadline"]["deadline_s"], 100.0);
        assert!(log.contains("deadline of 1 min 40 s"), "{log}");
    }
    let summary = Board::orin().json("run --deadline 50ms -- sleep 0.2");
    assert!(summary["deadline"]["met"] == false && summary["exit_code"] == 0, "{summary}");
}

#[test]
fn status_shows_a_jobs_clock_progress_energy_and_limits() {
    for has_service in [false, true] {
        let board = Board::orin();
        let _service = has_service.then(|| board.service(""));
        let (_run, job) = board.start("run --fixed 612MHz --total-steps 99999 --power-budget 30W");
        let _training = job.train(json!({"model": "tiny"}));
        let listed = listed(&board, |job| job["left_s"].is_f64() && job["energy_j"].is_f64());
        let keys = ["name", "pid", "gpu_hz", "reason", "total_steps"].map(|key| &listed[key]);
        assert_eq!(json!(keys), json!(["sh", job.pid.as_raw(), 612_000_000, "fixed", 99_999]));

        let text = String::from_utf8(board.output("status").stdout).unwrap();
        let name = format!("sh, tiny, process {}", job.pid);
        for part in [&name, "612 MHz: fixed", "of 99999", " left", " Wh in ", "budget of 30.0 W"] {
            assert!(text.contains(part), "{part}: {text}");
        }
    }
}

#[test]
fn only_a_job_that_subscribes_is_sent_its_gauges() {
    let board = Board::orin();
    let _service = board.service("--fixed 612MHz");
    let (_run, job) = board.start("run");
    let mut silent = board.lease(json!({}));
    for mut stream in [board.lease(json!({})), UnixStream::connect(&job.socket).unwrap()] {
        stream.write_all(b"{\"event\":\"subscribe\"}\n").unwrap();
        let lines = BufReader::new(&stream).lines();
        let mut all = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        let gauges = all.find(|gauges| gauges["energy_j"].as_f64() > Some(1.0)).unwrap();
        assert_eq!(gauges["gpu_hz"], 612_000_000);
        assert_eq!(gauges["power_w"].as_f64().unwrap().round(), 14.0);
    }
    silent.set_nonblocking(true).unwrap();
    assert!(std::io::Read::read(&mut silent, &mut [0]).is_err());
}
