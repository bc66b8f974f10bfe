//! The CPU and memory clocks are put back as the GPU's is, whatever dies or meddles.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::net::UnixStream;

use nix::sys::signal::Signal;

use crate::support::{Board, FREE, Process, eventually};

const CPU: &str = "sys/devices/system/cpu/cpufreq";
const BPMP: &str = "sys/kernel/debug/bpmp/debug";
const LOCK_FILES: [&str; 3] = ["clk/emc/mrq_rate_locked", "bwmgr/bwmgr_halt", "clk/emc/rate"];
const JOURNAL: &str = "run/jetgov/journal.json";

/// Every file under /sys.
fn files(board: &Board) -> BTreeMap<String, String> {
    let (mut files, mut paths) = (BTreeMap::new(), vec![board.path("sys")]);
    while let Some(path) = paths.pop() {
        match fs::read_dir(&path) {
            Ok(entries) => paths.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => {
                let text = fs::read_to_string(&path).unwrap().trim().to_owned();
                files.insert(path.display().to_string(), text);
            }
        }
    }
    files
}

fn cpu(board: &Board, policy: u8) -> [String; 2] {
    let read = |bound| board.read(&format!("{CPU}/policy{policy}/scaling_{bound}_freq"));
    ["min", "max"].map(|bound| read(bound).trim().to_owned())
}

fn lock(board: &Board) -> [String; 3] {
    LOCK_FILES.map(|file| board.read(&format!("{BPMP}/{file}")).trim().to_owned())
}

fn set_lock(board: &Board, values: [u64; 3]) {
    for (file, value) in LOCK_FILES.iter().zip(values) {
        board.write(&format!("{BPMP}/{file}"), value);
    }
}

fn hold(board: &Board, cpu_mhz: f64, mem_mhz: f64) -> (Process, UnixStream) {
    let service = board.service("");
    (service, board.hold([612.0, cpu_mhz, mem_mhz]))
}

fn release(board: &Board, lease: UnixStream) {
    drop(lease);
    eventually("the journal is gone", || (!board.path(JOURNAL).exists()).then_some(()));
}

#[test]
fn each_jetpack_is_pinned_under_its_caps_and_left_as_found() {
    let bwmgr = |bound| format!("sys/class/devfreq/bwmgr/{bound}_freq");
    let rate = format!("{BPMP}/clk/emc/rate");
    for (fixture, cpu_khz, memory_file, memory_hz) in [
        ("agx-xavier-jp4", "1113600", &rate, "1331200000"),
        ("agx-orin-jp5", "1113600", &rate, "2133000000"),
        ("agx-orin-jp6", "1497600", &rate, "3199000000"),
        ("agx-orin-jp7", "1497600", &bwmgr("min"), "3199000000"),
    ] {
        let board = Board::fixture(fixture);
        let found = files(&board);
        let (_service, lease) = hold(&board, 9000.0, 9000.0);
        assert_eq!(cpu(&board, 0), [cpu_khz; 2], "{fixture}");
        assert_eq!(board.read(memory_file).trim(), memory_hz, "{fixture}");
        let mut caps = files(&board).into_iter().filter(|(path, _)| path.contains("nvpmodel"));
        assert!(caps.all(|(path, text)| found[&path] == text), "{fixture}");
        release(&board, lease);
        assert_eq!(files(&board), found, "{fixture}");
    }
}

#[test]
fn without_knobs_only_the_gpu_is_written() {
    let board = Board::orin();
    let found = files(&board);
    let _running = board.start("run --fixed 612MHz");
    let mut changed = files(&board).into_iter().filter(|(path, text)| found[path] != *text);
    assert!(board.limits() == (612.0, 612.0) && changed.all(|(path, _)| path.contains(".gpu/")));
}

#[test]
fn after_a_kill_the_guardian_or_restore_puts_all_three_back() {
    for (kills_guardian, found_lock) in
        [(false, [0, 0, 2_133_000_000]), (true, [1, 0, 3_199_000_000])]
    {
        let board = Board::orin();
        set_lock(&board, found_lock);
        board.write(&format!("{CPU}/policy4/scaling_max_freq"), 1_113_600);
        let found = files(&board);
        let (mut service, lease) = hold(&board, 1497.6, 665.6);
        assert_eq!([cpu(&board, 0), cpu(&board, 4)], [["1497600"; 2], ["1113600"; 2]]);
        assert_eq!(lock(&board), ["1", "1", "665600000"]);
        if kills_guardian {
            service.kill_with_its_guardian();
            assert_eq!(board.json("restore")["restored"].as_array().unwrap().len(), 5);
        } else {
            service.signal(Signal::SIGKILL);
        }
        release(&board, lease);
        assert_eq!(files(&board), found);
    }
}

#[test]
fn a_death_after_any_write_to_the_memory_lock_is_repaired() {
    // Locking, in which the rate can move by itself, and then unlocking.
    let states = [[0, 0, 2133], [1, 0, 204], [1, 1, 204], [1, 1, 3199], [1, 1, 2133], [1, 0, 2133]];
    for [locked, halted, mhz] in states {
        let board = Board::orin();
        board.write(JOURNAL, include_str!("../fixtures/formats/journal-v1-knobs.json"));
        board.write("proc/sys/kernel/random/boot_id", "frozen-boot");
        set_lock(&board, [locked, halted, mhz * 1_000_000]);
        board.write(&format!("{CPU}/policy0/scaling_min_freq"), 1_113_600);
        board.json("restore");
        assert_eq!(lock(&board), ["0", "0", "2133000000"]);
        assert_eq!(cpu(&board, 0), ["729600", "1497600"]);
    }
}

#[test]
fn a_new_power_mode_keeps_its_caps_and_frees_the_memory() {
    let board = Board::orin();
    set_lock(&board, [0, 0, 3_199_000_000]);
    let (service, lease) = hold(&board, 1497.6, 3199.0);
    board.write("var/lib/nvpmodel/status", "pmode:0002");
    board.set_limits((306.0, 612.0));
    board.write(&format!("{CPU}/policy0/scaling_min_freq"), 729_600);
    board.write(&format!("{CPU}/policy0/scaling_max_freq"), 1_113_600);
    service.await_log("power mode changed");
    release(&board, lease);
    assert_eq!([cpu(&board, 0), cpu(&board, 4)], [["729600", "1113600"]; 2]);
    assert_eq!(lock(&board), ["0", "0", "2133000000"]);
}

#[test]
fn the_memory_lock_of_jetson_clocks_is_noticed_and_left() {
    let board = Board::orin();
    let (service, lease) = hold(&board, 1113.6, 665.6);
    set_lock(&board, [1, 1, 3_199_000_000]);
    service.await_log("set emc to 3199 MHz");
    release(&board, lease);
    assert_eq!(lock(&board), ["1", "1", "3199000000"]);
    assert!(board.limits() == FREE && cpu(&board, 0) == ["729600", "1497600"]);
}

#[test]
fn a_cpu_whose_max_heat_hides_is_left_alone() {
    let board = Board::orin();
    board.write("sys/class/thermal/cooling_device2/cur_state", 1);
    board.write(&format!("{CPU}/policy4/scaling_max_freq"), 1_113_600);
    let (_service, lease) = hold(&board, 729.6, 665.6);
    assert_eq!(cpu(&board, 4), ["729600", "1113600"]);
    release(&board, lease);
    assert_eq!(cpu(&board, 4), ["729600", "1113600"]);
}

#[test]
fn a_clock_that_cannot_be_set_is_named_and_the_rest_go_on() {
    let board = Board::orin();
    fs::remove_dir_all(board.path(BPMP)).unwrap();
    let (run, _job) = board.start("run --knobs gpu,cpu,mem --architecture encoder");
    run.await_log("memory clock can't be set");
    assert!(run.log().contains("mount debugfs") && board.limits() == (714.0, 714.0));

    let board = Board::orin();
    let (service, _lease) = hold(&board, 1113.6, 665.6);
    board.write(&format!("{CPU}/policy8/scaling_max_freq"), "nonsense");
    service.await_log("CPU clock can't be set");
    assert!(board.limits() == (612.0, 612.0) && lock(&board) == ["1", "1", "665600000"]);
    assert_eq!(cpu(&board, 0), ["729600", "1497600"]);
    assert_eq!(board.json("status")["pinned_hz"], 612_000_000);
}
