//! `--power-budget` on a fixture board. Its sensor files change only when a test changes them.

use std::fs;
use std::time::Instant;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{self, Board, FREE, GPU, stderr};

#[test]
fn a_budget_with_room_to_spare_changes_nothing() {
    let board = Board::orin();
    board.draw(30.0);
    // The budget's window is a second, so the job must outlast that.
    let summary = board.json("run --fixed 1300MHz --power-budget 50W -- sleep 3");
    let record = &summary["power_budget"];
    assert_eq!((&record["budget_w"], &record["limited_s"]), (&json!(50.0), &json!(0.0)));
    assert!(record["watched_s"].as_f64() > Some(1.0) && record["over_s"] == 0.0, "{record}");
    assert!((record["peak_w"].as_f64().unwrap() - 30.0).abs() < 1.0, "{record}");
    assert_eq!((&summary["gpu_hz"], &summary["marks"]), (&json!(1_300_500_000), &json!([])));
}

#[test]
fn an_unmeetable_budget_outranks_min_clock_warns_once_and_lets_go_when_power_falls() {
    let board = Board::orin();
    board.draw(35.0);
    let (mut run, job) =
        board.start("run --json --fixed 816MHz --min-clock 816MHz --power-budget 30W");
    board.write(&format!("{GPU}/device/load"), 900);
    run.await_log("the budget of 30.0 W can't be met");
    assert_eq!(board.limits(), (306.0, 306.0));
    board.draw(10.0);
    board.await_pin(816.0);
    job.signal(Signal::SIGTERM);
    run.wait();
    assert_eq!((run.log().matches("can't be met").count(), board.limits()), (1, FREE));
    assert!(run.log().contains("was exceeded for"), "{}", run.log());
    let summary: Value = serde_json::from_str(&run.stdout()).unwrap();
    assert_eq!(summary["power_budget"]["lowest_hz"], 306_000_000);
    assert!(summary["power_budget"]["over_s"].as_f64() > Some(1.0));
}

#[test]
fn over_current_lowers_the_clock_only_where_it_follows_the_clock() {
    for (alarming_mhz, kept_mhz) in [(800.0, 714.0), (0.0, 816.0)] {
        let board = Board::orin();
        let (_run, _job) = board.start("run --fixed 816MHz --power-budget 50W");
        board.write(&format!("{}/device/load", support::GPU), 900);
        let (mut alarms, mut has_dipped, mut counted) = (0.0, false, Instant::now());
        support::eventually("the clock is back from a dip", || {
            let mhz = board.limits().1;
            // So few that the dip lasts for seconds, which a busy machine can't miss.
            let time_s = std::mem::replace(&mut counted, Instant::now()).elapsed().as_secs_f64();
            alarms += if mhz > alarming_mhz { 5.0 * time_s } else { 0.0 };
            board.write(support::OVERCURRENT, alarms as u64);
            has_dipped |= mhz == 408.0;
            (has_dipped && mhz == kept_mhz).then_some(())
        });
    }
}

#[test]
fn a_client_can_tighten_the_services_budget_but_not_loosen_it() {
    let board = Board::orin();
    board.write("etc/jetgov/config.toml", "power_budget = '40W'");
    let _service = board.service("");
    for (flag, watts) in [("", 40.0), ("--power-budget 60W", 40.0), ("--power-budget 35W", 35.0)] {
        let summary = board.json(&format!("run {flag} -- true"));
        assert_eq!(summary["power_budget"]["budget_w"], watts, "{flag}");
    }
}

#[test]
fn one_jobs_budget_binds_the_others_until_it_ends() {
    let board = Board::orin();
    let _service = board.service("--fixed 1224MHz");
    let _other = board.lease(json!({}));
    board.await_pin(1224.0);
    let (_run, job) = board.start("run --power-budget 5W");
    board.await_pin(306.0);
    job.signal(Signal::SIGTERM);
    board.await_pin(1224.0);
}

#[test]
fn without_a_power_sensor_the_clock_is_the_lowest() {
    let board = Board::orin();
    fs::remove_dir_all(board.path("sys/class/hwmon")).unwrap();
    let output = board.output(&format!("run --power-budget 30W -- cat {GPU}/max_freq"));
    assert_eq!(output.stdout, b"306000000\n");
    let log = stderr(&output);
    assert!(log.contains("power can't be read") && log.contains("not be checked"), "{log}");
}

#[test]
fn a_budget_needs_its_unit() {
    let output = Board::orin().output("govern --check --power-budget 30");
    assert!(!output.status.success() && stderr(&output).contains("as in 30W"), "{output:?}");
}

#[test]
fn a_status_call_that_misses_a_rail_leaves_the_budget_in_force() {
    let board = Board::orin();
    board.draw(36.0);
    board.write(&format!("{GPU}/device/load"), 900);
    let _service = board.service("--fixed 1300MHz --power-budget 20W");
    let _job = board.lease(json!({}));
    board.await_pin(306.0);
    let (label, hidden) = (board.path("sys/class/hwmon/hwmon1/in1_label"), board.path("hidden"));
    fs::rename(&label, &hidden).unwrap();
    board.json("status");
    fs::rename(&hidden, &label).unwrap();
    let over_s = || board.json("status")["power_budget"]["over_s"].as_f64().unwrap();
    let before_s = over_s();
    support::eventually("the budget still sees the power", || {
        (over_s() > before_s + 2.0).then_some(())
    });
    assert_eq!(board.limits(), (306.0, 306.0));
    board.draw(10.0);
    board.await_pin(1300.5);
}

#[test]
fn a_disk_that_never_answers_does_not_hold_the_budget_up() {
    let board = Board::orin();
    // To open a pipe that nobody reads is to wait for ever.
    nix::unistd::mkfifo(&board.path("jetgov.prom"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let _service = board.service("--fixed 816MHz --power-budget 30W --metrics jetgov.prom");
    let _job = board.lease(json!({}));
    board.await_pin(816.0);
    board.draw(35.0);
    board.await_pin(306.0);
}

#[test]
fn a_standing_budget_caps_work_without_a_lease_and_shows_everywhere() {
    let board = Board::orin();
    board.draw(48.0);
    board.write("etc/jetgov/config.toml", "power_budget = '25W'");
    let mut service = board.service("--metrics jetgov.prom");
    assert!(service.log().contains("not in force without a job"), "{}", service.log());
    assert_eq!(
        (&board.json("status")["power_budget"]["in_force"], board.limits()),
        (&json!(false), FREE)
    );

    board.write("etc/jetgov/config.toml", "power_budget = '25W'\npower_budget_always = true");
    service.signal(Signal::SIGHUP);
    board.await_limits((306.0, 306.0));
    let status = board.json("status");
    assert_eq!((&status["capped_hz"], &status["jobs"]), (&json!(306_000_000), &json!(0)));
    assert_eq!(status["power_budget"]["in_force"], true);
    support::eventually("the metrics show it", || {
        let page = board.read("jetgov.prom");
        ["budget_watts 25", "budget_in_force 1"].iter().all(|it| page.contains(it)).then_some(())
    });
    assert_eq!(board.json("restore"), json!({"restored": []}));
    board.draw(10.0);
    board.await_limits(FREE);
    board.draw(48.0);
    board.await_limits((306.0, 306.0));
    service.signal(Signal::SIGTERM);
    assert!(service.wait().success() && board.limits() == FREE);
}

#[test]
fn a_mistake_in_another_key_does_not_keep_a_standing_budget_from_starting() {
    let board = Board::orin();
    board.draw(48.0);
    let config = "power_budget = '25W'\npower_budget_always = true\nobjectiv = 'speed'";
    board.write("etc/jetgov/config.toml", config);
    assert!(!board.output("govern --check").status.success());
    let service = board.service("");
    assert!(service.log().contains("objectiv"));
    board.await_limits((306.0, 306.0));
}

#[test]
fn a_standing_budget_needs_a_budget() {
    let output = Board::orin().output("govern --check --power-budget-always");
    assert!(!output.status.success() && stderr(&output).contains("--power-budget 25W"));
}

#[test]
fn a_mistake_in_a_jobs_options_lifts_no_budget_and_leaves_it_the_hook() {
    let config = "etc/jetgov/config.toml";
    for (has_service, text, flags) in [
        (true, "power_budget = '25W'", "--model absent.json"),
        (false, "power_budget = '25W'\nfixd = 1", ""),
        (false, "model = x.json\npower_budget = '25W'", ""),
        (false, "", "--model absent.json --power-budget 25W"),
    ] {
        let board = Board::orin();
        board.draw(48.0);
        board.write(config, text);
        let _service = has_service.then(|| board.service(""));
        let (mut run, job) = board.start(&format!("run --json {flags}"));
        assert!(job.socket.with_file_name("hook/jetgov/__init__.py").is_file());
        board.await_limits((306.0, 306.0));
        job.signal(Signal::SIGTERM);
        run.wait();
        let summary: Value = serde_json::from_str(&run.stdout()).unwrap();
        assert_eq!((&summary["governed"], board.limits()), (&json!(false), FREE));
        assert_eq!(summary["power_budget"]["budget_w"], 25.0);
    }
}

#[test]
fn a_command_keeps_the_budget_while_the_service_is_away_and_hands_it_back() {
    for (service_flags, own_flags, signal) in
        [("--power-budget 25W", "", Signal::SIGTERM), ("", "--power-budget 25W", Signal::SIGKILL)]
    {
        let board = Board::orin();
        board.draw(10.0);
        let mut first = board.service(service_flags);
        let (mut run, job) = board.start(&format!("run --json --fixed 612MHz {own_flags}"));
        first.signal(signal);
        first.wait();
        run.await_log("this command keeps the power budget");
        board.draw(48.0);
        board.await_limits((306.0, 306.0));
        run.await_log("can't be met");
        let _second = board.service(service_flags);
        board.draw(10.0);
        board.await_pin(612.0);
        assert_eq!(board.json("status")["power_budget"]["in_force"], true);
        job.signal(Signal::SIGTERM);
        run.wait();
        let summary: Value = serde_json::from_str(&run.stdout()).unwrap();
        assert!(summary["power_budget"]["over_s"].as_f64() > Some(1.0), "{summary}");
        assert_eq!(board.limits(), FREE);
    }
}

#[test]
fn a_command_that_cannot_keep_the_budget_says_that_it_is_off() {
    let board = Board::orin();
    let mut service = board.service("");
    let (mut run, job) = board.start("run --power-budget 30W");
    // Not even root can open a folder as the lock's file.
    fs::remove_file(board.path("run/jetgov/clock.lock")).unwrap();
    fs::create_dir(board.path("run/jetgov/clock.lock")).unwrap();
    service.signal(Signal::SIGTERM);
    service.wait();
    run.await_log("the budget of 30.0 W is off");
    assert!(service.log().contains("no longer keeps the budget of 30.0 W"));
    job.signal(Signal::SIGTERM);
    run.wait();
}

#[test]
fn a_restarted_service_keeps_the_budget_of_a_job_that_does_not_reconnect_until_that_ends() {
    let board = Board::orin();
    board.draw(48.0);
    let mut first = board.service("");
    let (run, job) = board.start("run --power-budget 25W");
    board.await_limits((306.0, 306.0));
    run.signal(Signal::SIGSTOP);
    first.signal(Signal::SIGTERM);
    first.wait();
    assert_eq!(board.limits(), FREE);
    let _second = board.service("");
    board.await_limits((306.0, 306.0));
    run.signal(Signal::SIGKILL);
    drop(run);
    support::eventually("the job is gone", || (!job.is_alive()).then_some(()));
    board.await_limits(FREE);
}
