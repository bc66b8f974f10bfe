//! A live watch in a terminal: one picture, drawn over the last.

use std::collections::VecDeque;

use jetgov_core::types::Watts;
use jetgov_daemon::status::Status;
use jetgov_daemon::text::{counted, printable, seconds};
use jetgov_daemon::words::Describe;
use unicode_width::UnicodeWidthChar;

use super::curve::{LABEL_WIDTH, line_through};
use super::status;

/// Two readings go into a column, and no terminal is wider.
const MOST_READINGS: usize = 1000;
/// textplots draws nothing smaller.
const LEAST_COLUMNS: usize = 17;
const LEAST_GRAPH_ROWS: usize = 2;
const MOST_GRAPH_ROWS: usize = 8;

pub struct Size {
    pub columns: usize,
    pub rows: usize,
}

struct GraphPoint {
    time_s: f64,
    power_w: Option<f64>,
    gpu_mhz: Option<f64>,
}

pub struct LiveView {
    limit: Option<Watts>,
    readings: VecDeque<GraphPoint>,
    /// The height of the picture on the screen, in lines.
    height: usize,
}

impl LiveView {
    pub fn new(limit: Option<Watts>) -> Self {
        Self { limit, readings: VecDeque::new(), height: 0 }
    }

    /// What replaces the last picture, once a line end follows it. It switches no mode of the
    /// terminal, so nothing needs putting back, however the process ends.
    pub fn redraw(&mut self, time_s: f64, status: &Status, size: &Size) -> String {
        self.readings.drain(..self.readings.len().saturating_sub(MOST_READINGS));
        self.readings.push_back(GraphPoint {
            time_s,
            power_w: status.power_w.map(|power| power.0),
            gpu_mhz: status.gpu_hz.filter(|clock| clock.0 > 0).map(|clock| clock.mhz()),
        });
        let mut lines = self.picture(status, size);
        // A line that wraps or scrolls away could not be drawn over.
        lines.truncate(size.rows.saturating_sub(1).max(1));
        let up = std::mem::replace(&mut self.height, lines.len());
        let up = if up > 0 { format!("\x1b[{up}F") } else { String::new() };
        let lines = Vec::from_iter(lines.iter().map(|line| fitted(line, size.columns)));
        format!("{up}{}\x1b[J", lines.join("\x1b[K\n"))
    }

    fn picture(&self, status: &Status, size: &Size) -> Vec<String> {
        let mut jobs = Vec::from_iter(status.running.iter().flat_map(status::job));
        if jobs.is_empty() {
            jobs.push("No job runs under jetgov.".to_owned());
        }
        jobs.splice(..0, status.board_limits.binding.map(|it| format!("Limit: {}", it.describe())));
        let vitals = status::vitals(&status.vitals).map(|(name, value)| format!("{name} {value}"));
        jobs.splice(..0, Some(Vec::from_iter(vitals).join("; ")).filter(|line| !line.is_empty()));
        let rows =
            (size.rows.saturating_sub(jobs.len() + 7) / 2).clamp(LEAST_GRAPH_ROWS, MOST_GRAPH_ROWS);
        let columns = size.columns.saturating_sub(LABEL_WIDTH + 3).max(LEAST_COLUMNS);
        let shown = Vec::from_iter(self.readings.iter().rev().take(2 * columns - 1));
        let graph = |of: fn(&GraphPoint) -> Option<f64>, top: f64, unit: &str| {
            graph(
                &Vec::from_iter(shown.iter().map(|it| of(it))),
                top,
                unit,
                &Size { columns, rows },
            )
        };
        let peak_w = shown.iter().filter_map(|it| it.power_w).fold(1.0, f64::max);
        let top_w = (peak_w.max(self.limit.map_or(0.0, |limit| limit.0)) / 5.0).ceil() * 5.0;
        let top_mhz = shown.iter().filter_map(|it| it.gpu_mhz);
        let top_mhz = top_mhz.chain(status.clocks_hz.last().map(|it| it.mhz())).fold(1.0, f64::max);
        let span_s = shown[0].time_s - shown[shown.len() - 1].time_s;

        let mut lines = vec![heading(status), self.power_line(status)];
        lines.extend(graph(|it| it.power_w, top_w, "W"));
        lines.push(clock_line(status));
        lines.extend(graph(|it| it.gpu_mhz, top_mhz, "MHz"));
        lines.push(format!(
            "{:>1$}",
            format!("the last {}", seconds(span_s)),
            LABEL_WIDTH + 2 + columns
        ));
        lines.extend(jobs);
        lines
    }

    fn power_line(&self, status: &Status) -> String {
        let power = status.power_w.map_or("unknown".to_owned(), |power| power.to_string());
        let limit = self.limit.map(|limit| {
            let side = if status.power_w > Some(limit) { "OVER" } else { "within" };
            format!(", {side} the limit of {limit}")
        });
        let rails = status
            .rail_w
            .iter()
            .filter_map(|(label, power)| Some(format!("  {label} {}", (*power)?)));
        printable(&format!(
            "Power {power}{} {}",
            limit.unwrap_or_default(),
            String::from_iter(rails)
        ))
    }
}

fn heading(status: &Status) -> String {
    let parts = [
        status.platform.board.clone(),
        status.platform.power_mode.clone(),
        status.temp_c.map(|celsius| format!("{celsius:.1} °C")),
        status.vitals.junction_c.map(|junction| format!("junction {junction}")),
        status.throttled.then(|| "HEAT THROTTLES".to_owned()),
        status.overcurrent_events.map(|count| counted(count as usize, "over-current event")),
    ];
    printable(&format!("{}; Ctrl-C ends", status::joined(parts)))
}

fn clock_line(status: &Status) -> String {
    let clock = status.gpu_hz.map_or("unknown".to_owned(), |clock| clock.to_string());
    let load = status.load_pct.map(|load| format!(", load {load:.0}%"));
    format!("GPU clock {clock}{}", load.unwrap_or_default())
}

/// Draws a graph from 0 to `top`. The first of `values` is the latest, and stands at the right.
fn graph(
    values: &[Option<f64>],
    top: f64,
    unit: &str,
    &Size { columns, rows }: &Size,
) -> Vec<String> {
    let place = |(age, value): (usize, &Option<f64>)| {
        Some(((columns - 1) as f64 - age as f64 / 2.0, (*value)? / top * (rows - 1) as f64))
    };
    let places = Vec::from_iter(values.iter().enumerate().filter_map(place));
    let line = |(row, cells): (usize, Vec<char>)| {
        let edge = match row {
            0 => format!("{top:.0} {unit} ┤"),
            _ if row == rows - 1 => format!("0 {unit} ┤"),
            _ => "│".to_owned(),
        };
        format!("{edge:>0$}{1}", LABEL_WIDTH + 2, String::from_iter(cells))
    };
    line_through(&places, columns, rows).into_iter().enumerate().map(line).collect()
}

/// It stops a column short, as a terminal wraps at the last.
fn fitted(line: &str, columns: usize) -> String {
    let mut room = columns.saturating_sub(1);
    let fits =
        |c: &char| room.checked_sub(c.width().unwrap_or(0)).map(|left| room = left).is_some();
    line.trim_end().chars().take_while(fits).collect()
}
