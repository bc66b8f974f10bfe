//! Sums readings up as they come, in bounded memory, so that a watch can last for weeks.

use std::collections::BTreeMap;

use jetgov_core::measure::Integral;
use jetgov_core::types::{Hertz, Joules, Watts};
use serde::Serialize;

use super::envelope::Envelope;
use super::timing::{Join, Span};
use crate::dataset::TraceRow;

const MOST_LISTED: usize = 10;

/// The JSON of `jetgov monitor`.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub readings: u64,
    /// Stretches of readings. The time between them counts for nothing.
    pub runs: u64,
    pub time_s: f64,
    /// The usual time between readings.
    pub interval_s: f64,
    /// The rails that make up module power, if they are known.
    pub rails: Vec<String>,
    pub power_w: Option<Spread>,
    pub energy_j: Option<Joules>,
    pub rail_w: BTreeMap<String, Spread>,
    pub gpu_hz: Option<Spread>,
    pub temp_c: Option<Spread>,
    /// How long heat held the clock down.
    pub throttled_s: Option<f64>,
    pub overcurrent_events: Option<u64>,
    /// The excursions over the limit. There are none without a limit, or without a reading of
    /// power.
    pub excursions: Option<Excursions>,
    #[serde(skip)]
    pub envelope: Envelope,
    /// The first is of power, and these are of the clock in MHz and of the temperature.
    #[serde(skip)]
    pub clock_envelope: Envelope,
    #[serde(skip)]
    pub heat_envelope: Envelope,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Spread {
    pub min: f64,
    /// The mean over time, not over readings.
    pub mean: f64,
    pub max: f64,
    #[serde(skip)]
    integral: Integral,
}

impl Spread {
    fn add(spread: &mut Option<Self>, value: Option<f64>, time_s: f64) {
        let Some(value) = value else { return };
        let first = Self { min: value, mean: value, max: value, integral: Integral::default() };
        let own = spread.get_or_insert(first);
        own.min = own.min.min(value);
        own.max = own.max.max(value);
        own.integral.add(value, time_s);
        // Rounding must not take the mean of equal readings past them.
        own.mean = own.integral.mean().unwrap_or(value).clamp(own.min, own.max);
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Excursions {
    pub limit_w: Watts,
    pub count: u64,
    pub peak_w: Option<Watts>,
    pub longest_s: f64,
    pub total_s: f64,
    /// The percentage of the time in which power was read.
    pub share_pct: f64,
    /// The highest few, in order of time.
    pub highest: Vec<Excursion>,
}

/// Readings in a row that are all over the limit.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Excursion {
    pub start_s: f64,
    pub time_s: f64,
    pub peak_w: Watts,
}

impl Excursions {
    fn add(&mut self, excursion: Excursion) {
        self.count += 1;
        self.total_s += excursion.time_s;
        self.longest_s = self.longest_s.max(excursion.time_s);
        self.highest.push(excursion);
        self.highest.sort_by(|a, b| b.peak_w.0.total_cmp(&a.peak_w.0));
        self.highest.truncate(MOST_LISTED);
        self.peak_w = Some(self.highest[0].peak_w);
    }
}

#[derive(Default)]
pub struct TraceStats {
    report: Report,
    rails: Vec<Option<Spread>>,
    open: Option<Excursion>,
    /// Where the last reading lies among all recordings.
    place_s: Option<f64>,
    events_since_boot: Option<u64>,
}

impl TraceStats {
    pub fn new(limit: Option<Watts>) -> Self {
        let excursions = limit.map(|limit_w| Excursions { limit_w, ..Excursions::default() });
        Self { report: Report { excursions, ..Report::default() }, ..Self::default() }
    }

    pub fn add(&mut self, moment: &TraceRow, Span { time_s, join }: Span) {
        let step_s = if let Join::AfterGap { step_s } = join { step_s } else { time_s };
        let place_s = *self.place_s.insert(self.place_s.map_or(0.0, |place_s| place_s + step_s));
        if join != Join::Follows {
            self.end_excursion();
            self.report.runs += 1;
        }
        // Another recording may have another boot's counters.
        if join == Join::Begins {
            self.events_since_boot = None;
        }
        self.rails.resize(self.rails.len().max(moment.rail_w.len()), None);

        let report = &mut self.report;
        report.readings += 1;
        report.time_s += time_s;
        Spread::add(&mut report.power_w, moment.power_w.map(|power| power.0), time_s);
        Spread::add(&mut report.gpu_hz, moment.gpu_hz.map(|Hertz(hz)| hz as f64), time_s);
        Spread::add(&mut report.temp_c, moment.temp_c, time_s);
        moment.gpu_hz.inspect(|clock| report.clock_envelope.add(place_s, clock.mhz()));
        moment.temp_c.inspect(|temp_c| report.heat_envelope.add(place_s, *temp_c));
        for (spread, power) in self.rails.iter_mut().zip(&moment.rail_w) {
            Spread::add(spread, power.map(|power| power.0), time_s);
        }
        if let Some(throttled) = moment.throttled {
            *report.throttled_s.get_or_insert(0.0) += if throttled { time_s } else { 0.0 };
        }
        if let Some(events) = moment.overcurrent_events {
            let before = self.events_since_boot.replace(events).unwrap_or(events);
            let total = report.overcurrent_events.get_or_insert(0);
            *total = total.saturating_add(events.saturating_sub(before));
        }

        // A failed reading neither ends an excursion nor lengthens it.
        let Some(power) = moment.power_w else { return };
        report.envelope.add(place_s, power.0);
        if report.excursions.as_ref().is_some_and(|over| power > over.limit_w) {
            let open =
                self.open.get_or_insert(Excursion { start_s: place_s, time_s: 0.0, peak_w: power });
            open.time_s += time_s;
            open.peak_w = Watts(open.peak_w.0.max(power.0));
        } else {
            self.end_excursion();
        }
    }

    /// `labels` name the readings' rails, of which `module` make up their power.
    pub fn finish(mut self, labels: &[String], mut module: Vec<String>, interval_s: f64) -> Report {
        self.end_excursion();
        module.sort();
        let mut report = Report { rails: module, interval_s, ..self.report };
        let rails = labels.iter().zip(self.rails);
        let rails = rails.filter_map(|(label, spread)| Some((label.clone(), spread?)));
        report.rail_w = rails.collect();
        report.energy_j = report.power_w.map(|power| Joules(power.integral.total));
        report.excursions = report.excursions.zip(report.power_w).map(|(mut over, power)| {
            over.highest.sort_by(|a, b| a.start_s.total_cmp(&b.start_s));
            Excursions {
                share_pct: 100.0 * over.total_s / power.integral.time_s.max(f64::EPSILON),
                ..over
            }
        });
        report
    }

    fn end_excursion(&mut self) {
        if let Some((ended, all)) = self.open.take().zip(self.report.excursions.as_mut()) {
            all.add(ended);
        }
    }
}
