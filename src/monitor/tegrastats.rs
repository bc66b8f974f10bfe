//! Reads the log of NVIDIA's tegrastats, from any JetPack.

use std::io::{BufRead, Read};

use anyhow::{Context, Result};
use jetgov_core::measure::sum_rails;
use jetgov_core::types::{Hertz, Watts};
use jetgov_daemon::board::modules::{is_known, module_rails};
use jetgov_daemon::text::listed;

use crate::dataset::{Skipped, Stamp, TraceRow};

/// A longer line is read in pieces.
const MOST_LINE_BYTES: u64 = 64 << 10;
/// Far more than any board has.
const MOST_RAILS: usize = 64;

/// What a log holds besides its readings.
#[derive(Debug)]
pub struct Log {
    pub rails: Vec<String>,
    /// The rails that make up module power.
    pub module: Vec<String>,
    pub warning: Option<String>,
}

pub fn is_log_line(line: &str) -> bool {
    split_at_readings(line).is_some()
}

/// Gives `take` each reading of `text`, after the time that its line states, if any.
pub fn read(mut text: impl BufRead, mut take: impl FnMut(Option<f64>, TraceRow)) -> Result<Log> {
    let (mut rails, mut module) = (Vec::new(), None);
    let (mut readings, mut skipped) = (0, Skipped::default());
    let (mut bytes, mut number, mut last_s) = (Vec::new(), 1, None);
    while text.by_ref().take(MOST_LINE_BYTES).read_until(b'\n', &mut bytes)? > 0 {
        let line = String::from_utf8_lossy(&bytes);
        if let Some((front, figures)) = split_at_readings(&line) {
            let known = rails.len();
            let mut moment = read_figures(figures, &mut rails);
            let place = |label: &str| rails.iter().position(|rail| rail == label);
            if rails.len() > known {
                module = module_rails(|label| place(label).is_some());
            }
            let of_rail = |label: &str| *moment.rail_w.get(place(label)?)?;
            moment.power_w = module.as_ref().and_then(|module| sum_rails(module, of_rail));
            let time_s = Stamp::find(front).map(|stamp| *last_s.insert(stamp.seconds(last_s)));
            take(time_s, moment);
            readings += 1;
        } else if !line.trim().is_empty() {
            skipped.add(number);
        }
        number += usize::from(line.ends_with('\n'));
        bytes.clear();
    }
    let warning = skipped.warn_or_fail(
        readings,
        "not from tegrastats",
        "give the log as tegrastats wrote it, or only its lines (grep RAM), or a CSV with a time \
         and a power",
    )?;
    let module = module.with_context(|| {
        let found = if rails.is_empty() { "none".into() } else { listed(&rails) };
        format!(
            "the log has no complete set of module power rails (found: {found}); record it with \
             `sudo tegrastats`, as some releases show power only to root"
        )
    })?;
    Ok(Log { rails, module, warning })
}

/// Every release starts its figures with the memory in use, as in `RAM 2206/7607MB`.
fn split_at_readings(line: &str) -> Option<(&str, &str)> {
    line.match_indices("RAM").find_map(|(at, name)| {
        let figures = &line[at + name.len()..];
        let is_memory = figures.split_whitespace().next()?.ends_with("MB");
        (is_memory && figures.starts_with(char::is_whitespace)).then_some((&line[..at], figures))
    })
}

/// Adds the rails that it is the first to name to `rails`.
fn read_figures(figures: &str, rails: &mut Vec<String>) -> TraceRow {
    let mut moment = TraceRow::default();
    let (mut name, mut junction_c) = ("", None);
    for word in figures.split_whitespace() {
        if matches!(name, "GR3D_FREQ" | "GR3D") {
            (moment.load_pct, moment.gpu_hz) = gpu(word);
        } else if let Some(celsius) = temperature(word, "gpu") {
            moment.temp_c = Some(celsius);
        } else if let Some(celsius) = temperature(word, "tj") {
            junction_c = Some(celsius);
        } else if let Some(power) = power(word).filter(|_| is_rail(name, word)) {
            let at = rails.iter().position(|rail| rail == name).unwrap_or(rails.len());
            if at == rails.len() && at < MOST_RAILS {
                rails.push(name.to_owned());
            }
            moment.rail_w.resize(rails.len(), None);
            if let Some(slot) = moment.rail_w.get_mut(at) {
                *slot = Some(power);
            }
        }
        name = word;
    }
    moment.temp_c = moment.temp_c.or(junction_c);
    moment
}

/// Any rail is reported, though only a module's own are added up. NC is a channel with no rail.
fn is_rail(name: &str, value: &str) -> bool {
    let is_label = name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
    is_label && (is_known(name) || name.starts_with("VDD") || value.contains("mW") && name != "NC")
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

/// `gpu@49.375C`, or on JetPack 7 `gpu@41.8C/43C`, of which the first is the present one. A zone
/// that is powered down reads -256.
fn temperature(word: &str, zone: &str) -> Option<f64> {
    word.get(..zone.len()).filter(|name| name.eq_ignore_ascii_case(zone))?;
    let (celsius, _) = word[zone.len()..].strip_prefix('@')?.split_once('C')?;
    celsius.parse().ok().filter(|celsius| (-60.0..200.0).contains(celsius))
}
