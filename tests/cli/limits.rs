//! `--max-temp`, `--max-clock`, `jetgov limit` and `--record-board` on a fixture board.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{self, Board, FREE, GPU, stderr};

const JUNCTION: &str = "sys/class/thermal/thermal_zone2/temp";
const CPU_MAX: &str = "sys/devices/system/cpu/cpufreq/policy4/scaling_max_freq";
const CONFIG: &str = "etc/jetgov/config.toml";

fn text(board: &Board, line: &str) -> String {
    String::from_utf8(board.output(line).stdout).unwrap()
}

#[test]
fn a_hot_chip_caps_the_gpu_and_then_the_cpu_and_a_stop_frees_both() {
    let board = Board::orin();
    let found = board.read(CPU_MAX);
    let mut service = board.service("--max-temp 70C --metrics jetgov.prom");
    assert_eq!(
        (&board.json("status")["board_limits"]["binding"], board.limits()),
        (&json!(null), FREE)
    );
    board.write(JUNCTION, 85_000);
    service
        .await_log("the temperature limit of 70.0 °C holds the GPU down to 306 MHz, and the CPU");
    assert!(board.limits() == (306.0, 306.0) && board.read(CPU_MAX) != found);
    assert_eq!(board.json("status")["board_limits"]["binding"]["limit"], "max_temp");
    assert!(text(&board, "status").contains("binding       the temperature limit"));
    support::eventually("the metrics have the limit", || {
        board.read("jetgov.prom").contains("jetgov_max_temperature_celsius 70").then_some(())
    });
    service.signal(Signal::SIGTERM);
    assert!(service.wait().success());
    assert_eq!((board.limits(), board.read(CPU_MAX).trim()), (FREE, found.trim()));
}

#[test]
fn a_zone_that_cannot_be_read_is_named() {
    let board = Board::orin();
    fs::remove_file(board.path(JUNCTION)).unwrap();
    let service = board.service("--max-temp 70C");
    service.await_log("the temperature can't be read");
    assert!(service.log().contains(JUNCTION) && board.limits() == (306.0, 306.0));
    assert!(board.json("limit")["limit_warnings"]["max_temp"].is_string());
    assert!(text(&board, "doctor").contains("the temperature can't be read"));
}

#[test]
fn a_job_without_the_service_keeps_its_limits_and_sums_them_up() {
    let board = Board::orin();
    board.write(CONFIG, "max_temp = '90C'");
    board.write("job.sh", format!("sleep 2; cat {GPU}/max_freq"));
    let output = board.output("run --json --fixed 1020MHz --max-clock 714MHz -- sh job.sh");
    let (log, summary) =
        (stderr(&output), serde_json::from_slice::<Value>(&output.stdout).unwrap());
    assert!(
        log.contains("714000000\n") && log.contains("the clock limit caps the GPU at 714 MHz"),
        "{log}"
    );
    assert!(log.contains("the temperature limit of 90.0 °C held"), "{log}");
    assert_eq!((&summary["limits"][1]["limit"], board.limits()), (&json!("max_clock"), FREE));
    assert!(summary["limits"][1]["limited_s"].as_f64() > Some(1.0), "{summary}");
}

#[test]
fn a_limit_outlasts_a_reload_and_a_restart_but_not_a_reboot_and_never_loosens_the_config() {
    let board = Board::orin();
    board.write("proc/sys/kernel/random/boot_id", "first");
    board.write(CONFIG, "max_clock = '1020MHz'");
    let mut service = board.service("");
    board.await_limits((306.0, 1020.0));
    assert_eq!(board.json("limit --max-clock 700MHz")["binding"]["gpu_hz"], 612_000_000);
    let shown = board.json("limit --power-budget 90W");
    assert_eq!((&shown["max_clock_hz"], board.limits()), (&json!(700_000_000), (306.0, 612.0)));
    service.signal(Signal::SIGHUP);
    service.await_log("reloaded");
    assert_eq!(board.limits(), (306.0, 612.0));
    service.signal(Signal::SIGTERM);
    service.wait();
    assert_eq!(board.limits(), FREE);

    let mut service = board.service("");
    board.await_limits((306.0, 612.0));
    assert!(text(&board, "limit").contains("700 MHz, for the whole board (set by `jetgov limit`)"));
    let looser = board.output("limit --max-clock 1300MHz");
    assert!(stderr(&looser).contains("1020 MHz is tighter") && board.limits() == (306.0, 1020.0));
    assert_eq!(board.json("limit --clear max-clock")["power_budget_w"], 90.0);
    board.json("limit --clear --max-clock 510MHz");
    assert_eq!(board.json("limit")["power_budget_w"], json!(null));
    service.signal(Signal::SIGTERM);
    service.wait();

    assert!(text(&board, "limit").contains("510 MHz, not in force"));
    board.write("proc/sys/kernel/random/boot_id", "second");
    let _service = board.service("");
    board.await_limits((306.0, 1020.0));
}

#[test]
fn a_limit_binds_a_running_job_and_its_clearing_frees_it() {
    let board = Board::orin();
    board.write(&format!("{GPU}/device/load"), 900);
    let _service = board.service("");
    let (run, _job) = board.start("run --fixed 1020MHz");
    board.json("limit --max-clock 714MHz");
    board.await_pin(714.0);
    run.await_log("the clock limit of 714 MHz holds the GPU down");
    board.json("limit --clear");
    board.await_pin(1020.0);
    assert_eq!(text(&board, "limit"), "No limit is set.\n");
}

#[test]
fn a_bad_value_is_refused_and_the_old_limits_stay() {
    let board = Board::orin();
    assert!(
        stderr(&board.output("limit --max-temp 70C")).contains("systemctl enable --now jetgov")
    );
    let refusal = board.output("govern --max-clock 100MHz");
    assert!(!refusal.status.success() && stderr(&refusal).contains("give 306 MHz or more"));
    board.write(CONFIG, "max_clock = '714MHz'");
    let service = board.service("");
    board.json("limit --max-temp 90C");
    for (flags, remedy) in
        [("--max-temp 700C", "as in 70C"), ("--clear --max-clock 100MHz", "give 306 MHz or more")]
    {
        let output = board.output(&format!("limit {flags}"));
        assert!(!output.status.success() && stderr(&output).contains(remedy), "{output:?}");
    }
    board.write(CONFIG, "max_clock = '100MHz'");
    service.signal(Signal::SIGHUP);
    service.await_log("keeping the old config");
    assert_eq!(
        (&board.json("limit")["max_temp_c"], board.limits()),
        (&json!(90.0), (306.0, 714.0))
    );
}

#[test]
fn a_mistake_in_another_key_does_not_keep_a_limit_from_starting() {
    let board = Board::orin();
    board.write(CONFIG, "max_clock = '714MHz'\nmax_temp = '700C'");
    let service = board.service("");
    board.await_limits((306.0, 714.0));
    assert!(service.log().contains("starting with only the clock limit"), "{}", service.log());
}

#[test]
fn the_board_is_recorded_with_no_job_and_across_a_kill() {
    let board = Board::orin();
    board.draw(12.0);
    board.write(&format!("{GPU}/device/load"), 0);
    assert_eq!(board.json("history")["whole_board"], json!(null));
    let recorded = |part: &str, least_s: f64| {
        support::eventually("the time is recorded", || {
            let whole = board.json("history")["whole_board"].take();
            (whole[part]["time_s"].as_f64() > Some(least_s)).then_some(whole)
        })
    };
    let mut first = board.service("--record-board");
    recorded("idle", 3.0);
    first.signal(Signal::SIGKILL);
    first.wait();
    board.write(&format!("{GPU}/device/load"), 900);
    let mut second = board.service("--record-board");
    recorded("other_work", 1.0);
    second.signal(Signal::SIGTERM);
    second.wait();
    fs::remove_dir_all(board.path("run")).unwrap();
    let whole = recorded("idle", 3.0);
    let mean_w = whole["energy_j"].as_f64().unwrap() / whole["time_s"].as_f64().unwrap();
    assert!((mean_w - 12.0).abs() < 0.1 && board.limits() == FREE, "{whole}");
    assert!(text(&board, "history").contains("Idling took"));
}

#[test]
fn the_first_format_of_a_day_is_read_and_a_damaged_one_is_left_out() {
    let board = Board::empty();
    board.write("a/board/2026-12-01.json", include_str!("../fixtures/formats/board-day-v1.json"));
    board.write("b/board/2026-12-01.json", include_str!("../fixtures/formats/board-day-v1.json"));
    board.write("b/board/2026-12-02.json", "{\"format\":1,\"da");
    assert!(stderr(&board.output("history a b")).contains("2026-12-02.json is damaged"));
    let whole = &board.json("history a b --price 0.36")["whole_board"];
    assert_eq!(
        (&whole["energy_j"], &whole["limited_s"]["max_temp"]),
        (&json!(1_440_000.0), &json!(1200.0))
    );
    assert_eq!(board.json("history a --since 2026-12-02")["whole_board"], json!(null));
}

#[test]
fn status_and_monitor_show_the_supply_the_fan_and_the_other_clocks() {
    let board = Board::orin();
    for (file, text) in [
        ("sys/class/hwmon/hwmon7/name", "pwmfan"),
        ("sys/class/hwmon/hwmon7/pwm1", "102"),
        ("sys/class/hwmon/hwmon8/name", "pwm_tach"),
        ("sys/class/hwmon/hwmon8/rpm", "1725"),
        ("etc/nvfancontrol.conf", "<FAN 1>\n\tFAN_DEFAULT_PROFILE quiet\n"),
        ("sys/devices/system/cpu/cpufreq/policy4/scaling_cur_freq", "1497600"),
    ] {
        board.write(file, text);
    }
    let status = text(&board, "status");
    for line in
        ["supply        20.00 V", "1725 rpm, 40%, profile quiet", "CPU clock     1497.6 MHz"]
    {
        assert!(status.contains(line), "{status}");
    }
    let watched = text(&board, "monitor --duration 200ms");
    assert!(
        watched.contains("supply V fan rpm fan % CPU MHz mem MHz") && watched.contains(" 1725 "),
        "{watched}"
    );
}
