//! `run`, `status` and `restore` on a fixture board.

use std::fs;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Board, FREE, GPU, stderr};

#[test]
fn the_job_keeps_its_stdio_and_exit_status() {
    let board = Board::orin();
    let script = format!("cat - {GPU}/min_freq {GPU}/max_freq; exit 7");
    let mut command = board.command("run --fixed 612MHz -- sh -c");
    command.arg(script).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"input\n").unwrap();
    let output = child.wait_with_output().unwrap();

    assert_eq!(output.status.code(), Some(7));
    assert_eq!(output.stdout, b"input\n612000000\n612000000\n");
    let log = stderr(&output);
    assert_eq!(
        log.lines().next().unwrap(),
        "jetgov: GPU at 612 MHz (fixed); at worst 112% slower than at 1300.5 MHz"
    );
    assert!(log.contains("no hook ever connected") && log.contains("a mean of 14.0 W"), "{log}");
    assert_eq!(board.limits(), FREE);
    assert_eq!(fs::read_dir(board.path("tmp")).unwrap().count(), 0);
}

#[test]
fn json_is_alone_on_stdout() {
    let output = Board::orin().output("run --json --architecture decoder -- echo hello");
    let summary: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((&summary["gpu_hz"], &summary["governed"]), (&json!(510_000_000), &json!(true)));
    let watts = summary["energy_j"].as_f64().unwrap() / summary["time_s"].as_f64().unwrap();
    assert!((watts - 14.0).abs() < 0.01, "{summary}");
    assert!(stderr(&output).contains("hello\n"));
}

#[test]
fn the_clock_follows_what_the_job_reports_unless_a_flag_says_otherwise() {
    let board = Board::orin();
    for (flags, mhz) in [("", 510.0), ("--architecture encoder", 714.0)] {
        let (mut run, job) = board.start(&format!("run --json {flags}"));
        assert_eq!(board.limits(), if flags.is_empty() { FREE } else { (mhz, mhz) });
        let _training = job.train(json!({"architecture": "decoder", "layers": 999}));
        run.await_log("layers");
        assert_eq!(board.limits(), (mhz, mhz));
        job.signal(Signal::SIGTERM);
        assert_eq!(run.wait().signal(), Some(Signal::SIGTERM as i32));
        assert_eq!(board.limits(), FREE);
    }
}

#[test]
fn a_job_that_reports_nothing_keeps_the_stock_governor_and_is_told_how_to_get_more() {
    let board = Board::orin();
    let output = board.output(&format!("run --json -- cat {GPU}/min_freq {GPU}/max_freq"));
    let summary: Value = serde_json::from_slice(&output.stdout).unwrap();
    let log = stderr(&output);
    assert!(log.contains("306000000\n1300500000") && log.contains("collect --whole-runs"), "{log}");
    assert_eq!((&summary["gpu_hz"], &summary["against_stock"]), (&Value::Null, &Value::Null));
    assert!(summary["governed"] == true && summary["energy_j"].as_f64() > Some(0.0));
}

#[test]
fn the_built_in_tree_gives_the_first_clock_only_on_its_own_board_and_mode() {
    let line = "run --architecture encoder --batch-size 8 -- true";
    let summary = Board::orin().json(line);
    assert_eq!(
        (&summary["gpu_hz"], &summary["features"]["batch_size"]),
        (&json!(714_000_000), &json!(8))
    );
    for elsewhere in ["agx-orin-jp7", "orin-nano-jp5"] {
        assert_eq!(Board::fixture(elsewhere).json(line)["gpu_hz"], Value::Null, "{elsewhere}");
    }
}

#[test]
fn a_clock_above_the_cap_is_lowered_to_it() {
    let board = Board::fixture("agx-orin-jp7");
    let output = board.output(&format!("run --fixed 1224MHz -- cat {GPU}/min_freq {GPU}/max_freq"));
    assert_eq!(output.stdout, b"816000000\n816000000\n");
    assert!(stderr(&output).contains("lowered to 816 MHz: power mode MODE_50W"), "{output:?}");
    assert_eq!(board.limits(), (306.0, 816.0));
}

#[test]
fn the_limits_found_are_the_ceiling_where_the_mode_is_unknown() {
    let board = Board::orin();
    fs::remove_file(board.path("etc/nvpmodel.conf")).unwrap();
    board.set_limits((408.0, 612.0));
    assert_eq!(board.json("run --fixed 1224MHz -- true")["gpu_hz"], 612_000_000);
    assert_eq!(board.limits(), (408.0, 612.0));
}

#[test]
fn min_clock_holds_from_a_flag_and_from_the_config() {
    let board = Board::orin();
    assert_eq!(board.json("run --fixed 306MHz --min-clock 600MHz -- true")["gpu_hz"], 612_000_000);
    board.write("etc/jetgov/config.toml", "min_clock = '816MHz'");
    assert_eq!(board.json("run --min-clock 306MHz --layers 2 -- true")["gpu_hz"], 816_000_000);
}

#[test]
fn what_cannot_be_governed_still_runs_unless_strict() {
    let board = Board::orin();
    fs::remove_dir_all(board.path(GPU)).unwrap();
    for (flags, cause) in [("", "sys/class/devfreq"), ("--model absent.json", "absent.json")] {
        let lenient = board.output(&format!("run {flags} -- echo ran"));
        assert_eq!((lenient.status.code(), &*lenient.stdout), (Some(0), &b"ran\n"[..]));
        let strict = board.output(&format!("run --strict {flags} -- echo ran"));
        assert_eq!((strict.status.code(), &*strict.stdout), (Some(125), &b""[..]));
        assert!(stderr(&lenient).contains(cause) && stderr(&strict).contains(cause), "{strict:?}");
    }
}

#[test]
fn a_command_that_cannot_start_exits_as_in_a_shell() {
    let board = Board::orin();
    assert_eq!(board.output("run -- no-such-program").status.code(), Some(127));
    assert_eq!(board.output("run -- etc/nvpmodel.conf").status.code(), Some(126));
    assert_eq!(board.limits(), FREE);
}

#[test]
fn only_the_devfreq_node_is_essential() {
    let board = Board::orin();
    for folder in ["etc", "var", "proc", "sys/class/hwmon", "sys/class/thermal", "sys/devices"] {
        fs::remove_dir_all(board.path(folder)).unwrap();
    }
    let summary = board.json("run --strict --fixed 714MHz -- true");
    assert_eq!((&summary["gpu_hz"], &summary["energy_j"]), (&json!(714_000_000), &Value::Null));
    let status = board.json("status");
    assert_eq!((&status["gpu_hz"], &status["power_w"]), (&json!(306_000_000), &Value::Null));
}

#[test]
fn status_reads_the_board_and_restore_finds_nothing() {
    let board = Board::orin();
    insta::assert_snapshot!(String::from_utf8_lossy(&board.output("status").stdout));
    assert_eq!(board.json("restore"), json!({"restored": []}));
    assert!(!board.path("run").exists());
}

#[test]
fn predict_warns_of_a_board_that_the_model_has_not_seen() {
    let log = stderr(&Board::fixture("orin-nano-jp5").output("predict"));
    assert!(log.contains("orin-nano"), "{log}");
    assert_eq!(stderr(&Board::orin().output("predict")), "");
}

#[test]
fn a_modes_cap_just_under_a_step_gets_that_step_hot_or_cool() {
    for heat in [0, 1] {
        let board = Board::fixture("tx2-jp4");
        let max_freq = "sys/class/devfreq/17000000.gp10b/max_freq";
        let conf = "< POWER_MODEL ID=3 NAME=P >\nGPU MIN_FREQ 0\nGPU MAX_FREQ 1120000000\n";
        board.write("etc/nvpmodel.conf", conf);
        board.write("var/lib/nvpmodel/status", "pmode:0003");
        let table = "114750000 1032750000 1134750000 1236750000";
        board.write(&max_freq.replace("max_freq", "available_frequencies"), table);
        board.write(max_freq, 1_134_750_000);
        board.write("sys/class/thermal/cooling_device9/type", "thermal-devfreq-0");
        board.write("sys/class/thermal/cooling_device9/cur_state", heat);
        assert_eq!(board.json("run --objective speed -- true")["gpu_hz"], 1_134_750_000);
        assert_eq!(board.read(max_freq).trim(), "1134750000");
    }
}

#[test]
fn a_static_governor_or_a_lost_cap_is_warned_of_once() {
    for (file, text, words) in [
        (&*format!("{GPU}/governor"), "performance", "governor is performance"),
        (&format!("{GPU}/device/enable_3d_scaling"), "0", "3D scaling is off"),
        ("etc/nvpmodel.conf", "", "does not give the power mode's GPU cap"),
        (
            "etc/nvpmodel.conf",
            "< POWER_MODEL ID=0 NAME=MAXN >\nGPU MAX_F",
            "does not give the power",
        ),
    ] {
        let board = Board::orin();
        board.write(file, text);
        let log = stderr(&board.output("run --fixed 612MHz -- true"));
        assert_eq!((log.matches(words).count(), board.limits()), (1, FREE), "{log}");
    }
}
