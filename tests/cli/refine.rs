//! Refinement through the real binary. Its decisions are tested in virtual time, in tests/simulated.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Board, FREE, GPU, QUICK, stderr};

const SETTLED: &str = "var/lib/jetgov/settled.json";

fn bert() -> Value {
    json!({"architecture": "encoder", "params": 109_483_778})
}

#[test]
fn a_search_is_remembered_and_its_windows_can_be_trained_on() {
    // Two clocks make the search short.
    let board = Board::orin();
    board.set_limits((306.0, 408.0));
    let (mut run, job) = board.start("run --json");
    let training = job.train(bert());
    run.await_log("measured on the job");
    job.signal(Signal::SIGTERM);
    run.wait();
    drop(training);
    let summary: Value = serde_json::from_str(&run.stdout()).unwrap();
    // A fixture draws the same at any clock, so whatever time is lost is energy lost, and no more.
    let claim = &summary["against_stock"];
    let pct = |key: &str| claim[key].as_f64().unwrap();
    assert!((pct("saving_pct") + pct("slowdown_pct")).abs() < 3.0, "{summary}");
    assert!(claim["saving_margin_pct"].as_f64() > Some(0.0) && run.log().contains(" Wh)"));
    assert_eq!(summary["features"]["params"], bert()["params"]);
    let settled = summary["gpu_hz"].as_f64().map_or((306.0, 408.0), |hz| (hz / 1e6, hz / 1e6));
    assert!(board.output("train var/lib/jetgov/learnt.csv --out mine.json").status.success());

    let service = board.service("");
    let _lease = board.lease(bert());
    service.await_log("where this job settled before");
    board.await_limits(settled);
}

#[test]
fn run_starts_from_what_collect_measured_even_where_the_memory_was_damaged() {
    for with_service in [false, true] {
        let board = Board::orin();
        board.write(SETTLED, "{\"format\":");
        let service = with_service.then(|| board.service(""));
        let (mut collect, job) = board.start(&format!("collect --end-job --out m.csv {QUICK}"));
        let training = job.train(bert());
        assert!(collect.wait().success());
        drop(training);
        service.as_ref().unwrap_or(&collect).await_log("settled.json was damaged");
        assert_eq!(board.read(&format!("{SETTLED}.damaged")), "{\"format\":");
        let (run, _job) = board.start("run");
        run.await_log("where this job settled before");
    }
}

#[test]
fn each_format_of_settled_jobs_outlasts_a_new_entry_and_a_newer_one_is_left_alone() {
    let remember = |text: &str| {
        let board = Board::orin();
        board.write(SETTLED, text);
        let (mut collect, job) = board.start(&format!("collect --end-job --out m.csv {QUICK}"));
        let _training = job.train(json!({"params": 7_000_000}));
        assert!(collect.wait().success());
        serde_json::from_str::<Value>(&board.read(SETTLED)).unwrap()
    };
    let formats = [
        include_str!("../fixtures/formats/settled-v1.json"),
        include_str!("../fixtures/formats/settled-v2.json"),
    ];
    for text in formats {
        let (old, new) = (serde_json::from_str::<Value>(text).unwrap(), remember(text));
        assert_eq!((&new["jobs"][0], &new["format"]), (&old["jobs"][0], &json!(2)));
        assert!(new["jobs"][1]["curve"].is_array());
    }
    assert_eq!(remember(r#"{"format":3}"#), json!({"format": 3}));
}

#[test]
fn a_stopped_job_holds_no_clock() {
    // Ctrl-Z, with no service.
    let board = Board::orin();
    let (run, _job) = board.start("run --fixed 408MHz");
    run.signal(Signal::SIGTSTP);
    board.await_limits(FREE);
    run.signal(Signal::SIGCONT);
    board.await_pin(408.0);

    // SIGSTOP can't be caught, so the service has to notice.
    let board = Board::orin();
    let _service = board.service("");
    let (_slow, _job) = board.start("run --fixed 612MHz");
    let (fast, _job) = board.start("run --fixed 1224MHz");
    board.write(&format!("{GPU}/device/load"), 990);
    for (signal, mhz) in [(Signal::SIGSTOP, 612.0), (Signal::SIGCONT, 1224.0)] {
        fast.signal(signal);
        board.await_pin(mhz);
    }
}

#[test]
fn the_first_format_of_settled_jobs_is_recalled_only_for_its_own_case() {
    let board = Board::orin();
    board.write(SETTLED, include_str!("../fixtures/formats/settled-v1.json"));
    let clock = |flags: &str| {
        let line = format!("run --architecture encoder --params 109483778 {flags} -- true");
        board.json(&line)["gpu_hz"].as_u64().unwrap() / 1_000_000
    };
    assert_eq!(clock(""), 918);
    for other in ["--no-refine", "--batch-size 4", "--objective edp"] {
        assert_eq!(clock(other), 714, "{other}");
    }
    board.write(SETTLED, "{\"format\":");
    assert_eq!(clock(""), 714);
    assert_eq!(board.limits(), FREE);
}

#[test]
fn a_job_that_is_never_timed_gets_a_clock_that_keeps_its_bound_for_sure() {
    let board = Board::orin();
    let summary = board.json("run --max-slowdown 20% -- true");
    assert_eq!((&summary["gpu_hz"], &summary["saving_pct"]), (&json!(1_122_000_000), &Value::Null));
    assert_eq!(board.json("run --objective speed -- true")["gpu_hz"], 1_300_500_000);
}

#[test]
fn a_goal_shapes_the_tree_and_needs_times() {
    let board = Board::orin();
    let rows = "306,60,4\n612,50,2\n918,70,1.05\n1300.5,100,1";
    let rows =
        ["a", "b"].map(|name| String::from_iter(rows.lines().map(|row| format!("{name},{row}\n"))));
    board.write("timed.csv", format!("workload,gpu_mhz,energy_j,time_s\n{}", rows.concat()));
    for (goal, mhz) in [
        ("", 612),
        ("--objective edp", 918),
        ("--max-slowdown 6%", 918),
        ("--max-slowdown 4%", 1300),
    ] {
        board.json(&format!("train timed.csv --out m.json {goal}"));
        let clock = |document: &Value| document["gpu_hz"].as_u64().unwrap() / 1_000_000;
        assert_eq!(clock(&board.json("predict --model m.json")), mhz, "{goal}");
        let comparison =
            board.json(&format!("compare timed.csv --seeds 1 --html page.html {goal}"));
        assert_eq!(clock(&comparison["workloads"][0]["policies"]["best"]), mhz, "{goal}");
        assert_eq!(
            comparison["replayed"]["methods"][0]["bound_held_pct"].is_null(),
            !goal.contains('%')
        );
    }
    assert!(board.read("page.html").contains("Pareto front"));

    board.write("untimed.csv", include_str!("../../datasets/orin-finetune.csv"));
    for line in
        ["train untimed.csv --out m.json --objective edp", "compare untimed.csv --max-slowdown 10%"]
    {
        let output = board.output(line);
        assert!(
            !output.status.success() && stderr(&output).contains("add a time_s column"),
            "{output:?}"
        );
    }
}

#[test]
fn collect_adds_a_grid_of_the_knobs_that_the_board_has() {
    let board = Board::orin();
    std::fs::remove_dir_all(board.path("sys/kernel")).unwrap();
    let cpu = || board.read("sys/devices/system/cpu/cpufreq/policy4/scaling_min_freq");
    let found = cpu();
    let (mut collect, job) =
        board.start(&format!("collect --end-job --out m.csv --knobs gpu,cpu,mem {QUICK}"));
    let _training = job.train(bert());
    assert!(collect.wait().success());
    assert!(
        collect.log().contains("memory clock can't be set")
            && collect.stdout().contains("Best with more knobs")
    );
    let rows = board.rows("m.csv");
    let with_cpu = rows.iter().filter(|row| row["cpu_hz"].parse::<u64>().is_ok()).count();
    assert!(with_cpu >= 12 && rows.len() == 12 + with_cpu, "{rows:?}");
    assert_eq!((cpu(), board.limits()), (found, FREE));
}
