mod logs;
mod traces;

use std::fs;
use std::time::Duration;

use anyhow::Result;
use jetgov_core::types::Watts;

use super::{MonitorSummary, Report, Span, TraceStats, summarise};
use crate::dataset::TraceRow;

fn read_with(text: impl AsRef<[u8]>, interval: Option<Duration>) -> Result<MonitorSummary> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    summarise(file.path(), interval, Some(Watts(15.0)))
}

fn read(text: impl AsRef<[u8]>) -> MonitorSummary {
    read_with(text, None).unwrap()
}

fn report(text: impl AsRef<[u8]>) -> Report {
    read(text).report
}

fn json(text: impl AsRef<[u8]>) -> serde_json::Value {
    serde_json::to_value(report(text)).unwrap()
}

fn error(text: impl AsRef<[u8]>) -> String {
    format!("{:#}", read_with(text, None).unwrap_err())
}

/// The runs, and the time and the energy to a thousandth.
fn totals(report: &Report) -> (u64, f64, f64) {
    let rounded = |value: f64| (value * 1e3).round() / 1e3;
    (report.runs, rounded(report.time_s), rounded(report.energy_j.unwrap().0))
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let log = "é\n10:00:00 RAM 1/2MB VDD_IN 9000/1\n10:00:02 RAM 1/2MB VDD_IN 7000/1\n";
    for text in ["time_s,power_w,temp_c\n0,9,40 °C\n2,7,41 °C\n", log] {
        let marked = format!("\u{feff}{text}");
        for bytes in [
            marked.clone().into_bytes(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            text.chars().map(|c| c as u8).collect(),
            text.replace('\n', "\r\n").into_bytes(),
            text.replace('\n', "\r\r\n").into_bytes(),
            text.replace('\n', "\r").into_bytes(),
        ] {
            assert_eq!(totals(&report(&bytes)), (1, 4.0, 32.0), "{bytes:?}");
            assert_eq!(json(&bytes), json(text), "{bytes:?}");
        }
        let unmarked = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        assert!(error(&unmarked).contains("UTF-16 without a byte order mark"));
    }
    assert_eq!(json(log.replace("/1\n", "/1\0")), json(log));
    let micro = "time (µs),power (µW)\n0,9000000\n2000000,7000000\n";
    for bytes in [micro.chars().map(|c| c as u8).collect(), [micro.as_bytes(), b"\xc2"].concat()] {
        assert_eq!(totals(&report(&bytes)), (1, 4.0, 32.0), "{bytes:?}");
    }
    assert!(error(b"PK\x03\x04\x14\0\x06\0\0\xff\xfe").contains("not a text file"));
}

#[test]
fn a_long_watch_stays_small_and_keeps_its_spikes() {
    let mut stats = TraceStats::new(Some(Watts(15.0)));
    for second in 0..100_000 {
        let watts = if second == 776 { 40.0 } else { [16.0, 10.0][second % 2] };
        let row = TraceRow { power_w: Some(Watts(watts)), ..TraceRow::default() };
        stats.add(&row, Span::live(Some(1.0), 1.0));
    }
    let report = stats.finish(&[], Vec::new(), 1.0);
    let over = report.excursions.unwrap();
    assert_eq!((over.count, over.highest.len(), over.peak_w), (50_000, 10, Some(Watts(40.0))));
    assert!(report.envelope.0.len() < 5000 && report.envelope.0.contains(&(776.0, 40.0)));
}
