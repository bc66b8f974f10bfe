//! `collect` and a live `compare` on a fixture board.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{self, Board, FREE, GPU, QUICK, eventually, stderr};

fn sweep(board: &Board, flags: &str) -> support::Process {
    let (mut collect, job) =
        board.start(&format!("collect --end-job --out mine.csv {QUICK} {flags}"));
    let _training = job.train(json!({"architecture": "encoder", "layers": 2, "model": "tiny"}));
    collect.wait();
    assert!(!job.is_alive());
    collect
}

#[test]
fn a_sweep_measures_every_clock_ends_the_job_and_draws_the_curve() {
    for with_service in [false, true] {
        let board = Board::orin();
        let _service = with_service.then(|| board.service(""));
        let mut collect = sweep(&board, "--workload mine --layers 4");
        assert!(collect.wait().success());
        assert!(collect.log().contains("will then be ended") && collect.log().contains("left)"));
        assert!(
            collect.stdout().contains("Best clock:") && collect.stdout().contains("against MAXN")
        );
        assert_eq!(board.limits(), FREE);

        let rows = board.rows("mine.csv");
        assert_eq!(BTreeSet::from_iter(rows.iter().map(|row| &row["gpu_hz"])).len(), 12);
        for row in &rows {
            let number = |column: &str| row[column].parse::<f64>().unwrap();
            assert!((number("energy_j") / number("time_s") - 14.0).abs() < 0.1, "{row:?}");
            assert!((number("rail_VDD_GPU_SOC_j") / number("time_s") - 8.0).abs() < 0.1, "{row:?}");
            assert_eq!(number("tokens"), 100.0 * number("steps"));
            let columns =
                ["workload", "model", "layers", "board", "power_mode", "temp_c", "repeat", "marks"];
            assert_eq!(
                columns.map(|column| &row[column]),
                ["mine", "tiny", "4", "agx-orin", "MAXN", "45.5", "1", ""]
            );
        }
        assert!(board.output("train mine.csv --out mine.json").status.success());
    }
}

#[test]
fn a_capped_mode_is_explained_and_its_stock_governor_is_not_called_maxn() {
    let board = Board::fixture("agx-orin-jp7");
    let collect = sweep(&board, "");
    assert!(collect.log().contains("918, 1020, 1122, 1224, 1300.5 MHz can't be reached"));
    assert!(collect.log().contains("sudo nvpmodel -m 0"));
    assert!(!collect.stdout().contains("MAXN"));
    assert_eq!((board.rows("mine.csv").len(), board.limits()), (7, (306.0, 816.0)));
}

#[test]
fn an_interrupted_sweep_loses_no_row_and_resumes() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGKILL] {
        let board = Board::orin();
        let (mut first, job) = board
            .start("collect --out mine.csv --repeats 1 --warm-up 0s --settle 0s --window 300ms");
        let training = job.train(json!({"architecture": "encoder", "layers": 2}));
        first.await_log("[ 2/12]");
        first.signal(signal);
        assert_eq!(first.wait().signal(), Some(signal as i32));
        board.await_limits(FREE);
        assert_eq!(
            job.is_alive(),
            signal == Signal::SIGKILL,
            "only a signal that is passed on ends it"
        );
        drop(training);

        let kept = board.read("mine.csv");
        assert!((3..13).contains(&kept.lines().count()));
        assert!(sweep(&board, "").log().contains("resuming"));
        assert!(board.read("mine.csv").starts_with(&kept));
        assert_eq!(board.rows("mine.csv").len(), 12);
    }
}

#[test]
fn a_script_is_ended_whole_before_its_next_line_can_save() {
    let board = Board::orin();
    let script =
        "sh -c 'echo $$ $JETGOV_SOCKET > job.new; mv job.new job; exec sleep 100'; touch saved";
    let mut collect = board.spawn(
        board.command(&format!("collect --end-job --out mine.csv {QUICK} -- sh -c")).arg(script),
    );
    let job = board.job();
    let _training = job.train(json!({}));
    assert!(collect.wait().success());
    assert!(!job.is_alive() && !board.path("saved").exists());
}

#[test]
fn a_job_without_steps_needs_whole_runs() {
    let board = Board::orin();
    let output = board.output("collect --out mine.csv -- true");
    assert!(!output.status.success() && stderr(&output).contains("add --whole-runs"), "{output:?}");
    assert!(!board.path("mine.csv").exists());

    let script = format!("cat {GPU}/min_freq >> seen; sleep 0.02");
    let mut command =
        board.command("collect --json --out mine.csv --whole-runs --cool-down 1ms -- sh -c");
    let summary: Value =
        serde_json::from_slice(&command.arg(script).output().unwrap().stdout).unwrap();
    assert_eq!((&summary["new_rows"], &summary["per"]), (&json!(12), &json!("run")));
    let clocks =
        board.rows("mine.csv").into_iter().map(|row| row["gpu_hz"].replace("auto", "306000000"));
    assert_eq!(Vec::from_iter(clocks), Vec::from_iter(board.read("seen").lines()));
}

#[test]
fn a_failed_run_gives_no_row() {
    let board = Board::orin();
    let output = board.output("collect --out mine.csv --whole-runs -- false");
    assert!(stderr(&output).contains("exited with status 1") && !board.path("mine.csv").exists());
}

#[test]
fn what_would_waste_the_sweep_is_found_before_the_job_starts() {
    let board = Board::orin();
    board.write("notes.csv", "shopping,price\nmilk,1\n");
    let refused = |out: &str, cause: &str| {
        let output = board.output(&format!("collect --out {out} -- touch started"));
        assert!(!output.status.success() && stderr(&output).contains(cause), "{output:?}");
        assert!(!board.path("started").exists());
    };
    refused("notes.csv", "notes.csv");
    refused("absent/mine.csv", "absent/mine.csv");
    board.write("sys/class/hwmon/hwmon1/curr2_input", "nonsense");
    refused("mine.csv", "curr2_input");
    fs::remove_dir_all(board.path(GPU)).unwrap();
    refused("mine.csv", "sys/class/devfreq");
}

#[test]
fn rows_measured_in_heat_or_on_a_busy_gpu_are_marked() {
    for (file, value, mark) in [
        ("sys/class/thermal/cooling_device1/cur_state", 1, "heat"),
        (&format!("{GPU}/device/load"), 800, "busy"),
    ] {
        let board = Board::fixture("agx-orin-jp7");
        board.write(file, value);
        let mut collect = sweep(&board, "");
        assert!(
            !collect.wait().success() && collect.log().contains("no clock has an unmarked row")
        );
        let rows = board.rows("mine.csv");
        assert!(rows.len() == 7 && rows.iter().all(|row| row["marks"].contains(mark)), "{rows:?}");
    }
}

#[test]
fn a_clock_that_does_not_follow_its_limits_is_marked() {
    let board = Board::fixture("orin-nano-jp5");
    let (collect, job) = board
        .start("collect --out mine.csv --repeats 1 --warm-up 0s --settle 500ms --window 200ms");
    board.write("sys/class/devfreq/17000000.ga10b/device/load", 990);
    let _training = job.train(json!({}));
    collect.await_log("MHz: the clock did not hold; measuring it again");
}

#[test]
fn a_second_job_makes_the_sweep_wait() {
    for with_service in [false, true] {
        let board = Board::orin();
        let _service = with_service.then(|| board.service(""));
        let (mut collect, job) = board.start(&format!("collect --end-job --out mine.csv {QUICK}"));
        let (mut second, second_job) = board.start("run --fixed 1224MHz");
        collect.await_log("measuring 12 windows");
        let _training = job.train(json!({}));
        collect.await_log("the sweep waits");
        let rival = board.output("collect --out other.csv -- true");
        assert!(stderr(&rival).contains("another jetgov"), "{rival:?}");
        assert!(!board.path("mine.csv").exists());

        second_job.signal(Signal::SIGTERM);
        second.wait();
        assert!(collect.wait().success());
        assert_eq!(board.rows("mine.csv").len(), 12);
    }
}

#[test]
fn a_sweep_outlasts_a_restart_of_the_service() {
    let board = Board::orin();
    let service = board.service("");
    let (mut collect, job) = board.start(
        "collect --end-job --out mine.csv --repeats 1 --warm-up 0s --settle 0s --window 200ms",
    );
    let _training = job.train(json!({}));
    collect.await_log("[ 2/12]");
    drop(service);
    board.await_limits(FREE);
    let _service = board.service("");
    assert!(collect.wait().success());
    assert_eq!((board.rows("mine.csv").len(), board.limits()), (12, FREE));
}

#[test]
fn a_dataset_that_stops_taking_rows_ends_the_sweep_but_not_the_job() {
    let board = Board::orin();
    fs::create_dir(board.path("data")).unwrap();
    let (mut collect, job) = board.start(&format!("collect --end-job --out data/mine.csv {QUICK}"));
    fs::remove_dir(board.path("data")).unwrap();
    let _training = job.train(json!({}));
    collect.await_log("The job runs on");
    assert!(job.is_alive() && board.limits() == FREE);
    job.signal(Signal::SIGTERM);
    assert_eq!(collect.wait().code(), Some(1));
}

#[test]
fn a_change_of_power_mode_stops_the_sweep() {
    let board = Board::orin();
    let (collect, job) = board.start("collect --out mine.csv --warm-up 0s --settle 1h");
    let _training = job.train(json!({}));
    board.write("var/lib/nvpmodel/status", "pmode:0002");
    board.set_limits((306.0, 612.0));
    collect.await_log("the power mode changed");
    eventually("the job is left to run", || {
        collect.log().contains("The job runs on").then_some(())
    });
    assert!(job.is_alive() && board.limits() == (306.0, 612.0));
}

#[test]
fn compare_runs_each_policy_live() {
    let board = Board::orin();
    let script = format!("cat {GPU}/min_freq >> seen; sleep 0.02");
    let line = "compare --json --repeats 2 --cool-down 1ms --architecture decoder --html live.html -- sh -c";
    let output = board.command(line).arg(script).output().unwrap();
    let trial: Value = serde_json::from_slice(&output.stdout).unwrap();
    let seen =
        Vec::from_iter(board.read("seen").lines().map(|hz| hz.parse::<u64>().unwrap() / 1_000_000));
    assert_eq!(seen, [510, 714, 1300, 306, 306, 1300, 714, 510]);
    assert_eq!(trial["differences"][2]["against"], "stock");
    assert!(trial["differences"][2]["saving_pct"]["margin"].is_f64());
    assert!(board.read("live.html").contains("95% confidence"));
    assert_eq!(board.limits(), FREE);
}

#[test]
fn a_sweep_that_loses_its_sensor_fails_instead_of_drawing_part_of_a_curve() {
    let board = Board::fixture("orin-nano-jp5");
    let (mut collect, job) = board.start(
        "collect --end-job --out mine.csv --repeats 1 --warm-up 0s --settle 0s --window 700ms",
    );
    let _training = job.train(json!({}));
    collect.await_log("[ 2/6]");
    board.write("sys/class/hwmon/hwmon1/curr1_input", "junk");
    assert!(!collect.wait().success() && collect.stdout().is_empty());
    assert!(
        collect.log().contains("of 6 settings have no row") && board.rows("mine.csv").len() >= 2
    );
}

#[test]
fn an_edited_script_starts_a_new_curve() {
    let board = Board::fixture("orin-nano-jp5");
    for (script, new_rows) in [("sleep 0.01", 6), ("sleep 0.01", 0), ("sleep 0.02", 6)] {
        board.write("job.sh", script);
        let summary = board.json("collect --out mine.csv --whole-runs --cool-down 0s -- sh job.sh");
        assert_eq!(summary["new_rows"], new_rows);
    }
}

#[test]
fn a_job_that_is_about_to_save_over_an_old_file_is_ended_and_the_file_is_named() {
    let board = Board::orin();
    let (mut collect, job) = board.start("collect --end-job --out mine.csv");
    // The file is empty while the job's shell becomes its program.
    let read = || fs::read(format!("/proc/{}/environ", job.pid)).ok().filter(|it| !it.is_empty());
    let environment = eventually("the job's environment", read);
    assert!(String::from_utf8_lossy(&environment).contains("JETGOV_KEEP_BEFORE=1"));
    let mut hook = std::os::unix::net::UnixStream::connect(&job.socket).unwrap();
    std::io::Write::write_all(&mut hook, b"{\"event\":\"overwrite\",\"path\":\"/out/ckpt.pt\"}\n")
        .unwrap();
    assert_eq!((collect.wait().code(), job.is_alive()), (Some(1), false));
    assert!(collect.log().contains("save over /out/ckpt.pt"), "{}", collect.log());
}

#[test]
fn ending_a_jetson_containers_job_does_not_set_off_its_launchers_sudo() {
    let board = Board::orin();
    let [.., sleeper] = support::SLEEPER;
    board.write("checkout/jetson-containers", "shift; bash checkout/run.sh");
    board.write("checkout/run.sh", format!("trap 'touch sudo' INT TERM; (sh -c '{sleeper}'); :"));
    let line =
        format!("collect --end-job --out mine.csv {QUICK} -- bash checkout/jetson-containers run");
    let mut collect = board.spawn(&mut board.command(&line));
    let job = board.job();
    let _training = job.train(json!({}));
    assert!(collect.wait().success());
    assert!(!job.is_alive() && !board.path("sudo").exists());

    let mut run = board.spawn(&mut board.command("run -- bash checkout/run.sh"));
    let job = board.job();
    run.signal(Signal::SIGTERM);
    assert_eq!(run.wait().signal(), Some(Signal::SIGTERM as i32));
    eventually("the job ends", || (!job.is_alive()).then_some(()));
    assert!(!board.path("sudo").exists());
}

#[test]
fn train_with_no_file_learns_from_what_was_collected_here() {
    let board = Board::orin();
    assert!(stderr(&board.output("train")).contains("has measured no job yet"));
    for (model, params) in [("small", "14M"), ("large", "1B")] {
        let (mut collect, job) =
            board.start(&format!("collect --end-job --out {model}.csv {QUICK}"));
        let _training = job.train(json!({"model": model, "params": params}));
        assert!(collect.wait().success());
    }
    let trained = board.json("train");
    assert_eq!(trained["model"]["workloads"], json!(["large", "small"]));
    assert_eq!(trained["verdict"]["workloads"], 2);
}
