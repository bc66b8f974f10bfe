//! Sums up a log of tegrastats or a CSV trace, as a stream.

use std::io::{BufRead, Read};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jetgov_core::types::Watts;
use jetgov_daemon::files;

use super::timeline::Readings;
use super::timing::{Source, ratio};
use super::{Report, tegrastats, text};
use crate::dataset::TraceReader;

/// tegrastats always runs a little slower than it is told to.
const SAME_INTERVAL: f64 = 1.02;
/// What a spreadsheet holds. Sorting takes memory, which nothing else here does.
const MOST_SORTED: usize = 1 << 20;

#[derive(Debug)]
pub struct MonitorSummary {
    pub report: Report,
    pub warnings: Vec<String>,
}

/// `interval` is that of a log's lines, where their timestamps do not tell.
pub fn summarise(
    path: &Path,
    interval: Option<Duration>,
    limit: Option<Watts>,
) -> Result<MonitorSummary> {
    let text::TextFile { head, rest, has_zeros } = text::open(path)?;
    let trace = TraceReader::find(&head);
    let is_log = trace.is_err() && head.lines().any(tegrastats::is_log_line);
    ensure!(trace.is_ok() || is_log || !has_zeros, files::not_text(path));
    let read = || {
        let summary = match trace {
            _ if is_log => log(head.as_bytes().chain(rest), interval, limit)?,
            trace => {
                let trace = trace?;
                let mut summary = match in_order(&trace, rest, limit) {
                    Err(error) if error.is::<OutOfOrder>() && path.is_file() => {
                        sorted(&trace, text::open(path)?.rest, limit)?
                    }
                    other => other?,
                };
                let unused =
                    interval.map(|_| "--interval is ignored, as a trace has its own times");
                summary.warnings.extend(unused.map(String::from));
                summary
            }
        };
        ensure!(summary.report.readings > 0, "it has no readings; record some with --out");
        Ok(summary)
    };
    read().with_context(|| path.display().to_string())
}

fn log(
    text: impl BufRead,
    interval: Option<Duration>,
    limit: Option<Watts>,
) -> Result<MonitorSummary> {
    let given_s = interval.map(|given| given.as_secs_f64());
    let mut timeline = Readings::new(Source::Log { given_s }, limit);
    let log = tegrastats::read(text, |stamp_s, row| timeline.add(stamp_s, row))?;
    let (report, is_assumed) = timeline.finish(&log.rails, log.module);
    let mut warnings = Vec::from_iter(log.warning);
    if is_assumed {
        let warning = "it has lines with no timestamps, which are taken to be 1 s apart; if \
            tegrastats had another interval, give it with --interval";
        warnings.push(warning.to_owned());
    }
    let mean_s = report.time_s / report.readings as f64;
    if let Some(given) = interval.filter(|it| ratio(it.as_secs_f64(), mean_s) > SAME_INTERVAL) {
        warnings.push(format!(
            "its timestamps disagree with --interval {given:?}: they put its lines {:.0} ms apart \
             on average, and they are used instead",
            mean_s * 1e3
        ));
    }
    Ok(MonitorSummary { report, warnings })
}

#[derive(Debug)]
struct OutOfOrder;

impl std::fmt::Display for OutOfOrder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("its rows are out of order; sort them by date and time")
    }
}

fn in_order(trace: &TraceReader, rest: impl Read, limit: Option<Watts>) -> Result<MonitorSummary> {
    let mut timeline = Readings::new(Source::Trace, limit);
    let mut last_s = f64::MIN;
    let warnings = trace.read(rest, |row| {
        ensure!(row.time_s >= last_s || starts_again(last_s, row.time_s), OutOfOrder);
        last_s = row.time_s;
        timeline.add(Some(row.time_s), row);
        Ok(())
    })?;
    Ok(MonitorSummary { report: timeline.finish(&trace.rails, trace.module.clone()).0, warnings })
}

/// Time returns to 0 with each recording, and a local date by an hour when summer time ends.
/// Where it goes back otherwise, the rows were sorted by another column.
fn starts_again(last_s: f64, time_s: f64) -> bool {
    time_s == 0.0 || time_s > 1e9 && (3540.0..=3600.0).contains(&(last_s - time_s))
}

fn sorted(trace: &TraceReader, rest: impl Read, limit: Option<Watts>) -> Result<MonitorSummary> {
    let mut rows = Vec::new();
    let mut warnings = trace.read(rest, |row| {
        ensure!(rows.len() < MOST_SORTED, OutOfOrder);
        rows.push(row);
        Ok(())
    })?;
    rows.sort_by(|a, b| a.time_s.total_cmp(&b.time_s));
    ensure!(
        rows.windows(2).all(|pair| pair[0].time_s < pair[1].time_s),
        "its rows are out of order and some share a time; sort them by date and time (column utc \
         in a trace from --out), or give each recording a file of its own"
    );
    let warning = "its rows were out of order, and are taken in order of time; if it holds \
        several recordings, give each a file of its own";
    warnings.push(warning.to_owned());
    let mut timeline = Readings::new(Source::Trace, limit);
    rows.into_iter().for_each(|row| timeline.add(Some(row.time_s), row));
    Ok(MonitorSummary { report: timeline.finish(&trace.rails, trace.module.clone()).0, warnings })
}
