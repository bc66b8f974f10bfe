//! `jetgov plan`, through the real binary.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

const EXAMPLE: &str = include_str!("../../examples/profile.csv");
/// A second and 40 J at the top clock. Waiting takes no longer at the low one.
const WAIT_AND_WORK: &str = "phase,gpu_mhz,time_s,energy_j\n\
    wait,306,0.5,5\nwait,612,0.5,15\nwork,306,1,20\nwork,612,0.5,25\n";

struct Ran {
    /// Stdout, if the command succeeded.
    printed: Option<String>,
    stderr: String,
    folder: tempfile::TempDir,
}

fn plan(profile: &str, flags: &str) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("profile.csv"), profile).unwrap();
    let mut jetgov = Command::new(env!("CARGO_BIN_EXE_jetgov"));
    jetgov.args(["plan", "profile.csv"]).args(flags.split(' ')).current_dir(&folder);
    let output = jetgov.output().unwrap();
    let printed = output.status.success().then(|| String::from_utf8(output.stdout).unwrap());
    Ran { printed, stderr: String::from_utf8(output.stderr).unwrap(), folder }
}

fn document(profile: &str, flags: &str) -> Value {
    let ran = plan(profile, &format!("{flags} --json"));
    serde_json::from_str(&ran.printed.expect(&ran.stderr)).unwrap()
}

#[track_caller]
fn assert_gains(result: &Value, saving_pct: f64, slowdown_pct: f64) {
    assert!((result["saving_pct"].as_f64().unwrap() - saving_pct).abs() < 1e-9, "{result}");
    assert_eq!(result["slowdown_pct"], slowdown_pct);
}

#[test]
fn the_example_is_printed_and_drawn() {
    let text = plan(EXAMPLE, "--max-slowdown 3%").printed.unwrap();
    assert!(text.lines().all(|line| line.chars().count() <= 80));
    insta::assert_snapshot!(text);
}

#[test]
fn both_switches_of_the_cycle_are_charged_time_and_energy() {
    let result = document(WAIT_AND_WORK, "--max-slowdown 1% --switch-cost 5ms");
    assert_gains(&result, 24.0, 1.0);
    assert_gains(&result["free_switching"], 25.0, 0.0);
    assert_gains(&result["single_clock"], 0.0, 0.0);
    assert_eq!(result["switches"], 2);
    assert_eq!(result["schedule"][0]["gpu_hz"], 306_000_000);

    assert_gains(&document(WAIT_AND_WORK, "--max-slowdown 0.9999999%"), 0.0, 0.0);
    assert_gains(&document(WAIT_AND_WORK, "--max-slowdown 0% --switch-cost 0"), 25.0, 0.0);
    assert_gains(&document(WAIT_AND_WORK, "--max-slowdown 1% --switch-energy 500mJ"), 22.5, 1.0);
    assert_gains(&document(WAIT_AND_WORK, "--max-slowdown 1% --switch-energy 6J"), 0.0, 0.0);
}

#[test]
fn a_spreadsheets_profile_with_counts_gives_the_same_plan() {
    let messy = "\u{feff}My step\r\nKernel;GPU MHz;Count;Time (s);Power (W)\r\n\
        wait;306;2;0,25;10\r\nwork;306;;1;20\r\n\r\nwait;612 MHz;2;0,25;30\r\nwork;612;;0,5;50\r\n";
    assert_gains(&document(messy, "--max-slowdown 1%"), 24.0, 1.0);
}

#[test]
fn the_schedule_file_holds_each_phase_and_the_single_clock() {
    let profile = "phase,gpu_mhz,mem_mhz,time_s,energy_j\n\
        a,612,2133,1,5\na,612,3199,1,9\nb,612,2133,2,9\nb,612,3199,1,9\n";
    let ran = plan(profile, "--max-slowdown 1% --out schedule.json");
    assert!(ran.printed.unwrap().contains("612/2133 MHz"));
    let written = fs::read(ran.folder.path().join("schedule.json")).unwrap();
    let clocks = |mem_hz: u64| json!({"gpu_hz": 612_000_000, "mem_hz": mem_hz});
    let expected = json!({
        "format": "jetgov-schedule",
        "version": 1,
        "phases": {"a": clocks(2_133_000_000), "b": clocks(3_199_000_000)},
        "single_clock": clocks(3_199_000_000),
        "max_slowdown": "1%",
    });
    assert_eq!(serde_json::from_slice::<Value>(&written).unwrap(), expected);
}

#[test]
fn phases_with_no_clock_in_common_need_room_to_switch() {
    let profile = "phase,gpu_mhz,time_s,energy_j\na,306,0.5,5\nb,612,0.5,5\n";
    let ran = plan(profile, "--max-slowdown 1%");
    assert!(ran.printed.unwrap().contains("none fits"));
    assert!(ran.stderr.contains("some lack the top one (a)"), "{}", ran.stderr);
    let ran = plan(profile, "--max-slowdown 0.5%");
    assert!(ran.printed.is_none() && ran.stderr.contains("no schedule is within 0.5%"));
}

#[test]
fn a_long_step_is_shown_by_stretches() {
    let rows = (0..100)
        .map(|at| format!("k{at},306,{},1\nk{at},612,0.1,2\n", if at < 40 { 0.1 } else { 9.0 }));
    let profile = format!("phase,gpu_mhz,time_s,energy_j\n{}", String::from_iter(rows));
    let text = plan(&profile, "--max-slowdown 1%").printed.unwrap();
    assert!(text.contains("k0 and 39 more") && text.contains("k40 and 59 more"), "{text}");
}

#[test]
fn a_slip_is_explained_and_costs_no_file() {
    for (flags, complaint) in [
        ("--max-slowdown 5", "as in 5%"),
        ("--max-slowdown -5%", "out of range"),
        ("--max-slowdown 5% --switch-cost 5", "with its unit"),
        ("--max-slowdown 5% --switch-energy -1J", "with its unit"),
        ("--max-slowdown 5% --out profile.csv", "is not a schedule"),
    ] {
        let ran = plan(EXAMPLE, flags);
        assert!(ran.printed.is_none() && ran.stderr.contains(complaint), "{}", ran.stderr);
        assert_eq!(fs::read_to_string(ran.folder.path().join("profile.csv")).unwrap(), EXAMPLE);
    }
    let dataset = plan("workload,gpu_mhz,energy_j\na,306,1\n", "--max-slowdown 5%");
    assert!(dataset.stderr.contains("no column phase and no column time_s"), "{}", dataset.stderr);
}
