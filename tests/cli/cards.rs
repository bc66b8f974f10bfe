//! Several cards as one, and the limit that holds with no job.

use std::io::Write;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde_json::json;

use crate::nvml::{JOURNAL, UNTOUCHED, assert_fails, await_state, desktop};
use crate::support::{Board, eventually, stderr};

const ALWAYS: &str = "--gpu all --power-limit 220W --power-limit-always";
const LIMITED: [u32; 4] = [0, 0, 220_000, 1];
const PINNED: [u32; 4] = [1200, 0, 220_000, 1];

#[track_caller]
fn await_all(board: &Board, expected: &[[u32; 4]]) {
    for (card, expected) in (0..).zip(expected) {
        await_state(board, card, *expected);
    }
}

#[test]
fn the_chosen_cards_read_as_one() {
    let board = desktop(3);
    board.write("cards/2/reasons", 0x20);
    board.write("cards/2/limit_mw", 250_000);
    let read = |flags: &str| {
        let status = board.json(&format!("status {flags}"));
        json!(["board", "node", "power_mode", "power_w", "throttled"].map(|key| &status[key]))
    };
    let two = json!(["2x-stand-in-100", "GPU-a0,GPU-a2", "250W+300W", 200.0, true]);
    assert_eq!([read("--gpu 0,2"), read("--gpu GPU-A2,0,2")], [two.clone(), two.clone()]);
    assert_eq!(read("--gpu all")[3], 300.0);
    for choice in ["[0, 'GPU-a2']", "'2, 0'"] {
        board.write("etc/jetgov/config.toml", format!("gpu = {choice}"));
        assert_eq!(read(""), two);
    }
    assert_fails(&board, "status --gpu 0,3", "no card 3");
    assert_fails(&board, "status --gpu 0,", "such as 0,2");
}

#[test]
fn every_chosen_card_is_set_and_put_back_whatever_dies() {
    for death in ["job", "run", "all"] {
        let board = desktop(3);
        board.write("cards/2/persistence", 1);
        let (mut run, job) = board.start("run --gpu 0,2 --fixed 1200MHz --power-limit 220W");
        await_all(&board, &[PINNED, UNTOUCHED, PINNED]);
        match death {
            "job" => job.signal(Signal::SIGTERM),
            "run" => run.signal(Signal::SIGKILL),
            _ => {
                run.kill_with_its_guardian();
                assert_eq!(board.json("restore")["restored"].as_array().unwrap().len(), 4);
            }
        }
        await_all(&board, &[UNTOUCHED, UNTOUCHED, [0, 0, 300_000, 1]]);
    }
}

#[test]
fn a_stored_journal_of_several_cards_is_applied() {
    let board = desktop(2);
    board.write(JOURNAL, include_str!("../fixtures/formats/journal-v1-cards.json"));
    board.write("proc/sys/kernel/random/boot_id", "frozen-boot");
    for card in 0..2 {
        board.write(&format!("cards/{card}/limit_mw"), 220_000);
        board.write(&format!("cards/{card}/persistence"), 1);
    }
    board.json("restore");
    await_all(&board, &[UNTOUCHED; 2]);
}

#[test]
fn a_card_that_refuses_leaves_no_other_pinned() {
    let board = desktop(2);
    board.write("cards/1/fault", "denied");
    let line =
        "run --gpu all --fixed 1200MHz --power-limit 220W -- cat cards/0/lock cards/0/limit_mw";
    let output = board.output(line);
    assert!(stderr(&output).contains("GPU clock of GPU-a1: no permission"), "{output:?}");
    assert_eq!(output.stdout, b"0220000");
    await_all(&board, &[UNTOUCHED; 2]);
    assert!(!board.path(JOURNAL).exists());
}

#[test]
fn a_card_that_falls_off_the_bus_frees_the_others_clocks_and_keeps_their_limits() {
    let board = desktop(3);
    let mut service = board.service(&format!("{ALWAYS} --fixed 1200MHz"));
    let lease = board.lease(json!({}));
    await_all(&board, &[PINNED; 3]);
    board.write("cards/1/fault", "lost");
    service.await_log("the card is lost");
    await_all(&board, &[LIMITED, PINNED, LIMITED]);
    // It comes back from a reset, without its lock or its limit.
    for (file, value) in [("lock", "0"), ("limit_mw", "300000"), ("fault", "")] {
        board.write(&format!("cards/1/{file}"), value);
    }
    await_all(&board, &[PINNED; 3]);

    board.write("cards/0/fault", "lost");
    await_all(&board, &[PINNED, LIMITED, LIMITED]);
    drop(lease);
    service.signal(Signal::SIGTERM);
    assert!(!service.wait().success() && board.path(JOURNAL).exists());
    await_all(&board, &[PINNED, UNTOUCHED, UNTOUCHED]);

    // The next service goes on without it, and it is put back once it answers.
    let mut service = board.service(ALWAYS);
    service.await_log("a card is left out");
    await_all(&board, &[PINNED, LIMITED, LIMITED]);
    service.signal(Signal::SIGTERM);
    service.wait();
    board.write("cards/0/fault", "");
    board.json("restore");
    await_all(&board, &[UNTOUCHED; 3]);
}

#[test]
fn cards_with_different_tables_get_a_power_limit_and_no_clock() {
    let board = desktop(2);
    board.write("cards/1/steps_lacking", 20);
    let refusal = "GPU-a0 and GPU-a1 have different tables";
    assert_fails(&board, "run --gpu all --strict --fixed 1200MHz -- true", refusal);
    let line =
        "run --gpu all --fixed 1200MHz --power-limit 220W -- cat cards/0/limit_mw cards/1/limit_mw";
    let output = board.output(line);
    assert!(output.stdout == b"220000220000" && stderr(&output).contains(refusal), "{output:?}");
    await_all(&board, &[UNTOUCHED; 2]);

    let _service = board.service(ALWAYS);
    await_all(&board, &[LIMITED; 2]);
    assert_fails(&board, "run --strict --fixed 1200MHz -- true", refusal);
    assert!(String::from_utf8(board.output("doctor --json").stdout).unwrap().contains(refusal));
    assert!(board.json("status")["card"]["clocks_error"].as_str().unwrap().contains(refusal));
    await_all(&board, &[LIMITED; 2]);
}

#[test]
fn a_standing_limit_and_persistence_mode_outlast_jobs_and_end_with_the_service() {
    let board = desktop(2);
    let config = "gpu = 'all'\npower_limit = '220W'\npower_limit_always = true";
    board.write("etc/jetgov/config.toml", config);
    let mut service = board.service("");
    await_all(&board, &[LIMITED; 2]);
    let (mut run, job) = board.start("run --fixed 1200MHz --power-limit 200W");
    await_all(&board, &[[1200, 0, 200_000, 1]; 2]);
    job.signal(Signal::SIGTERM);
    run.wait();
    assert_eq!(board.json("restore")["restored"], json!([]));
    await_all(&board, &[LIMITED; 2]);
    assert_eq!(board.json("status")["card"]["power_limit_w"], 220.0);

    for (config, expected) in [("gpu = 'all'", UNTOUCHED), (config, LIMITED)] {
        board.write("etc/jetgov/config.toml", config);
        service.signal(Signal::SIGHUP);
        await_all(&board, &[expected; 2]);
    }
    service.signal(Signal::SIGTERM);
    assert!(service.wait().success() && !board.path(JOURNAL).exists());
    await_all(&board, &[UNTOUCHED; 2]);

    board.write("etc/jetgov/config.toml", format!("{config}\ncolour = 1"));
    let _service = board.service("");
    await_all(&board, &[LIMITED; 2]);
    assert_fails(&desktop(1), "govern --power-limit-always", "no power limit to keep");
    assert_fails(&Board::orin(), &format!("govern {ALWAYS}"), "on a Jetson use power_budget");
}

#[test]
fn a_standing_limit_goes_back_onto_a_card_after_a_reset_or_a_refusal() {
    let board = desktop(3);
    board.write("cards/1/fault", "lost");
    board.write("cards/2/fault", "denied");
    let _service =
        board.service("--gpu 0,1,2 --power-limit 220W --power-limit-always --metrics m.prom");
    let await_metric =
        |line| eventually(line, || board.read("m.prom").contains(line).then_some(()));
    await_all(&board, &[LIMITED, UNTOUCHED, UNTOUCHED]);
    await_metric("jetgov_limits_in_force 0");
    assert_eq!(board.json("restore")["restored"], json!([]));
    for (file, value) in
        [("0/limit_mw", "300000"), ("0/persistence", "0"), ("1/fault", ""), ("2/fault", "")]
    {
        board.write(&format!("cards/{file}"), value);
    }
    await_all(&board, &[LIMITED; 3]);
    await_metric("jetgov_limits_in_force 1");
}

#[test]
fn a_cap_leaves_the_cards_free_beneath_it() {
    let board = desktop(2);
    let _service = board.service("--gpu all --max-clock 1500MHz");
    await_all(&board, &[[1500, 0, 300_000, 1]; 2]);
    assert_eq!([board.read("cards/0/lock_min"), board.read("cards/1/lock_min")], ["210", "210"]);
    assert_eq!(board.json("status")["capped_hz"], 1_500_000_000);
}

/// The job's steps take a fixed time and some cycles of the slower card. The truth is the cards' own
/// energy, against what as many steps take unlocked.
#[test]
fn a_job_on_two_cards_saves_energy_and_its_claim_is_true() {
    const STOCK_MHZ: f64 = 1995.0;
    let step_s = |mhz: f64| 0.05 + 100.0 / mhz;
    let cards_w = |mhz: f64| 2.0 * (40.0 + 200.0 * (mhz / 2000.0).powi(3));
    let board = desktop(2);
    (0..2).for_each(|card| board.write(&format!("cards/{card}/follows_clock"), 1));
    let _service = board.service("--gpu all");
    let mut lease = board.lease(json!({"architecture": "decoder"}));
    let (started, mut used_j, mut stock_j) = (Instant::now(), 0.0, 0.0);
    let mut done = Duration::ZERO;
    while done < Duration::from_secs(25) {
        let mhz = |card| board.read(&format!("cards/{card}/mhz")).parse().unwrap_or(STOCK_MHZ);
        let mhz = mhz(0).min(mhz(1));
        // Each step ends by the job's own clock, so a busy machine does not stretch them all.
        done += Duration::from_secs_f64(step_s(mhz));
        std::thread::sleep(done.saturating_sub(started.elapsed()));
        writeln!(lease, "{}", json!({"event": "pass", "rows": 8, "time_s": step_s(mhz)})).unwrap();
        used_j += cards_w(mhz) * step_s(mhz);
        stock_j += cards_w(STOCK_MHZ) * step_s(STOCK_MHZ);
    }
    drop(lease);
    let run = eventually("the run is recorded", || {
        let run = board.json("history")["runs"][0].clone();
        (board.json("status")["jobs"] == 0 && !run.is_null()).then_some(run)
    });
    let truth_pct = 100.0 * (1.0 - used_j / stock_j);
    let figure = |key: &str| run["against_stock"][key].as_f64().unwrap_or_else(|| panic!("{run}"));
    assert!(truth_pct > 25.0, "{truth_pct}");
    assert!(
        (figure("saving_pct") - truth_pct).abs() <= figure("saving_margin_pct").max(3.0),
        "{truth_pct} {run}"
    );
    await_all(&board, &[UNTOUCHED; 2]);
}
