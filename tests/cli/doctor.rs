//! `jetgov doctor` on the fixture boards. python/tests has the cases that need a second user.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{self, Board, FREE, GPU, stderr};

fn boards() -> impl Iterator<Item = Board> {
    let entries = fs::read_dir("tests/fixtures/boards").unwrap().map(Result::unwrap);
    let folders = entries.filter(|entry| entry.path().is_dir());
    folders.map(|folder| Board::fixture(folder.file_name().to_str().unwrap()))
}

/// Also checks what holds of every report.
#[track_caller]
fn report(board: &Board, flags: &str) -> Value {
    let output = board.output(&format!("doctor --json {flags}"));
    let report: Value = serde_json::from_slice(&output.stdout).expect("a report");
    let findings = report["findings"].as_array().unwrap();
    let works = findings.iter().all(|finding| finding["level"] != "failure");
    assert_eq!((&report["works"], output.status.success()), (&json!(works), works));
    assert!(findings.iter().all(|one| (one["level"] == "ok") == one["remedy"].is_null()));
    report
}

#[track_caller]
fn assert_finds(report: &Value, check: &str, level: &str, words: &str) {
    let is_it = |one: &Value| {
        one["check"] == check && one["level"] == level && one.to_string().contains(words)
    };
    assert!(report["findings"].as_array().unwrap().iter().any(is_it), "{report:#}");
}

fn verdicts(report: &Value) -> Vec<&str> {
    let probes = report["self_test"].as_array().unwrap();
    probes.iter().map(|probe| probe["verdict"].as_str().unwrap()).collect()
}

#[test]
fn every_fixture_works_and_is_left_untouched() {
    for board in boards() {
        assert_eq!(report(&board, "")["works"], true);
        assert!(!board.path("run").exists());
    }
}

#[test]
fn the_report_reads_well() {
    let output = Board::fixture("agx-orin-jp7").output("doctor --self-test");
    insta::assert_snapshot!(String::from_utf8(output.stdout).unwrap());
}

#[test]
fn each_trouble_has_its_level_and_its_remedy() {
    let gpu = |file: &str| format!("{GPU}/{file}");
    let config = "etc/jetgov/config.toml";
    let cpu = "sys/devices/system/cpu/cpufreq/policy0";
    let cpu_top = Board::orin().read(&format!("{cpu}/scaling_max_freq"));
    for (file, text, check, level, words) in [
        (&*gpu("available_frequencies"), "none", "node", "failure", "dmesg"),
        (&gpu("available_frequencies"), "306000000", "table", "failure", "one clock"),
        (&gpu("min_freq"), "1300500000", "limits", "warning", "nvpmodel -m"),
        (&gpu("max_freq"), "612000000", "limits", "warning", "nvpmodel -m"),
        (&format!("{cpu}/scaling_min_freq"), &cpu_top, "limits", "warning", "CPU is pinned"),
        ("proc/device-tree/compatible", "other", "board", "note", "--snapshot"),
        ("proc/device-tree/compatible", "other", "model", "note", "jetgov compare"),
        ("proc/device-tree/compatible", "p3767-0003", "model", "warning", "jetgov collect"),
        ("var/lib/nvpmodel/status", "pmode:0002", "power-mode", "note", "nvpmodel -m 0"),
        ("var/lib/nvpmodel/status", "", "power-mode", "note", "nvpmodel -q"),
        ("etc/nvpmodel.conf", "", "power-mode", "warning", "empty or damaged"),
        (&gpu("governor"), "performance", "governor", "warning", "nvhost_podgov"),
        (&gpu("device/enable_3d_scaling"), "0", "governor", "warning", "3D scaling"),
        (config, "power_budget = '25W'", "budget", "note", "power_budget_always"),
        (config, "power_budget = '9W'", "budget", "warning", "draws 14.0 W"),
        ("sys/class/hwmon/hwmon1/name", "other", "rails", "warning", "ina3221"),
        ("sys/class/thermal/cooling_device1/cur_state", "2", "heat", "warning", "fan"),
        ("run/jtop.sock", "", "jtop", "note", "CTRL"),
        (config, "fixd = 1", "config", "failure", "fixd"),
        (config, "model = 'absent.json'", "config", "failure", "absent.json"),
        (config, "fixed = '612MHz'", "model", "ok", "612 MHz for the jobs that jetgov governs"),
        (config, "", "model", "ok", "sets no clock for other programs"),
    ] {
        let board = Board::orin();
        board.write(file, text);
        assert_finds(&report(&board, ""), check, level, words);
    }
}

#[test]
fn each_setting_is_stated_with_what_it_applies_to() {
    let board = Board::orin();
    let settings = "fixed = '612MHz'\npower_budget = '40W'";
    board.write("etc/jetgov/config.toml", format!("{settings}\npower_budget_always = true"));
    assert!(stderr(&board.output("govern --check")).contains("budget applies whatever runs"));
    board.write("etc/jetgov/config.toml", settings);
    assert!(stderr(&board.output("govern --check")).contains("only to jobs that jetgov governs"));

    let service = board.service("");
    assert!(service.log().contains("not in force without a job that jetgov governs"));
    let _lease = board.lease(json!({}));
    board.await_pin(612.0);
    let found = report(&board, "");
    assert_finds(&found, "limits", "ok", "every other program");
    assert_finds(&found, "budget", "ok", "whole board, kept while jetgov governs a job");
    let status = String::from_utf8(board.output("status").stdout).unwrap();
    assert!(status.contains("pinned by jetgov for all work on the GPU"), "{status}");
}

#[test]
fn without_a_gpu_nothing_is_tested_but_a_snapshot_is_still_saved() {
    let board = Board::orin();
    fs::remove_dir_all(board.path(GPU)).unwrap();
    let report = report(&board, "--self-test");
    assert_finds(&report, "node", "failure", "sys/class/devfreq");
    assert_eq!(report["self_test"], Value::Null);
    assert!(board.output("doctor --snapshot saved").status.success());
}

#[test]
fn the_service_is_asked_and_a_hung_one_is_a_failure() {
    let board = Board::orin();
    let service = board.service("");
    let _lease = board.lease(json!({"architecture": "decoder"}));
    board.await_pin(510.0);
    board.write("etc/jetgov/config.toml", "fixd = 1");
    let answered = report(&board, "");
    assert_finds(&answered, "service", "ok", "1 job");
    assert_finds(&answered, "limits", "ok", "510 MHz");
    assert_finds(&answered, "config", "warning", "fixd");
    service.signal(Signal::SIGSTOP);
    assert_finds(&report(&board, ""), "service", "failure", "does not answer");
}

#[test]
fn the_self_test_pins_each_clock_under_the_cap_and_restores() {
    for with_service in [false, true] {
        let board = Board::fixture("agx-orin-jp7");
        let _service = with_service.then(|| board.service(""));
        let report = report(&board, "--self-test");
        let probes = report["self_test"].as_array().unwrap().iter();
        let seen =
            Vec::from_iter(probes.map(|probe| probe["min_hz"].as_u64().unwrap() / 1_000_000));
        assert_eq!(seen, [306, 408, 510, 612, 714, 816]);
        assert_eq!(verdicts(&report), ["limits-only"; 6]);
        assert_finds(&report, "restore", "ok", "306 to 816 MHz");
        assert_eq!(board.limits(), (306.0, 816.0));
        assert!(!board.path("run/jetgov/journal.json").exists());
    }
}

#[test]
fn a_working_gpu_must_follow_its_limits() {
    let board = Board::fixture("agx-orin-jp7");
    board.set_limits((306.0, 408.0));
    board.write(&format!("{GPU}/device/load"), 900);
    let current = board.path(&format!("{GPU}/cur_freq"));
    fs::write(&current, "306000000").unwrap();
    let stuck = report(&board, "--self-test");
    assert_eq!(verdicts(&stuck), ["followed", "not-followed"]);
    assert_finds(&stuck, "self-test", "failure", "(408 MHz)");
    assert_eq!(board.limits(), (306.0, 408.0));

    fs::remove_file(&current).unwrap();
    std::os::unix::fs::symlink("min_freq", &current).unwrap();
    assert_eq!(verdicts(&report(&board, "--self-test")), ["followed"; 2]);
}

#[test]
fn the_self_test_is_refused_while_a_job_is_governed() {
    for with_service in [false, true] {
        let board = Board::orin();
        let _service = with_service.then(|| board.service(""));
        let _running = board.start("run --fixed 612MHz");
        let output = board.output("doctor --self-test");
        assert!(!output.status.success() && stderr(&output).contains("wait for it"), "{output:?}");
        assert_eq!(board.limits(), (612.0, 612.0));
    }
}

#[test]
fn a_killed_self_test_leaves_no_pin() {
    let board = Board::orin();
    board.write(&format!("{GPU}/device/load"), 900);
    let doctor = board.spawn(&mut board.command("doctor --self-test"));
    support::eventually("a pin", || Some(board.limits()).filter(|(min, max)| min == max));
    doctor.signal(Signal::SIGKILL);
    board.await_limits(FREE);
}

#[test]
fn a_snapshot_of_each_fixture_gives_the_same_status() {
    for board in boards() {
        board.json("doctor --snapshot new/saved");
        assert_eq!(board.json("status --root new/saved"), board.json("status"));
    }
}

#[test]
fn a_snapshot_holds_the_other_clocks_and_nothing_that_names_the_owner() {
    let board = Board::orin();
    let wanted = [
        "etc/nv_tegra_release",
        "sys/class/devfreq/bwmgr/max_freq",
        "sys/devices/system/cpu/cpufreq/policy4/scaling_max_freq",
        "sys/kernel/nvpmodel_clk_cap/emc",
        "sys/kernel/nvpmodel_emc_cap/emc_iso_cap",
    ];
    let private = [
        "etc/hostname",
        "etc/machine-id",
        "proc/device-tree/serial-number",
        "sys/class/hwmon/hwmon1/device/serial",
        "sys/class/devfreq/17000000.gpu/device/ecid",
    ];
    wanted.iter().chain(&private).for_each(|file| board.write(file, 1));
    board.json("doctor --snapshot saved");
    let saved = |file| board.read(&format!("saved/{file}"));
    assert_eq!(
        (wanted.map(saved), private.map(saved)),
        (["1"; 5].map(String::from), <_>::default())
    );
}

#[test]
fn a_snapshot_overwrites_nothing() {
    let board = Board::orin();
    board.write("full/notes", "mine");
    for taken in ["full", "full/notes", "."] {
        let output = board.output(&format!("doctor --snapshot {taken}"));
        assert!(!output.status.success() && stderr(&output).contains("name a new one"));
    }
    assert_eq!(fs::read_dir(board.path("full")).unwrap().count(), 1);
    assert!(board.output("doctor --snapshot tmp").status.success(), "an empty folder will do");
}
