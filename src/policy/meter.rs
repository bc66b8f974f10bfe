//! Running totals of energy, work and disturbances. A measurement is the difference of two stamps.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::phases::PhaseTime;
use super::{Capabilities, Job};
use crate::dataset::{Platform, Row};
use crate::units::{Joules, Setting, Watts};

/// Power is interpolated between readings that are at most this far apart.
const LONGEST_GAP: Duration = Duration::from_millis(1200);
/// The share of a span that may pass without readings, besides the wait for the first.
const TOLERATED_BLINDNESS: f64 = 0.02;
const FIRST_READING: Duration = Duration::from_millis(200);

/// What can spoil a measurement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Disturbance {
    Pin,
    Heat,
    Overcurrent,
    Sensor,
    Shared,
    Busy,
    Budget,
}

impl Disturbance {
    /// Its name in a dataset, and its meaning.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Pin => ("pin", "the clock did not hold"),
            Self::Heat => ("heat", "heat throttled the GPU"),
            Self::Overcurrent => ("overcurrent", "over-current throttled the board"),
            Self::Sensor => ("sensor", "the power sensor gave no readings"),
            Self::Shared => ("shared", "another job shared the GPU"),
            Self::Budget => ("budget", "the power budget held the clock lower"),
            Self::Busy => ("busy", "the GPU was busy before the job started"),
        }
    }

    pub fn explain(marks: &BTreeSet<Self>) -> String {
        marks.iter().map(|mark| mark.describe().1).collect::<Vec<_>>().join(", and ")
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sample {
    /// One for each of [`Capabilities::rails`].
    pub rail_w: Vec<Option<Watts>>,
    /// The energy counter of a card, which has one rail. It is trusted over the power.
    pub counted_j: Option<Joules>,
    pub temp_c: Option<f64>,
    pub load: Option<f64>,
    /// What went wrong since the last sample.
    pub marks: Vec<Disturbance>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    pub steps: u64,
    pub tokens: u64,
    pub steps_without_tokens: u64,
}

impl Work {
    pub fn add_step(&mut self, tokens: Option<u64>) {
        self.steps += 1;
        match tokens {
            Some(tokens) => self.tokens = self.tokens.saturating_add(tokens),
            None => self.steps_without_tokens += 1,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Integral {
    until: Duration,
    last_w: Option<Watts>,
    counted: Option<Joules>,
    energy: Joules,
    blind: Duration,
}

impl Integral {
    fn extended(self, now: Duration, watts: Option<Watts>) -> Self {
        let gap = now.saturating_sub(self.until);
        let mut next = Self { until: now, last_w: watts.or(self.last_w), ..self };
        match self.last_w.zip(next.last_w) {
            Some((from, to)) if gap <= LONGEST_GAP => next.energy += (from + to) * (gap / 2),
            _ => next.blind += gap,
        }
        next
    }
}

#[derive(Clone, Debug, Default)]
pub struct Meter {
    rails: Vec<Integral>,
    disturbances: BTreeMap<Disturbance, u64>,
    temp_c: Option<f64>,
    sampled_at: Duration,
    /// When sampling last began again after a gap.
    resumed_at: Duration,
}

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub at: Duration,
    pub work: Work,
    meter: Meter,
    phases: Vec<PhaseTime>,
}

impl Meter {
    pub fn record(&mut self, now: Duration, sample: &Sample) {
        if self.is_overdue(now) {
            self.resumed_at = now;
        }
        self.sampled_at = now;
        self.rails.resize(sample.rail_w.len(), Integral::default());
        for (rail, watts) in self.rails.iter_mut().zip(&sample.rail_w) {
            if watts.is_some() {
                let mut next = Integral { counted: sample.counted_j, ..rail.extended(now, *watts) };
                if let Some((from, to)) = rail.counted.zip(next.counted)
                    && next.blind == rail.blind
                {
                    next.energy = rail.energy + (to - from);
                }
                *rail = next;
            }
        }
        self.temp_c = sample.temp_c;
        sample.marks.iter().for_each(|mark| self.disturb(*mark));
    }

    /// Whether jetgov itself was held up after `since`, and so hears old steps as if they were new.
    pub fn stalled_after(&self, since: Duration, now: Duration) -> bool {
        self.resumed_at > since || self.is_overdue(now)
    }

    fn is_overdue(&self, now: Duration) -> bool {
        now.saturating_sub(self.sampled_at) > LONGEST_GAP
    }

    pub fn disturb(&mut self, mark: Disturbance) {
        *self.disturbances.entry(mark).or_default() += 1;
    }

    pub fn snapshot(&self, now: Duration, work: Work) -> Snapshot {
        Snapshot { at: now, work, meter: self.clone(), phases: Vec::new() }
    }
}

impl Snapshot {
    pub fn with_phases(self, phases: Vec<PhaseTime>) -> Self {
        Self { phases, ..self }
    }

    fn rail(&self, index: usize) -> Integral {
        self.meter.rails.get(index).copied().unwrap_or_default().extended(self.at, None)
    }

    pub fn since(&self, start: &Self, capabilities: Option<&Capabilities>) -> Measurement {
        let time = self.at.saturating_sub(start.at);
        let labels = capabilities.into_iter().flat_map(|capabilities| &capabilities.rails);
        let rail_j: BTreeMap<_, _> = labels
            .enumerate()
            .filter_map(|(index, label)| {
                let (from, to) = (start.rail(index), self.rail(index));
                let seen = time.saturating_sub(to.blind.saturating_sub(from.blind));
                let share = seen.as_secs_f64() / time.as_secs_f64();
                let energy = Joules((to.energy - from.energy).0 / share);
                let is_enough =
                    share > 0.0 && seen + FIRST_READING >= time.mul_f64(1.0 - TOLERATED_BLINDNESS);
                is_enough.then(|| (label.clone(), energy))
            })
            .collect();
        let module = capabilities.into_iter().flat_map(|capabilities| &capabilities.platform.rails);
        let energy_j = module.map(|label| rail_j.get(label).copied()).sum::<Option<Joules>>();
        let energy_j = energy_j.filter(|energy| energy.0 > 0.0);

        let disturbances = self.meter.disturbances.iter();
        let grown =
            disturbances.filter(|(mark, count)| start.meter.disturbances.get(mark) != Some(count));
        let mut marks: BTreeSet<_> = grown.map(|(mark, _)| *mark).collect();
        marks.extend(energy_j.is_none().then_some(Disturbance::Sensor));

        let (from, to) = (start.work, self.work);
        let all_had_tokens = to.steps_without_tokens == from.steps_without_tokens;
        Measurement {
            time_s: time.as_secs_f64(),
            energy_j,
            rail_j,
            steps: to.steps - from.steps,
            tokens: Some(to.tokens - from.tokens).filter(|tokens| all_had_tokens && *tokens > 0),
            temp_c: self.meter.temp_c,
            marks,
            phases: PhaseTime::between(&start.phases, &self.phases),
        }
    }
}

/// The totals of a stretch of time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub time_s: f64,
    /// Of the module's rails.
    pub energy_j: Option<Joules>,
    pub rail_j: BTreeMap<String, Joules>,
    pub steps: u64,
    pub tokens: Option<u64>,
    /// At its end.
    pub temp_c: Option<f64>,
    pub marks: BTreeSet<Disturbance>,
    /// Of a window, in the order in which they last ran.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub phases: Vec<PhaseTime>,
}

impl std::fmt::Display for Measurement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&crate::text::seconds(self.time_s))?;
        match self.energy_j {
            Some(energy) => write!(f, " and {energy}, a mean of {}", Watts(energy.0 / self.time_s)),
            None => write!(f, "; the energy could not be measured"),
        }
    }
}

impl Measurement {
    /// None if the energy is unknown.
    pub fn row(
        &self,
        workload: &str,
        job: &Job,
        platform: &Platform,
        setting: Setting,
    ) -> Option<Row> {
        // Digits beyond these are noise, and would only clutter the file.
        let round = |value: f64| (value * 1e4).round() / 1e4;
        let rails =
            self.rail_j.iter().map(|(label, energy)| (label.clone(), Joules(round(energy.0))));
        Some(Row {
            workload: workload.to_owned(),
            labels: job.labels.clone(),
            features: job.features,
            platform: platform.clone(),
            setting,
            time_s: Some(round(self.time_s)),
            energy_j: Joules(round(self.energy_j?.0)),
            steps: Some(self.steps).filter(|steps| *steps > 0),
            tokens: self.tokens,
            temp_c: self.temp_c,
            rail_j: rails.collect(),
            marks: self.marks.iter().map(|mark| mark.describe().0.to_owned()).collect(),
            ..Row::default()
        })
    }

    pub fn joined(self, later: Self) -> Self {
        let rails = self.rail_j.into_iter().filter_map(|(label, energy)| {
            let total = energy + *later.rail_j.get(&label)?;
            Some((label, total))
        });
        Self {
            time_s: self.time_s + later.time_s,
            energy_j: self.energy_j.zip(later.energy_j).map(|(a, b)| a + b),
            rail_j: rails.collect(),
            steps: self.steps + later.steps,
            tokens: self.tokens.zip(later.tokens).map(|(a, b)| a.saturating_add(b)),
            temp_c: later.temp_c,
            marks: &self.marks | &later.marks,
            phases: PhaseTime::joined(self.phases, later.phases),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::orin_capabilities;

    fn measure(readings: impl IntoIterator<Item = (f64, Option<f64>)>) -> Measurement {
        let mut meter = Meter::default();
        let (mut start, mut now) = (None, Duration::ZERO);
        for (time_s, watts) in readings {
            now = Duration::from_secs_f64(time_s);
            meter.record(now, &Sample { rail_w: vec![watts.map(Watts)], ..Sample::default() });
            start.get_or_insert_with(|| meter.snapshot(now, Work::default()));
        }
        meter.snapshot(now, Work::default()).since(&start.unwrap(), Some(&orin_capabilities()))
    }

    #[test]
    fn a_ramp_is_integrated_and_one_failed_reading_is_bridged() {
        let measurement = measure([(5.0, Some(10.0)), (5.5, None), (6.0, Some(20.0))]);
        assert_eq!(measurement.energy_j, Some(Joules(15.0)));
        assert!(measurement.marks.is_empty());
    }

    #[test]
    fn a_long_silence_gives_no_energy_rather_than_too_little() {
        let measurement =
            measure([(0.0, Some(10.0)), (1.0, Some(10.0)), (2.0, None), (3.0, Some(10.0))]);
        assert_eq!(measurement.energy_j, None);
        assert!(measurement.marks.contains(&Disturbance::Sensor));
    }
}
