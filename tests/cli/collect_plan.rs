//! `collect --plan` on a fixture board.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Board, FREE, Process, QUICK, SLEEPER, stderr};

const FROZEN: &str = include_str!("../fixtures/formats/collect-plan-v1.toml");
const COLLECT: &str = "collect --plan plan.toml --out mine.csv";

/// A board with a plan of shell scripts, by name.
fn planned(header: &str, scripts: &[(&str, &str)]) -> Board {
    let board = Board::orin();
    let workloads = scripts.iter().map(|(name, script)| {
        format!("[[workload]]\nname = '{name}'\nargs = ['echo {name} >> started; {script}']\n")
    });
    board.write(
        "plan.toml",
        format!("command = ['sh', '-c']\n{header}\n{}", String::from_iter(workloads)),
    );
    board
}

fn start(board: &Board, flags: &str) -> Process {
    board.spawn(&mut board.command(&format!("{COLLECT} {QUICK} {flags}")))
}

fn outcomes(collect: &Process) -> Value {
    let document: Value = serde_json::from_str(&collect.stdout()).unwrap();
    document["workloads"].as_array().unwrap().iter().map(|one| one["outcome"].clone()).collect()
}

#[test]
fn a_plan_goes_on_past_failures_and_resumes_without_starting_what_is_complete() {
    let scripts = [("big", "kill -9 $$"), ("good", SLEEPER[3]), ("bad", "exit 3")];
    let board = planned("", &scripts);
    let mut first = start(&board, "--cool-down 0s");
    let _training = board.job().train(json!({"layers": 2}));
    assert_eq!(first.wait().code(), Some(1));
    let table = first.stdout();
    for words in ["big: the job was killed by signal 9", "status 3", "measured", "1 of 3 workloads"]
    {
        assert!(table.contains(words), "{table}");
    }
    assert_eq!((board.rows("mine.csv").len(), board.limits()), (12, FREE));

    let mut second = start(&board, "--cool-down 0s --json");
    assert_eq!(second.wait().code(), Some(1));
    assert_eq!(outcomes(&second), json!(["failed", "already-there", "failed"]));
    assert_eq!(board.read("started"), "big\ngood\nbad\nbig\nbad\n");
}

#[test]
fn an_interrupt_stops_the_plan_and_keeps_its_rows() {
    let board = planned("", &[("first", SLEEPER[3]), ("second", "true")]);
    let line = format!("{COLLECT} --json --warm-up 0s --settle 0s --window 300ms");
    let mut collect = board.spawn(&mut board.command(&line));
    let _training = board.job().train(json!({}));
    collect.await_log("[ 2/36]");
    collect.signal(Signal::SIGTERM);
    assert_eq!(collect.wait().signal(), Some(Signal::SIGTERM as i32));
    assert_eq!(outcomes(&collect), json!(["interrupted", "not-started"]));
    assert!(board.rows("mine.csv").len() >= 2 && board.limits() == FREE);
}

#[test]
fn the_next_workload_waits_until_the_board_is_cool() {
    let zones = "sys/class/thermal/thermal_zone*/temp";
    let heat = format!("for zone in {zones}; do echo 70000 > $zone; done");
    let board = planned("", &[("hot", &heat), ("next", "true")]);
    let mut collect = start(&board, "");
    collect.await_log("cooling from 70.0 to 47.5 °C");
    assert_eq!(board.read("started"), "hot\n");
    for entry in fs::read_dir(board.path("sys/class/thermal")).unwrap() {
        fs::write(entry.unwrap().path().join("temp"), "47000").unwrap();
    }
    collect.wait();
    assert_eq!(board.read("started"), "hot\nnext\n");
}

#[test]
fn a_hung_job_is_ended_at_the_timeout() {
    let board = planned("timeout = '1s'", &[("hung", SLEEPER[3]), ("next", "true")]);
    let mut collect = start(&board, "--cool-down 0s");
    let job = board.job();
    assert_eq!(collect.wait().code(), Some(1));
    assert!(!job.is_alive() && collect.stdout().contains("hung: the job was ended after 1.0 s"));
    assert_eq!(board.read("started"), "hung\nnext\n");
}

#[test]
fn keep_running_lets_each_job_finish_past_the_timeout_and_tells_of_one_that_fails() {
    let script = "echo $$ $JETGOV_SOCKET > job.new; mv job.new job; printenv JETGOV_KEEP_BEFORE > \
        guard; sleep 7; touch saved; exit 3";
    let board = planned("timeout = '5s'", &[("only", script)]);
    // Two clocks make the sweep short.
    board.set_limits((306.0, 408.0));
    let mut collect = start(&board, "--keep-running");
    let _training = board.job().train(json!({}));
    assert_eq!(collect.wait().code(), Some(1));
    assert!(board.path("saved").exists() && board.read("guard").is_empty());
    for words in ["the curve is whole, but the job exited with status 3", "1 of 1 workload"] {
        assert!(collect.stdout().contains(words), "{}", collect.stdout());
    }
}

#[test]
fn a_change_of_power_mode_ends_the_job_and_the_plan() {
    let board = planned("", &[("first", SLEEPER[3]), ("second", "true")]);
    let mut collect = board.spawn(&mut board.command(&format!("{COLLECT} --json")));
    let job = board.job();
    board.write("var/lib/nvpmodel/status", "pmode:0002");
    assert_eq!(collect.wait().code(), Some(1));
    assert!(!job.is_alive() && collect.log().contains("the board became"));
    assert_eq!(outcomes(&collect), json!(["failed", "not-started"]));
}

#[test]
fn a_curve_with_marked_rows_is_not_complete() {
    let board = planned("", &[("only", SLEEPER[3])]);
    let line = format!("{COLLECT} --json --repeats 1 --warm-up 0s --settle 0s --window 200ms");
    let mut collect = board.spawn(&mut board.command(&line));
    let _training = board.job().train(json!({}));
    collect.await_log("[ 3/12]");
    board.write("sys/class/thermal/cooling_device1/cur_state", 1);
    assert_eq!((collect.wait().code(), outcomes(&collect)), (Some(1), json!(["disturbed"])));
}

#[test]
fn the_frozen_plan_runs_in_its_own_folder_and_describes_its_rows() {
    let board = Board::fixture("orin-nano-jp5");
    board.write("plans/plan.toml", FROZEN);
    let line = "collect --root . --plan plans/plan.toml --out mine.csv --whole-runs --cool-down 0s";
    let line = &format!("{line} --layers 4");
    assert_eq!(board.json(line)["complete"], true);
    assert_eq!(board.read("plans/started"), "\n".repeat(6) + &"--rank 8\n".repeat(6));
    let row = board.rows("mine.csv").pop().unwrap();
    assert_eq!(
        ["workload", "model", "task", "architecture", "params", "layers"].map(|key| &row[key]),
        ["described", "bert-base", "sst2", "encoder", "110000000", "4"]
    );
    assert_eq!(board.json(line)["workloads"][1]["outcome"], "already-there");
}

#[test]
fn a_workload_whose_arguments_or_script_change_gets_a_curve_of_its_own() {
    let board = Board::orin();
    board.set_limits((306.0, 408.0));
    let mut names = Vec::new();
    for (argument, script, outcome) in [
        (8, "sleep 0.01", "measured"),
        (8, "sleep 0.01", "already-there"),
        (16, "sleep 0.01", "measured"),
        (16, "sleep 0.01", "already-there"),
        (16, "sleep 0.02", "measured"),
        (8, "sleep 0.01", "already-there"),
    ] {
        board.write("job.sh", script);
        let workload = format!("{{name = 'tuned', args = [{argument}]}}");
        board.write("plan.toml", format!("command = ['sh', 'job.sh']\nworkload = [{workload}]"));
        let result =
            board.json(&format!("{COLLECT} --whole-runs --cool-down 0s"))["workloads"][0].take();
        assert_eq!([&result["workload"], &result["outcome"]], ["tuned", outcome]);
        names.push(result["curve"]["workload"].as_str().unwrap().to_owned());
    }
    let is_first = Vec::from_iter(names.iter().map(|name| name == "tuned"));
    assert_eq!(is_first, [true, true, false, false, false, true]);
    assert!(names[2] == names[3] && names[3] != names[4] && names[4].starts_with("tuned/job-"));
    assert_eq!(board.rows("mine.csv").len(), 9);
    assert_eq!(board.json("compare mine.csv --seeds 0")["workloads"].as_array().unwrap().len(), 3);
}

#[test]
fn a_faulty_plan_starts_nothing() {
    for (good, bad, cause) in [
        ("timeout", "timeuot", "unknown field `timeuot`"),
        ("task", "tsak", "unknown field `tsak`"),
        ("layers", "depth", "`depth`"),
        ("\"110M\"", "\"many\"", "params: \"many\" is not"),
        ("\"10min\"", "10", "\"30min\""),
        ("[\"--rank\", 8]", "\"--rank 8\"", "a list of words"),
        ("8]", "0.10]", "put it in quotes"),
        ("\"plain\"", "\"Described\"", "two workloads are named"),
        ("\"plain\"", "\" \"", "give a name"),
        ("\"sh\"", "\"\"", "names no program"),
        ("\"sh\"", "\"no-such-program\"", "cannot run no-such-program"),
        (FROZEN, "command = ['sh']", "has no [[workload]]"),
    ] {
        let board = Board::orin();
        board.write("plan.toml", FROZEN.replacen(good, bad, 1));
        let output = board.output(COLLECT);
        assert!(!output.status.success() && stderr(&output).contains(cause), "{output:?}");
        assert!(!board.path("started").exists() && !board.path("mine.csv").exists());
    }
}

#[test]
fn the_shipped_plan_finds_its_script_and_its_data() {
    let board = Board::orin();
    let check = "#!/bin/sh\n[ -f \"$1\" ] && [ -f \"$3\" ] && echo \"$*\" >> \"$TMPDIR/started\"\n";
    board.write("bin/python3", check);
    fs::set_permissions(board.path("bin/python3"), fs::Permissions::from_mode(0o755)).unwrap();
    let plan = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/first-dataset.toml");
    let mut command = board.command("collect --out mine.csv --cool-down 0s --plan");
    command.arg(plan).env("PATH", board.path("bin")).output().unwrap();
    let started = board.read("tmp/started");
    assert_eq!(std::collections::BTreeSet::from_iter(started.lines()).len(), 24);
}
