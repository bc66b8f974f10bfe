//! Reads the log of NVIDIA's tegrastats, from any JetPack.

use std::time::Duration;

use anyhow::{Context, Result};
use jetgov_core::measure::sum_rails;
use jetgov_core::units::{Hertz, Watts};
use jetgov_daemon::board::modules::{is_known, module_rails};
use jetgov_daemon::text::listed;

use super::median;
use crate::dataset::{Trace, TraceRow};

/// What tegrastats uses unless it is told otherwise.
const DEFAULT_INTERVAL_S: f64 = 1.0;
const DAY_S: u32 = 86_400;

struct Line {
    /// Seconds since midnight. The date is left alone, as it matters only across a break.
    stamp: Option<u32>,
    moment: TraceRow,
}

/// Every release starts its line with the memory in use, as in `RAM 2206/7607MB`.
pub fn is_log_line(line: &str) -> bool {
    pairs(line).any(|(name, value)| name.ends_with("RAM") && value.ends_with("MB"))
}

/// `interval` outranks the timestamps, which count only whole seconds.
pub fn parse(text: &str, interval: Option<Duration>) -> Result<Trace> {
    let mut trace = Trace::default();
    let mut lines = Vec::new();
    let mut skipped = Vec::new();
    for (index, line) in text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
        if is_log_line(line) {
            lines.push(read_line(line, &mut trace.rails));
        } else {
            skipped.push(index + 1);
        }
    }
    if !skipped.is_empty() {
        trace.warnings.push(format!("skipped line {}: not from tegrastats", listed(skipped)));
    }
    let place = |label: &str| trace.rails.iter().position(|rail| rail == label);
    let module = module_rails(|label| place(label).is_some()).with_context(|| {
        let found = if trace.rails.is_empty() { "none".into() } else { listed(&trace.rails) };
        format!(
            "the log has no complete set of module power rails (found: {found}); record it with \
             `sudo tegrastats`, as some releases show power only to root"
        )
    })?;
    for Line { moment, .. } in &mut lines {
        moment.rail_w.resize(trace.rails.len(), None);
        moment.power_w = sum_rails(&module, |label| moment.rail_w[place(label)?]);
    }

    let stamps = Vec::from_iter(lines.iter().filter_map(|line| line.stamp));
    if stamps.is_empty() && interval.is_none() {
        let warning = "it has no timestamps, so its lines are taken to be 1 s apart; if \
            tegrastats had another interval, give it with --interval";
        trace.warnings.push(warning.to_owned());
    }
    let steps = stamps.windows(2).map(|pair| elapsed_s(pair[0], pair[1])).filter(|s| *s > 0.0);
    let longest_step_s = 2.0 + 3.0 * median(steps).filter(|s| *s < 3600.0).unwrap_or(1.0);
    let follows = |a: &Line, b: &Line| {
        a.stamp.zip(b.stamp).is_none_or(|(a, b)| elapsed_s(a, b) <= longest_step_s)
    };
    for run in lines.chunk_by_mut(follows) {
        let interval_s = interval.map_or_else(|| spacing_s(run), |given| given.as_secs_f64());
        let timed = run.iter_mut().enumerate().map(|(index, line)| TraceRow {
            time_s: index as f64 * interval_s,
            ..std::mem::take(&mut line.moment)
        });
        trace.recordings.push(timed.collect());
    }
    Ok(trace)
}

fn elapsed_s(from: u32, to: u32) -> f64 {
    f64::from((to + DAY_S - from) % DAY_S)
}

/// The mean time between lines. The first and last seconds are partial, so they are left out.
fn spacing_s(run: &[Line]) -> f64 {
    let stamps = Vec::from_iter(run.iter().enumerate().filter_map(|(at, l)| Some((at, l.stamp?))));
    let changes = stamps.windows(2).map(|pair| (pair[1].0, elapsed_s(pair[0].1, pair[1].1)));
    match Vec::from_iter(changes.filter(|(_, step_s)| *step_s > 0.0)).as_slice() {
        [] if stamps.is_empty() => DEFAULT_INTERVAL_S,
        [] => 1.0 / run.len() as f64,
        [(_, step_s)] => step_s / (run.len() - 1) as f64,
        [(first, _), later @ ..] => {
            let lines = later[later.len() - 1].0 - first;
            later.iter().map(|(_, step_s)| step_s).sum::<f64>() / lines as f64
        }
    }
}

/// Each word with the next.
fn pairs(line: &str) -> impl Iterator<Item = (&str, &str)> {
    line.split_whitespace().zip(line.split_whitespace().skip(1))
}

/// Adds the rails that it is the first to name to `rails`.
fn read_line(line: &str, rails: &mut Vec<String>) -> Line {
    let mut moment = TraceRow::default();
    for (name, value) in pairs(line) {
        if matches!(name, "GR3D_FREQ" | "GR3D") {
            (moment.load_pct, moment.gpu_hz) = gpu(value);
        } else if let Some(power) = is_known(name).then(|| power(value)).flatten() {
            let at = rails.iter().position(|rail| rail == name).unwrap_or_else(|| {
                rails.push(name.to_owned());
                rails.len() - 1
            });
            moment.rail_w.resize(rails.len(), None);
            moment.rail_w[at] = Some(power);
        }
    }
    moment.temp_c = temperature(line, "gpu").or_else(|| temperature(line, "tj"));
    let before_readings = line.split_whitespace().take_while(|word| !word.ends_with("RAM"));
    Line { stamp: before_readings.filter_map(time_of_day).last(), moment }
}

/// `463/463`, `5299mW/5299mW` or with a third value; the first is the present one. The slash
/// proves that the line was not cut inside it.
fn power(value: &str) -> Option<Watts> {
    let milliwatts: i32 = value.split_once('/')?.0.trim_end_matches("mW").parse().ok()?;
    (-1000..500_000).contains(&milliwatts).then(|| Watts(f64::from(milliwatts.max(0)) / 1e3))
}

/// `0%`, `0%@611`, `14%@[407,407]` or `@[314,314,314]`.
fn gpu(value: &str) -> (Option<f64>, Option<Hertz>) {
    let (load, clocks) = value.split_once('@').unwrap_or((value, ""));
    let load = load.strip_suffix('%').and_then(|load| load.parse::<u8>().ok());
    let mhz = clocks.split(['[', ',', ']']).filter_map(|mhz| mhz.parse::<u16>().ok()).max();
    (load.map(f64::from), mhz.filter(|mhz| *mhz > 0).map(|mhz| Hertz::from_mhz(mhz.into())))
}

/// `gpu@49.375C`. A zone that is powered down reads -256.
fn temperature(line: &str, zone: &str) -> Option<f64> {
    let mut zones = line.split_whitespace().filter_map(|word| word.split_once('@'));
    let (_, value) = zones.find(|(name, _)| name.eq_ignore_ascii_case(zone))?;
    value.strip_suffix('C')?.parse().ok().filter(|celsius| (-60.0..200.0).contains(celsius))
}

/// `00:10:12`, perhaps inside a logger's own stamp such as `[2026-06-12T00:10:12.5]`.
fn time_of_day(word: &str) -> Option<u32> {
    let mut parts = word.split(':');
    let is_other = |c: char| !c.is_ascii_digit();
    let hours: u32 = parts.next()?.rsplit(is_other).next()?.parse().ok()?;
    let minutes: u32 = parts.next()?.parse().ok()?;
    let seconds: u32 = parts.next()?.split(is_other).next()?.parse().ok()?;
    (hours < 24 && minutes < 60 && seconds < 60).then(|| hours * 3600 + minutes * 60 + seconds)
}
