//! `monitor` on a fixture board, and on files.

use std::fs;
use std::process::Stdio;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{self, Board, FREE, eventually, stderr};

const TRACE: &str = include_str!("../fixtures/formats/trace-v1.csv");

#[test]
fn a_trace_is_drawn_and_reported() {
    let board = Board::orin();
    board.write("trace.csv", TRACE);
    let output = board.output("monitor trace.csv --limit 15W");
    insta::assert_snapshot!(String::from_utf8_lossy(&output.stdout));
    assert_eq!(board.json("monitor trace.csv --limit 23W")["excursions"]["count"], 0);
    assert!(board.json("monitor trace.csv")["excursions"].is_null());
}

#[test]
fn the_page_draws_each_reading_and_no_line_across_a_gap() {
    let board = Board::orin();
    let row = |time_s: u32| format!("{time_s},{},612000000,50\n", 10 + time_s % 3);
    let rows = String::from_iter((0..20).chain(100..120).map(row));
    board.write("trace.csv", format!("time_s,power_w,gpu_hz,temp_c\n{rows}"));
    board.json("monitor trace.csv --limit 11W --html trace.html");
    let page = board.read("trace.html");
    for words in ["Power (W)", "Clock (MHz)", "Temperature (°C)", "Time (s)", "the limit"] {
        assert!(page.contains(words), "{words}");
    }
    assert_eq!(page.matches("stroke=\"#0B8A5F\"").count(), 6);
    assert!(stderr(&board.output("monitor trace.csv --html trace.csv")).contains("would replace"));
    board.json("monitor --duration 200ms --interval 50ms --html live.html");
    assert_eq!(board.read("live.html").matches("<svg").count(), 3);
}

#[test]
fn ctrl_c_ends_a_watch_with_its_report_and_its_trace_agrees() {
    let board = Board::orin();
    let mut watch =
        board.spawn(&mut board.command("monitor --limit 20W --interval 20ms --out t.csv"));
    let await_line = |wanted: &dyn Fn(&str) -> bool| {
        eventually("a line is shown", || {
            watch.stdout().lines().last().filter(|l| wanted(l)).map(drop)
        });
    };
    await_line(&|line| line.contains("14.0"));
    board.draw(25.0);
    await_line(&|line| line.contains("over 20.0 W"));
    board.write(support::OVERCURRENT, 999);
    eventually("the alarm shows", || watch.stdout().contains("over-current event").then_some(()));
    board.draw(14.0);
    await_line(&|line| line.contains("14.0"));
    watch.signal(Signal::SIGINT);
    assert!(watch.wait().success());
    assert!(watch.stdout().contains("The peak was 25.0 W"), "{}", watch.stdout());

    let report = board.json("monitor t.csv --limit 20W");
    assert_eq!(report["readings"], board.rows("t.csv").len());
    assert!(report["excursions"]["count"].as_u64() >= Some(1));
    assert!(report["overcurrent_events"].as_u64() > Some(900));
    assert_eq!(report["rails"], json!(["VDD_CPU_CV", "VDD_GPU_SOC", "VIN_SYS_5V0"]));
    assert!(board.limits() == FREE && !board.path("run").exists());
}

#[test]
fn a_watch_reads_through_the_service_and_adds_to_its_trace() {
    let (board, client) = (Board::orin(), Board::orin());
    let _service = board.service("");
    // The client sees the socket, but none of the sensors.
    fs::remove_dir_all(client.path("sys")).unwrap();
    std::os::unix::fs::symlink(board.path("run"), client.path("run")).unwrap();
    let watch = || client.json("monitor --duration 100ms --interval 20ms --out t.csv");
    let (first, second) = (watch(), watch());
    assert!((first["power_w"]["mean"].as_f64().unwrap() - 14.0).abs() < 0.01, "{first}");
    let readings = [first, second].map(|report| report["readings"].as_u64().unwrap());
    assert_eq!(client.json("monitor t.csv")["readings"], readings[0] + readings[1]);
}

#[test]
fn a_limit_is_never_checked_against_missing_power() {
    let board = Board::orin();
    fs::remove_dir_all(board.path("sys/class/hwmon")).unwrap();
    let refused = board.output("monitor --limit 20W --duration 1ms");
    assert!(!refused.status.success() && stderr(&refused).contains("ina3221"), "{refused:?}");
    assert!(board.json("monitor --duration 1ms --out t.csv")["power_w"].is_null());
    assert!(stderr(&board.output("monitor t.csv --limit 20W")).contains("no reading of power"));
}

#[test]
fn another_file_is_neither_read_nor_written_to() {
    let board = Board::orin();
    board.write("notes.csv", "a,b\n1,2");
    for (line, remedy) in [
        ("monitor notes.csv", "time_s,power_w"),
        ("monitor --out notes.csv --duration 1ms", "write to a new file"),
    ] {
        let output = board.output(line);
        assert!(!output.status.success() && stderr(&output).contains(remedy), "{output:?}");
    }
    assert_eq!(board.read("notes.csv"), "a,b\n1,2");
}

#[test]
fn a_watch_ends_when_its_reader_has_seen_enough() {
    let board = Board::orin();
    let mut command = board.command("monitor --interval 20ms --duration 1min");
    let mut watch = command.stdout(Stdio::piped()).spawn().unwrap();
    drop(watch.stdout.take());
    assert!(eventually("the watch ends", || watch.try_wait().unwrap()).success());
}
