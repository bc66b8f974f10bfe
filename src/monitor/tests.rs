use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use jetgov_core::units::Watts;

use super::{Report, TraceStats, TraceWriter, *};
use crate::dataset::TraceRow;

const TRACE: &str = include_str!("../../tests/fixtures/formats/trace-v1.csv");

fn report(text: &str) -> Report {
    summarise(&parse(text, None).unwrap(), Some(Watts(15.0)))
}

fn json(text: &str) -> serde_json::Value {
    serde_json::to_value(report(text)).unwrap()
}

fn log_line(stamp: &str, milliwatts: u32) -> String {
    format!("{stamp} RAM 1/2MB GR3D_FREQ 9% VDD_IN {milliwatts}mW/1mW\n")
}

#[test]
fn the_first_trace_format_still_reads() {
    let report = report(TRACE);
    let over = report.excursions.unwrap();
    // The failed reading neither splits the first excursion nor counts as no power.
    assert_eq!((over.count, over.peak_w), (2, Some(Watts(22.125))));
    assert_eq!((over.longest_s, over.total_s, over.share_pct), (1.5, 2.0, 200.0 / 3.5));
    assert_eq!((report.time_s, report.power_w.unwrap().min), (4.0, 10.25));
    assert_eq!((report.throttled_s, report.overcurrent_events), (Some(1.0), Some(3)));
    assert_eq!((report.rails, report.rail_w.len()), (vec!["VDD_IN".to_owned()], 3));
}

#[test]
fn a_trace_survives_a_spreadsheet() {
    let (header, rows) = TRACE.split_once('\n').unwrap();
    let reversed = Vec::from_iter(rows.lines().rev()).join("\n");
    for saved in [
        format!(
            "My run\r\n\r\n{}",
            TRACE.replace(',', ";").replace('.', ",").replace('\n', "\r\n")
        ),
        format!("{}\n{reversed}\ntotal,116.4\n", header.to_uppercase()),
        format!("{TRACE}4.000,9"),
    ] {
        assert_eq!(json(&saved), json(TRACE), "{saved}");
    }
}

#[test]
fn a_bad_cell_is_named() {
    for (cell, fault) in [("22125", "check its unit"), ("high", "not a number")] {
        let error = parse(&TRACE.replacen("22.125", cell, 1), None).unwrap_err().to_string();
        assert!(error.starts_with("line 4, column power_w") && error.contains(fault), "{error}");
    }
}

#[test]
fn neither_a_gap_nor_a_second_recording_counts_as_time_or_events() {
    let report = report(
        "time_s,power_w,overcurrent_events\n0,20,1\n1,20,1\n2,20,2\n900,20,2\n0,20,50\n1,10,51\n",
    );
    let over = report.excursions.unwrap();
    assert_eq!((over.count, over.total_s, report.time_s), (3, 5.0, 6.0));
    assert_eq!(report.overcurrent_events, Some(2));
}

#[test]
fn the_log_of_every_jetpack_gives_the_modules_power() {
    for (name, mhz) in [
        ("nano-jp4", None),
        ("agx-xavier-jp4", Some(905.0)),
        ("agx-orin-jp5", Some(611.0)),
        ("orin-nx-jp6", Some(917.0)),
        ("thor-jp7", Some(314.0)),
    ] {
        let path = format!("{}/tests/fixtures/tegrastats/{name}.log", env!("CARGO_MANIFEST_DIR"));
        let trace = load(Path::new(&path), None).unwrap();
        assert_eq!(trace.warnings.len(), usize::from(name.ends_with("jp4")), "{name}");
        let report = summarise(&trace, Some(Watts(15.0)));
        let over = report.excursions.unwrap();
        assert!((report.energy_j.unwrap().0 - 96.0).abs() < 1e-9, "{name}");
        assert_eq!((over.count, over.longest_s, over.share_pct), (2, 2.0, 50.0), "{name}");
        assert_eq!(report.gpu_hz.map(|clock| clock.max / 1e6), mhz, "{name}");
        assert_eq!((report.temp_c.unwrap().min, report.overcurrent_events), (41.5, None), "{name}");
    }
}

#[test]
fn lines_are_spaced_by_their_stamps_unless_an_interval_is_given() {
    let stamped = |line: u32| log_line(&format!("06-12-2026 00:10:{:02}", (line + 7) / 10), 9000);
    let log = String::from_iter((0..45).map(stamped)) + &log_line("06-12-2026 09:00:00", 9000);
    let trace = parse(&log, None).unwrap();
    assert_eq!(Vec::from_iter(trace.recordings.iter().map(Vec::len)), [45, 1]);
    assert!((summarise(&trace, None).time_s - 4.6).abs() < 1e-9);
    let given = parse(&log, Some(Duration::from_secs(2))).unwrap();
    assert_eq!(summarise(&given, None).time_s, 92.0);
}

#[test]
fn a_log_that_a_power_cut_tore_is_read_and_one_without_power_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let whole = log_line("", 9000);
    fs::write(&file, format!("{whole}RAM 1/2MB VDD_IN 90\0\0\0\0{whole}")).unwrap();
    let report = summarise(&load(file.path(), None).unwrap(), None);
    assert_eq!((report.readings, report.power_w.unwrap().min), (3, 9.0));
    let error = parse("RAM 1/2MB VDD_GPU_SOC 400mW/400mW\n", None).unwrap_err().to_string();
    assert!(error.contains("found: VDD_GPU_SOC") && error.contains("sudo tegrastats"), "{error}");
}

#[test]
fn the_recorder_writes_the_first_format_and_mends_a_torn_row() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let trace = parse(TRACE, None).unwrap();
    let started = humantime::parse_rfc3339("2026-01-05T09:00:00Z").unwrap();
    let record = |moments: &[TraceRow]| {
        let mut recorder = TraceWriter::open(file.path(), &trace.rails).unwrap();
        let at =
            |moment: &TraceRow| -> SystemTime { started + Duration::from_secs_f64(moment.time_s) };
        moments.iter().for_each(|moment| recorder.add(moment, at(moment)).unwrap());
        fs::read_to_string(&file).unwrap()
    };
    let (first, rest) = trace.recordings[0].split_at(3);
    fs::write(&file, record(first) + "1.500,2").unwrap();
    assert_eq!(record(rest), TRACE);
    assert!(TraceWriter::open(file.path(), &[]).is_err());
    assert_eq!(fs::read_to_string(&file).unwrap(), TRACE);
}

#[test]
fn a_long_watch_stays_small_and_keeps_its_spikes() {
    let mut stats = TraceStats::new(&[], Vec::new(), 1.0, Some(Watts(15.0)));
    for second in 0..100_000 {
        let watts = if second == 776 { 40.0 } else { [16.0, 10.0][second % 2] };
        stats.add(&TraceRow {
            time_s: second as f64,
            power_w: Some(Watts(watts)),
            ..TraceRow::default()
        });
    }
    let report = stats.finish();
    let over = report.excursions.unwrap();
    assert_eq!((over.count, over.highest.len(), over.peak_w), (50_000, 10, Some(Watts(40.0))));
    assert!(report.envelope.0.len() < 5000 && report.envelope.0.contains(&(776.0, 40.0)));
}
