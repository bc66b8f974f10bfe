//! Whatever dies or meddles, the limits end as their owner set them and the job lives on.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use serde_json::json;

use crate::support::{self, Board, FREE, GPU, eventually, stderr};

const COOLING: &str = "sys/class/thermal/cooling_device1/cur_state";
const JOURNAL: &str = "run/jetgov/journal.json";

#[test]
fn a_signal_to_the_job_or_to_run_ends_both_alike() {
    let board = Board::orin();
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGUSR1] {
        for to_job in [true, false] {
            let (mut run, job) = board.start("run");
            kill(if to_job { job.pid } else { run.pid() }, signal).unwrap();
            assert_eq!(run.wait().signal(), Some(signal as i32));
            assert_eq!(board.limits(), FREE);
        }
    }
}

#[test]
fn a_job_that_survives_a_signal_stays_governed() {
    let board = Board::orin();
    let script = "trap 'touch caught' TERM; touch ready; while [ ! -e stop ]; do sleep 0.01; done";
    let mut run = board.spawn(board.command("run --fixed 612MHz -- sh -c").arg(script));
    eventually("the trap is set", || board.path("ready").exists().then_some(()));
    run.signal(Signal::SIGTERM);
    eventually("the job has it", || board.path("caught").exists().then_some(()));
    assert_eq!(board.limits(), (612.0, 612.0));
    board.write("stop", "");
    assert!(run.wait().success());
}

#[test]
fn when_run_is_killed_the_job_lives_and_the_clock_is_back() {
    for with_service in [false, true] {
        let board = Board::orin();
        let _service = with_service.then(|| board.service(""));
        let (run, job) = board.start("run");
        run.signal(Signal::SIGKILL);
        board.await_limits(FREE);
        assert!(job.is_alive());
    }
}

#[test]
fn when_everything_is_killed_restore_or_the_next_jetgov_repairs_it() {
    let board = Board::orin();
    board.set_limits((408.0, 1224.0));
    for repair in ["restore", "run -- true"] {
        let (mut run, _job) = board.start("run --fixed 612MHz");
        run.kill_with_its_guardian();
        assert_eq!(board.limits(), (612.0, 612.0));
        let findings = board.output("doctor").stdout;
        assert!(String::from_utf8_lossy(&findings).contains("was killed"));
        board.json(repair);
        assert!(board.limits() == (408.0, 1224.0) && !board.path(JOURNAL).exists());
    }
}

#[test]
fn the_first_journal_format_is_applied_in_its_own_boot_only() {
    for (boot_id, expected) in [("frozen-boot", FREE), ("later-boot", (612.0, 612.0))] {
        let board = Board::orin();
        board.write(JOURNAL, include_str!("../fixtures/formats/journal-v1.json"));
        board.write("proc/sys/kernel/random/boot_id", boot_id);
        board.set_limits((612.0, 612.0));
        board.json("restore");
        assert_eq!(board.limits(), expected);
    }
}

#[test]
fn no_clock_is_set_without_a_journal_that_can_be_trusted() {
    let board = Board::orin();
    board.write(JOURNAL, "{\"format\":");
    let output = board.output(&format!("run -- cat {GPU}/max_freq"));
    assert!(
        output.stdout == b"1300500000\n" && stderr(&output).contains("is damaged"),
        "{output:?}"
    );
    assert!(!board.output("restore").status.success());
}

#[test]
fn a_hot_board_keeps_the_max_that_it_was_found_with() {
    // The cooler's state 8 stands for 510 MHz, and its state 1 for 1224 MHz.
    for (state, min_in_job) in [(8, "306000000"), (1, "510000000")] {
        let board = Board::orin();
        board.write(COOLING, state);
        board.set_limits((306.0, 510.0));
        let output = board.output(&format!("run --fixed 714MHz -- cat {GPU}/min_freq"));
        assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), min_in_job);
        assert_eq!(board.limits(), (306.0, 510.0));
    }
}

#[test]
fn a_job_is_governed_again_in_a_new_power_mode_and_recorded_under_it() {
    let board = Board::orin();
    let _service = board.service("--metrics jetgov.prom");
    let (mut run, job) = board.start("run --fixed 816MHz");
    board.set_limits((306.0, 612.0));
    board.write("var/lib/nvpmodel/status", "pmode:0002");
    board.await_pin(612.0);
    let mode = board.json("status")["power_mode"].as_str().unwrap().to_owned();
    assert_ne!(mode, "MAXN");
    run.await_log(&format!("governing again, within 306 to 612 MHz, in power mode {mode}"));
    eventually("the metrics have it", || board.read("jetgov.prom").contains(&mode).then_some(()));
    job.signal(Signal::SIGTERM);
    run.wait();
    assert_eq!(board.limits(), (306.0, 612.0));
    let history = "var/lib/jetgov/history.jsonl";
    eventually("the history has it", || board.read(history).contains(&mode).then_some(()));
}

#[test]
fn thors_clocks_under_its_floor_are_never_used() {
    let board = Board::fixture("thor-jp7");
    let max_file = "sys/class/devfreq/gpu-gpc-0/max_freq";
    for flags in ["--fixed 100MHz", "--power-budget 1W"] {
        let script =
            format!("until grep -qvx 1386000000 {max_file}; do sleep 0.1; done; cat {max_file}");
        let output = board.command(&format!("run {flags} -- sh -c")).arg(script).output().unwrap();
        assert_eq!(output.stdout, b"315000000\n", "{output:?}");
    }
}

#[test]
fn another_programs_limits_are_noticed_and_left() {
    let cases = [
        (Some("pmode:0002"), (306.0, 612.0), "power mode changed"),
        (None, (1300.5, 1300.5), "another program"),
    ];
    for (mode, limits, words) in cases {
        let board = Board::orin();
        let (mut run, job) = board.start("run --fixed 816MHz");
        mode.inspect(|mode| board.write("var/lib/nvpmodel/status", mode));
        board.set_limits(limits);
        run.await_log(words);
        assert!(job.is_alive());
        job.signal(Signal::SIGTERM);
        run.wait();
        assert_eq!(board.limits(), limits);
    }
}

#[test]
fn jetson_clocks_on_a_pinned_gpu_is_noticed_by_the_cpu() {
    let board = Board::orin();
    let (run, _job) = board.start("run --fixed 612MHz");
    board.write("sys/devices/system/cpu/cpufreq/policy0/scaling_min_freq", 1_497_600);
    run.await_log("run jetson_clocks again");
    board.await_limits(FREE);
}

#[test]
fn the_clock_has_one_owner_and_the_other_takes_over_when_it_ends() {
    let board = Board::orin();
    let (mut first, first_job) = board.start("run --fixed 612MHz");
    let (second, _second_job) = board.start("run --fixed 918MHz");
    second.await_log(&format!("another jetgov (process {}) owns the GPU clock", first.pid()));
    assert_eq!(board.output("run --strict -- true").status.code(), Some(125));
    assert!(stderr(&board.output("restore")).contains("another jetgov"));
    assert_eq!(board.limits(), (612.0, 612.0));
    first_job.signal(Signal::SIGTERM);
    first.wait();
    board.await_pin(918.0);
}

#[test]
fn a_closed_pipe_harms_neither_the_job_nor_the_clock() {
    let board = Board::orin();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = board.command("run --json -- touch ran");
    assert!(command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap().success());
    assert!(board.path("ran").exists() && board.limits() == FREE);
}

#[test]
fn workers_that_outlive_the_job_do_not_keep_its_lease() {
    let board = Board::orin();
    let mut run = board.spawn(board.command("run -- sh -c").arg("sleep 100 & exit 0"));
    assert!(run.wait().success() && board.limits() == FREE);

    // On the service's socket: another process connects, and its worker keeps the socket open.
    let _service = board.service("");
    let mut parent = Command::new(std::env::current_exe().unwrap());
    parent
        .args(["--exact", "faults::a_job_with_a_worker", "--ignored"])
        .env("BOARD", board.root.path());
    let parent = board.spawn(parent.stdin(Stdio::null()));
    eventually("the worker starts", || board.path("forked").exists().then_some(()));
    board.await_pin(714.0);
    parent.signal(Signal::SIGKILL);
    board.await_limits(FREE);
}

#[test]
#[ignore = "a part of workers_that_outlive_the_job_do_not_keep_its_lease"]
fn a_job_with_a_worker() {
    let Some(root) = std::env::var_os("BOARD").map(std::path::PathBuf::from) else { return };
    let mut stream =
        std::os::unix::net::UnixStream::connect(root.join("run/jetgov/jetgov.sock")).unwrap();
    support::start(&mut stream, &json!({}));
    let mut worker = Command::new("sh");
    worker.args(["-c", "touch forked; exec sleep 100"]).current_dir(root);
    assert!(worker.stdin(std::os::fd::OwnedFd::from(stream)).status().unwrap().success());
}

#[test]
fn a_failing_sensor_costs_only_the_energy_figure() {
    let board = Board::orin();
    board.write("sys/class/hwmon/hwmon1/curr1_input", "nonsense");
    let (mut run, job) = board.start("run --architecture encoder");
    assert_eq!(board.limits(), (714.0, 714.0));
    job.signal(Signal::SIGTERM);
    run.wait();
    assert!(run.log().contains("could not be measured"));
}

#[test]
fn a_gpu_that_is_already_busy_stays_with_the_stock_governor_unless_a_clock_is_named() {
    for has_service in [false, true] {
        let board = Board::orin();
        board.write(&format!("{GPU}/device/load"), 600);
        let _service = has_service.then(|| board.service(""));
        for (flags, limits) in
            [("--architecture encoder", FREE), ("--fixed 510MHz", (510.0, 510.0))]
        {
            let (mut run, job) = board.start(&format!("run --json {flags}"));
            assert_eq!(board.limits(), limits);
            job.signal(Signal::SIGTERM);
            run.wait();
            assert!(run.log().contains("busy with other work"), "{}", run.log());
            let summary: serde_json::Value = serde_json::from_str(&run.stdout()).unwrap();
            assert_eq!(summary["marks"], json!(["busy"]));
            assert_eq!(summary["gpu_hz"].is_null(), limits == FREE);
        }
    }
}

#[test]
fn a_process_that_comes_onto_the_kernels_list_later_is_spared() {
    let board = Board::orin();
    let list = |pids: &[u32]| {
        let rows = pids.iter().map(|pid| format!("500      3        {pid}     1024\n"));
        let table = format!("chid     tsgid    pid      timeslice\n{}", String::from_iter(rows));
        board.write("sys/kernel/debug/17000000.gpu/fifo/sched", table);
    };
    list(&[]);
    let (run, job) = board.start("run --no-refine");
    let _training = job.train(json!({"architecture": "encoder"}));
    let (own, other) = (job.pid.as_raw().unsigned_abs(), std::process::id());
    board.await_pin(714.0);
    list(&[own, other]);
    board.await_limits(FREE);
    run.await_log(&format!("process {other})"));
    list(&[own]);
    board.await_pin(714.0);
}

#[test]
fn a_job_that_stores_the_limits_maximises_them_and_writes_them_back_leaves_no_pin() {
    let cpu = "sys/devices/system/cpu/cpufreq/policy0";
    let script = format!(
        "cp {GPU}/min_freq {GPU}/max_freq {cpu}/scaling_min_freq tmp
         cp {GPU}/max_freq {GPU}/min_freq; cp {cpu}/scaling_max_freq {cpu}/scaling_min_freq
         until grep -q 306000000 {GPU}/min_freq; do sleep 0.1; done; sleep 1
         cp tmp/min_freq tmp/max_freq {GPU}; cp tmp/scaling_min_freq {cpu}"
    );
    for (has_service, clock) in [(false, "714MHz"), (true, "714MHz"), (false, "1300.5MHz")] {
        let board = Board::orin();
        board.write(&format!("{GPU}/device/load"), 50);
        let _service = has_service.then(|| board.service(""));
        let mut run =
            board.spawn(board.command(&format!("run --fixed {clock} -- sh -c")).arg(&script));
        assert!(run.wait().success());
        board.await_limits(FREE);
    }
}
