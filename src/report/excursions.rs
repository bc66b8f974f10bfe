//! What `monitor` saw: power over time, its figures, and its excursions.

use jetgov_core::types::Watts;
use jetgov_daemon::board::CARD_RAIL;
use jetgov_daemon::text::{counted, seconds};

use super::curve::{COLUMNS, LABEL_WIDTH, ROWS, line_through};
use super::table::{Titled, percent, table, wrapped};
use crate::monitor::{Excursions, Report, Spread};

const CAVEAT: &str = "A Jetson's power sensor lags by about 0.43 s. Shorter spikes are flattened \
    here, and show only in the over-current counters";

pub fn text(report: &Report) -> String {
    let mut parts = Vec::from_iter(plot(report));
    parts.push(format!("{}\n{}", introduction(report), figures(report).bare()));
    parts.extend(report.excursions.as_ref().map(excursions));
    parts.push(throttling(report));
    parts.join("\n\n")
}

pub(super) fn introduction(report: &Report) -> String {
    let energy = report.energy_j.map(|energy| format!(": {energy}")).unwrap_or_default();
    let runs = if report.runs > 1 { format!(" ({} runs)", report.runs) } else { String::new() };
    format!(
        "{} in {}{runs}, one every {:.2} s{energy}",
        counted(report.readings as usize, "reading"),
        seconds(report.time_s),
        report.interval_s,
    )
}

pub(super) fn throttling(report: &Report) -> String {
    let heat = match report.throttled_s {
        None => "not recorded".to_owned(),
        Some(0.0) => "none".to_owned(),
        Some(time_s) => seconds(time_s),
    };
    let (events, ending) = match report.overcurrent_events {
        None => ("not recorded".to_owned(), ", which these readings lack."),
        Some(events) => (events.to_string(), "."),
    };
    let mut throttling = format!("Throttled by heat: {heat}\nOver-current events: {events}");
    if !report.rail_w.contains_key(CARD_RAIL) {
        throttling += &format!("\n{}", wrapped(&format!("{CAVEAT}{ending}")));
    }
    throttling
}

pub(super) fn figures(report: &Report) -> Titled {
    let row = |name: String, spread: &Spread, show: fn(f64) -> String| {
        vec![name, show(spread.min), show(spread.mean), show(spread.max)]
    };
    let watts = |watts| Watts(watts).to_string();
    let mut rows = Vec::from_iter(report.power_w.map(|all| row("power".into(), &all, watts)));
    for (label, spread) in &report.rail_w {
        let sign = if report.rails.contains(label) { '+' } else { ' ' };
        rows.push(row(format!("{sign} {label}"), spread, watts));
    }
    let mhz = |hz| format!("{:.0} MHz", hz / 1e6);
    rows.extend(report.gpu_hz.map(|all| row("GPU clock".into(), &all, mhz)));
    rows.extend(report.temp_c.map(|all| row("temperature".into(), &all, |c| format!("{c:.1} °C"))));
    let headings = ["", "least", "mean", "most"].map(String::from).into();
    Titled { headings, rows, ..Titled::new("The readings") }
}

pub(super) fn excursions(over: &Excursions) -> String {
    let Some(peak) = over.peak_w else { return format!("No excursion over {}.", over.limit_w) };
    let summary = format!(
        "{} over {}: {} in all, {} of the time\nThe peak was {peak}, and the longest excursion lasted {}.{}",
        counted(over.count as usize, "excursion"),
        over.limit_w,
        seconds(over.total_s),
        percent(over.share_pct),
        seconds(over.longest_s),
        if over.highest.len() as u64 == over.count { "" } else { " The highest:" }
    );
    let rows = (over.highest.iter())
        .map(|one| vec![seconds(one.start_s), seconds(one.time_s), one.peak_w.to_string()]);
    format!("{summary}\n{}", table(&["at", "for", "peak"], rows))
}

/// The limit is a dashed row, and the axis is marked under each reading above it.
fn plot(report: &Report) -> Option<String> {
    let points = &report.envelope.0;
    let power = report.power_w?;
    let end_s = points.last().map(|point| point.0).filter(|end_s| *end_s > 0.0)?;
    let limit_w = report.excursions.as_ref().map(|over| over.limit_w.0);
    let low_w = power.min.min(limit_w.unwrap_or(power.min));
    let high_w = power.max.max(limit_w.unwrap_or(power.max)).max(low_w + 1.0);
    let across = |time_s: f64| time_s / end_s * (COLUMNS - 1) as f64;
    let up = |watts: f64| (watts - low_w) / (high_w - low_w) * (ROWS - 1) as f64;
    let places = Vec::from_iter(points.iter().map(|&(time_s, watts)| (across(time_s), up(watts))));

    let key = if limit_w.is_some() { " (╌ the limit, ▲ over it)" } else { "" };
    let mut lines = vec![format!("Power{key}")];
    for (cells, level) in line_through(&places, COLUMNS, ROWS).into_iter().zip((0..ROWS).rev()) {
        let limit_here = limit_w.filter(|limit_w| up(*limit_w).round() as usize == level);
        let own_w = low_w + (high_w - low_w) * level as f64 / (ROWS - 1) as f64;
        let label = limit_here.or((level % 4 == 0 || level == ROWS - 1).then_some(own_w));
        let edge = label.map_or("│".to_owned(), |watts| format!("{} ┤", Watts(watts)));
        let blank = if limit_here.is_some() { '╌' } else { ' ' };
        let cells = String::from_iter(cells.iter().map(|&c| if c == ' ' { blank } else { c }));
        lines.push(format!("{edge:>0$}{cells}", LABEL_WIDTH + 2).trim_end().to_owned());
    }
    let mut axis = ['─'; COLUMNS];
    for (time_s, _) in points.iter().filter(|point| limit_w.is_some_and(|limit| point.1 > limit)) {
        axis[across(*time_s).round() as usize] = '▲';
    }
    lines.push(format!("{:LABEL_WIDTH$} └{}", "", String::from_iter(axis)));
    lines.push(format!("{:LABEL_WIDTH$}  0{:>2$}", "", seconds(end_s), COLUMNS - 1));
    Some(lines.join("\n"))
}
