//! `jetgov doctor --self-test -- CMD` with real processes. The simulator and the kernel's suite test
//! its figures, which plain files on a busy machine can't give.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Board, FREE, GPU, SLEEPER, stderr};

const SELF_TEST: &str = "doctor --self-test --window 200ms";

/// Its GPU idles, and its cur_freq follows a pin.
fn board() -> Board {
    let board = Board::orin();
    board.write(&format!("{GPU}/device/load"), 0);
    let current = board.path(&format!("{GPU}/cur_freq"));
    fs::remove_file(&current).unwrap();
    std::os::unix::fs::symlink("min_freq", &current).unwrap();
    board
}

fn report(board: &Board, flags: &str, load: &[&str]) -> Value {
    let mut command = board.command(&format!("--json {SELF_TEST} {flags} --"));
    let output = command.args(load).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(board.limits(), FREE);
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn a_load_is_measured_and_ended_and_the_snapshot_names_nothing_of_it() {
    let load = format!(
        "echo $$ $JETGOV_SOCKET > job; echo $JETGOV_KEEP_BEFORE > keeps; echo 900 > {GPU}/device/load
         while :; do echo secret $((step += 1)); sleep 0.02; done"
    );
    for with_service in [false, true] {
        let board = board();
        let _service = with_service.then(|| board.service(""));
        let flags = r"--progress secret.(\d+) --snapshot saved";
        let report = report(&board, flags, &["sh", "-c", &load]);
        assert!(!board.job().is_alive());
        assert!(board.read("keeps").trim().parse::<f64>().is_ok());

        let found = &report["under_load"];
        assert_eq!((&found["rounds"], &found["cut_short"]), (&json!(6), &Value::Null));
        assert!(found["switch_s"]["value"].is_number(), "{found:#}");
        assert_ne!(found["speed_ratio"]["why_not"], "the load reported no steps");
        assert_eq!(found["sensor_lag_s"]["why_not"], "the power hardly changed with the clock");
        assert_eq!(report["self_test"][10]["verdict"], "followed");

        let saved = board.read("saved/self-test.json");
        let results = json!({"self_test": report["self_test"], "under_load": found});
        assert_eq!(serde_json::from_str::<Value>(&saved).unwrap(), results);
        assert!(!saved.contains("secret") && !saved.contains('/'), "{saved}");
        assert_eq!(board.json("status --root saved")["max_hz"], 1_300_500_000);
    }
}

#[test]
fn a_load_that_fails_is_named_and_the_idle_figures_stay() {
    let saving = r#"{"event":"overwrite","path":"/home/secret/model.pt"}"#;
    for (load, cause) in [
        (&["sh", "-c", "exit 3"][..], "exited with status 3"),
        (&["/home/secret/absent"], "could not be started"),
    ] {
        let board = board();
        board.draw(11.0);
        let report = report(&board, "--snapshot saved", load);
        assert!(report["findings"].to_string().contains(cause), "{report:#}");
        let idle_w = report["under_load"]["idle_pinned_w"]["value"].as_f64().unwrap();
        assert!((idle_w - 11.0).abs() < 0.01);
        let saved = board.read("saved/self-test.json");
        assert!(saved.contains(cause) && !saved.contains("secret"), "{saved}");
    }
    let board = board();
    let mut doctor = board.spawn(board.command(SELF_TEST).arg("--snapshot=saved").args(SLEEPER));
    let job = board.job();
    let mut hook = std::os::unix::net::UnixStream::connect(&job.socket).unwrap();
    std::io::Write::write_all(&mut hook, format!("{saving}\n").as_bytes()).unwrap();
    assert!(doctor.wait().success() && !job.is_alive());
    assert!(doctor.log().contains("model.pt") && doctor.stdout().contains("about to save"));
    assert!(!board.read("saved/self-test.json").contains("secret"));
}

#[test]
fn ctrl_c_ends_even_a_deaf_load_and_leaves_the_board_as_found() {
    for with_service in [false, true] {
        let board = board();
        let _service = with_service.then(|| board.service(""));
        let deaf = format!("trap '' INT; {}", SLEEPER[3]);
        let mut doctor = board.spawn(board.command(SELF_TEST).args(&SLEEPER[..3]).arg(deaf));
        let job = board.job();
        board.await_pin(FREE.1);
        doctor.signal(Signal::SIGINT);
        assert_eq!(doctor.wait().signal(), Some(Signal::SIGINT as i32));
        assert!(!job.is_alive());
        assert_eq!(board.limits(), FREE);
    }
}

#[test]
fn bad_input_is_refused_before_the_load_starts() {
    let board = board();
    board.write("full/notes", "mine");
    for (flags, words) in [
        ("-- touch ran", "--self-test"),
        ("--self-test --progress (.)", "<CMD>"),
        ("--self-test --window 1min -- touch ran", "200ms to 10s"),
        ("--self-test --snapshot full -- touch ran", "name a new one"),
    ] {
        let output = board.output(&format!("doctor {flags}"));
        assert!(!output.status.success() && stderr(&output).contains(words), "{output:?}");
    }
    assert!(!board.path("ran").exists());
}

#[test]
fn a_thor_that_may_sleep_passes_whatever_its_cur_freq_says() {
    for state in [None, Some("suspended")] {
        let board = Board::fixture("thor-jp7");
        let gpu = "sys/class/devfreq/gpu-gpc-0";
        board.write(&format!("{gpu}/cur_freq"), 1_000_000);
        state.inspect(|state| board.write(&format!("{gpu}/device/power/runtime_status"), state));
        let report = board.json("doctor --self-test");
        let probes = report["self_test"].as_array().unwrap();
        assert!(probes.len() > 1 && probes.iter().all(|it| it["verdict"] == "limits-only"));
        let why = if state.is_some() { "the GPU idled" } else { "does not tell its load" };
        assert!(report["findings"].to_string().contains(why), "{report:#}");
    }
}
