//! Desktop and server cards, through the real loader and a stand-in for the driver's library.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{self, Board, FREE, QUICK, eventually, stderr};

/// A card's lock, memory lock, power limit and persistence mode, as they are found.
pub const UNTOUCHED: [u32; 4] = [0, 0, 300_000, 0];
pub const JOURNAL: &str = "run/jetgov/journal.json";

static LIBRARY_FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("nvml");
    std::fs::create_dir_all(&folder).unwrap();
    // Another test process may be loading the last build.
    let build = tempfile::tempdir_in(&folder).unwrap();
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.args(["--edition=2024", "--crate-type=cdylib", "tests/nvml/stand_in.rs", "--out-dir"]);
    assert!(rustc.arg(build.path()).status().unwrap().success());
    std::fs::rename(build.path().join("libstand_in.so"), folder.join("libnvidia-ml.so.1")).unwrap();
    folder
});

fn with_cards(mut board: Board, count: u8) -> Board {
    for index in 0..count {
        board.write(&format!("cards/{index}/uuid"), format!("GPU-a{index}"));
        board.write(&format!("cards/{index}/limit_mw"), UNTOUCHED[2]);
    }
    board.environment =
        vec![("LD_LIBRARY_PATH", LIBRARY_FOLDER.clone()), ("STAND_IN", board.path("cards"))];
    board
}

pub fn desktop(cards: u8) -> Board {
    with_cards(Board::empty(), cards)
}

pub fn state(board: &Board, card: u8) -> [u32; 4] {
    let read = |file| board.read(&format!("cards/{card}/{file}")).parse().unwrap_or(0);
    ["lock", "mem_lock", "limit_mw", "persistence"].map(read)
}

#[track_caller]
pub fn await_state(board: &Board, card: u8, expected: [u32; 4]) {
    eventually(&format!("{expected:?}"), || (state(board, card) == expected).then_some(()));
}

#[track_caller]
pub fn assert_fails(board: &Board, line: &str, words: &str) {
    let output = board.output(line);
    assert!(!output.status.success() && stderr(&output).contains(words), "{output:?}");
}

#[test]
fn status_and_monitor_read_the_card() {
    let board = desktop(1);
    board.write("cards/0/reasons", 0x4 | 0x20);
    let status = board.json("status");
    let keys = ["board", "node", "power_mode", "gpu_hz", "power_w", "temp_c", "throttled"];
    assert_eq!(
        json!(keys.map(|key| &status[key])),
        json!(["stand-in-100", "GPU-a0", "300W", 1_995_000_000, 100.0, 55.0, true])
    );
    assert_eq!(status["clocks_hz"].as_array().unwrap().len(), 160);
    assert_eq!(status["card"]["throttle_reasons"], json!(["power-limit", "heat"]));
    assert!(board.output("monitor --duration 300ms").status.success());
    board.write("cards/0/driver", "old");
    let with_old_calls = board.json("status");
    assert_eq!(keys.map(|key| &with_old_calls[key]), keys.map(|key| &status[key]));
    assert_eq!(state(&board, 0), UNTOUCHED);
}

#[test]
fn run_locks_the_clock_limits_the_power_and_leaves_the_card_as_found() {
    for (with_service, persistence) in [(false, 0), (true, 1)] {
        let board = desktop(1);
        board.write("cards/0/persistence", persistence);
        let _service = with_service.then(|| board.service(""));
        let (mut run, job) = board.start("run --fixed 1200MHz --power-limit 200W");
        assert_eq!(state(&board, 0), [1200, 0, 200_000, 1]);
        assert_eq!(board.json("status")["max_hz"], 1_200_000_000);
        job.signal(Signal::SIGTERM);
        run.wait();
        assert_eq!(state(&board, 0), [0, 0, 300_000, persistence]);
    }
}

#[test]
fn energy_comes_from_the_counter_only_where_that_agrees_with_the_readings() {
    let cases = [
        ("", "counter", 101.0..110.0),
        ("no-counter", "power", 99.0..101.0),
        ("wild-counter", "power", 99.0..101.0),
    ];
    let runs = cases.map(|case| {
        let board = desktop(1);
        board.write("cards/0/fault", case.0);
        (board.spawn(&mut board.command("run --json -- sleep 6")), case, board)
    });
    for (mut run, (fault, source, watts), _board) in runs {
        run.wait();
        let summary: serde_json::Value = serde_json::from_str(&run.stdout()).unwrap();
        let mean = summary["energy_j"].as_f64().unwrap() / summary["time_s"].as_f64().unwrap();
        assert!(watts.contains(&mean) && summary["rails"] == json!(["CARD"]), "{summary}");
        assert_eq!(summary["energy_source"], source);
        assert_eq!(run.log().contains("times what its power readings do"), fault == "wild-counter");
    }
}

#[test]
fn the_energy_is_that_of_the_locked_clock() {
    for (clock, watts) in [("1200MHz", 83.0), ("2400MHz", 385.0)] {
        let board = desktop(1);
        board.write("cards/0/follows_clock", 1);
        let summary = board.json(&format!("run --fixed {clock} -- sleep 3"));
        let mean = summary["energy_j"].as_f64().unwrap() / summary["time_s"].as_f64().unwrap();
        // The counter reads a tenth more, and the first reading may come before the lock.
        assert!((0.95..1.25).contains(&(mean / watts)), "{summary}");
    }
}

#[test]
fn a_card_that_lists_no_clocks_is_monitored_and_not_governed() {
    let board = desktop(1);
    board.write("cards/0/fault", "no-clocks");
    assert_eq!(board.json("monitor --duration 300ms --interval 100ms")["power_w"]["max"], 100.0);
    assert_eq!(board.json("status")["clocks_hz"], json!([]));
    assert_fails(&board, "run --strict -- true", "list the memory clocks");
    assert_eq!(state(&board, 0), UNTOUCHED);
}

#[test]
fn the_orin_trees_clock_is_scaled_to_the_card_if_it_is_asked_for() {
    assert_eq!(desktop(1).json("run --architecture encoder -- true")["gpu_hz"], json!(null));
    let board = desktop(1);
    board.write("tree.json", include_str!("../../models/orin-finetune.json"));
    let (run, _job) = board.start("run --model tree.json");
    // 714 of Orin's 1300.5 MHz.
    assert_eq!(state(&board, 0)[0], 1425);
    run.await_log("trained on the board agx-orin, but this is stand-in-100");

    let trial = desktop(1).output("compare --repeats 1 -- sleep 0.1");
    let table = String::from_utf8(trial.stdout).unwrap();
    assert!(table.lines().any(|row| row.starts_with("fixed clock") && row.contains("1425 MHz")));
}

#[test]
fn a_power_limit_stays_between_the_cards_least_and_what_was_found() {
    for (asked, expected) in [("50W", "100000"), ("340W", "300000")] {
        let output =
            desktop(1).output(&format!("run --power-limit {asked} -- cat cards/0/limit_mw"));
        assert_eq!(output.stdout, expected.as_bytes());
        assert!(stderr(&output).contains("takes no less than 100.0 W"), "{output:?}");
    }
    let output = Board::orin().output("run --power-limit 30W -- true");
    assert!(stderr(&output).contains("use --power-budget"), "{output:?}");
}

#[test]
fn another_programs_power_limit_is_left() {
    let board = desktop(1);
    board.write("script", "printf 250000 > cards/0/limit_mw");
    board.json("run --power-limit 200W -- sh script");
    assert_eq!(state(&board, 0), [0, 0, 250_000, 0]);
}

#[test]
fn a_sweep_thins_the_table_and_its_tree_governs_the_card_unscaled() {
    let board = desktop(1);
    board.write("etc/jetgov/config.toml", "power_limit = '250W'");
    let (mut collect, job) = board.start(&format!("collect --end-job --out mine.csv {QUICK}"));
    let _training = job.train(json!({"layers": 2}));
    assert!(collect.wait().success() && state(&board, 0) == UNTOUCHED, "{}", collect.log());
    let rows = board.rows("mine.csv");
    assert_eq!(rows.len(), 17);
    for row in rows {
        assert_eq!(["power_mode", "rails", "marks"].map(|key| &row[key]), ["250W", "CARD", ""]);
    }
    assert!(board.output("train mine.csv --out mine.json").status.success());
    let predicted = board.json("predict --model mine.json")["gpu_hz"].clone();
    assert_eq!(board.json("run --model mine.json -- true")["gpu_hz"], predicted);
}

#[test]
fn throttle_reasons_become_marks() {
    let cases = [(0x4, json!([])), (0x48, json!(["heat"])), (0x88, json!(["overcurrent"]))];
    for (reasons, marks) in cases.into_iter().chain([(0x10, json!(["pin"]))]) {
        let board = desktop(1);
        board.write("cards/0/reasons", reasons);
        assert_eq!(board.json("run --fixed 2595MHz -- sleep 1")["marks"], marks, "{reasons:#x}");
    }
}

#[test]
fn the_memory_clock_is_locked_where_the_card_can_and_skipped_where_not() {
    for (fault, mem_lock) in [("", 810), ("turing", 0)] {
        let board = desktop(1);
        board.write("cards/0/fault", fault);
        let service = board.service("");
        let lease = board.hold([1200.0, 1000.0, 810.0]);
        assert_eq!(state(&board, 0), [1200, mem_lock, 300_000, 1]);
        service.await_log(if mem_lock == 0 { "memory clock can't be set" } else { "listening" });
        drop(lease);
        await_state(&board, 0, UNTOUCHED);
    }
}

#[test]
fn after_a_kill_the_right_card_is_put_back_without_a_flag() {
    for repair in [None, Some("restore"), Some("run --gpu 0 -- true")] {
        let board = desktop(2);
        let (mut run, job) = board.start("run --gpu 1 --fixed 1200MHz --power-limit 200W");
        assert_eq!([state(&board, 0), state(&board, 1)], [UNTOUCHED, [1200, 0, 200_000, 1]]);
        match repair {
            None => run.signal(Signal::SIGKILL),
            Some(line) => {
                run.kill_with_its_guardian();
                // Indices can change, as when a card is hidden from a container.
                std::fs::rename(board.path("cards/0"), board.path("cards/x")).unwrap();
                std::fs::rename(board.path("cards/1"), board.path("cards/0")).unwrap();
                std::fs::rename(board.path("cards/x"), board.path("cards/1")).unwrap();
                board.json(&line.replace("--gpu 0", "--gpu GPU-a0"));
            }
        }
        (0..2).for_each(|card| await_state(&board, card, UNTOUCHED));
        assert!(job.is_alive());
    }
}

#[test]
fn the_first_journal_format_of_a_card_is_applied() {
    let board = desktop(1);
    board.write(JOURNAL, include_str!("../fixtures/formats/journal-v1-card.json"));
    board.write("proc/sys/kernel/random/boot_id", "frozen-boot");
    for (file, value) in [("lock", 1200), ("limit_mw", 200_000), ("persistence", 1)] {
        board.write(&format!("cards/0/{file}"), value);
    }
    assert_eq!(board.json("restore")["restored"][0]["power_limit_w"], 300.0);
    assert_eq!(state(&board, 0), UNTOUCHED);
}

#[test]
fn of_several_cards_a_choice_must_be_made_and_only_that_is_governed() {
    let board = desktop(2);
    assert_fails(&board, "status", "choose one with --gpu: 0 is GPU-a0, 1 is GPU-a1");
    assert_fails(&board, "status --gpu 2", "no card 2");
    assert_fails(&board, "status --gpu first", "nvidia-smi -L");
    let first = board.start("run --gpu GPU-a1 --fixed 1200MHz");
    assert_fails(&board, "run --strict --gpu 0 -- true", "on one card");
    drop(first);
    await_state(&board, 1, UNTOUCHED);

    board.write("etc/jetgov/config.toml", "gpu = 1");
    let _service = board.service("");
    assert_fails(&board, "run --strict --gpu 0 -- true", "the service governs GPU-a1");
    assert_eq!(board.json("status --gpu 0")["node"], "GPU-a0");
    let _second = board.start("run --fixed 900MHz");
    assert_eq!([state(&board, 0)[0], state(&board, 1)[0]], [0, 900]);
}

#[test]
fn without_permission_the_job_runs_and_nothing_is_left_to_restore() {
    let board = desktop(1);
    board.write("cards/0/fault", "denied");
    let output = board.output("run --power-limit 200W -- touch ran");
    assert!(stderr(&output).contains("no permission; use sudo"), "{output:?}");
    assert!(output.status.success() && board.path("ran").exists() && !board.path(JOURNAL).exists());
    assert_eq!(board.output("run --strict -- true").status.code(), Some(125));
}

#[test]
fn a_lost_card_harms_no_job_and_is_governed_again_when_it_returns() {
    let board = desktop(1);
    let (mut run, job) = board.start("run --fixed 1200MHz");
    board.write("cards/0/fault", "lost");
    run.await_log("the card is lost");
    assert!(job.is_alive() && board.path(JOURNAL).exists());
    board.write("cards/0/lock", 0);
    board.write("cards/0/fault", "");
    await_state(&board, 0, [1200, 0, 300_000, 1]);
    job.signal(Signal::SIGTERM);
    run.wait();
    assert_eq!(state(&board, 0), UNTOUCHED);
}

#[test]
fn doctor_examines_a_card_and_its_self_test_goes_by_the_measured_clock() {
    let board = desktop(1);
    let report = board.json("doctor --self-test");
    let text = report["findings"].to_string();
    assert!(report["works"] == true && text.contains("stand-in-100"), "{text}");
    assert!(["nvpmodel", "jetson_clocks", "read back at"].iter().all(|word| !text.contains(word)));
    assert_eq!(report["self_test"].as_array().unwrap().len(), 16);
    assert_eq!(state(&board, 0), UNTOUCHED);
    board.write("cards/0/fault", "denied");
    assert!(!board.output("doctor --self-test").status.success());
}

#[test]
fn a_jetson_never_loads_the_library_even_while_its_node_is_late() {
    let board = with_cards(Board::orin(), 1);
    assert_eq!(board.json("run --gpu 0 --fixed 612MHz -- true")["gpu_hz"], 612_000_000);
    assert_fails(&board, "status --gpu 1", "this is a Jetson");
    assert_eq!(board.limits(), FREE);
    std::fs::remove_dir_all(board.path("sys/class/devfreq")).unwrap();
    assert_fails(&board, "status", "sys/class/devfreq");
    assert!(!board.path("cards/loaded").exists());
}

#[test]
fn a_jetson_that_cannot_be_told_for_one_waits_for_its_node_as_nvml_gives_no_clocks() {
    let board = desktop(1);
    board.write("cards/0/fault", "orin");
    assert_fails(&board, "status", "sys/class/devfreq");
    let _service = board.service("");
    assert!(board.path("cards/loaded").exists());
    board.write(&format!("{}/available_frequencies", support::GPU), "306000000 612000000");
    board.set_limits((306.0, 612.0));
    assert_eq!(board.json("status")["node"], "17000000.gpu");
}

#[test]
fn a_library_inside_another_root_is_not_loaded() {
    let mut board = desktop(1);
    board.environment.retain(|(name, _)| *name != "LD_LIBRARY_PATH");
    board.write("usr/lib/placeholder", "");
    let library = "libnvidia-ml.so.1";
    std::fs::copy(LIBRARY_FOLDER.join(library), board.path("usr/lib").join(library)).unwrap();
    assert_fails(&board, "status", "no GPU devfreq node in");
    assert!(!board.path("cards/loaded").exists());
}
