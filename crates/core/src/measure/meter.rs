//! Running totals of energy and disturbances. A measurement is the difference of two snapshots.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::reading::cover;
use super::{
    CounterCheck, Disturbance, Integral, Measurement, PhaseTime, Reading, Sample, sum_rails,
};
use crate::types::{Joules, Watts};

/// A reading stands for no more time than this.
const LONGEST_GAP: Duration = Duration::from_millis(1200);
/// A rail's level is its readings smoothed over this long, since a single one is coarse.
const SMOOTHING_S: f64 = 0.1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    pub steps: u64,
    pub frames: u64,
    /// Each frame counts as a pass too.
    pub passes: u64,
    pub tokens: u64,
    pub passes_without_tokens: u64,
}

impl Work {
    /// The steps, or the frames of a job that takes none.
    pub fn steps_or_frames(self) -> u64 {
        if self.steps > 0 { self.steps } else { self.frames }
    }

    pub fn add_pass(&mut self, tokens: Option<u64>) {
        self.passes += 1;
        match tokens {
            Some(tokens) => self.tokens = self.tokens.saturating_add(tokens),
            None => self.passes_without_tokens += 1,
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct RailReading {
    at: Duration,
    power: Watts,
    counted_j: Option<Joules>,
}

#[derive(Clone, Copy, Debug, Default)]
struct RailMeter {
    last: Option<RailReading>,
    energy_j: Integral,
    /// It stands still under an energy counter, which does not lag.
    level_w: f64,
    has_moved: bool,
}

impl RailMeter {
    fn record(&mut self, reading: RailReading) {
        if let Some((last, gap_s)) = self.recent(reading.at) {
            self.has_moved |= last.power != reading.power;
            match last.counted_j.zip(reading.counted_j) {
                Some((from, to)) => {
                    self.energy_j.total += (to - from).0;
                    self.energy_j.time_s += gap_s;
                }
                None => {
                    self.energy_j.add(reading.power.0, gap_s);
                    let share = 1.0 - libm::exp(-gap_s / SMOOTHING_S);
                    self.level_w += share * (reading.power.0 - self.level_w);
                }
            }
        } else if reading.counted_j.is_none() {
            self.level_w = reading.power.0;
        }
        self.last = Some(reading);
    }

    /// The last reading and its age in seconds, unless it is too old to go on from.
    fn recent(&self, now: Duration) -> Option<(RailReading, f64)> {
        let last = self.last?;
        let gap = now.saturating_sub(last.at);
        (gap <= LONGEST_GAP).then_some((last, gap.as_secs_f64()))
    }

    /// Until the next reading comes, the last one stands in for it.
    fn until(&self, now: Duration) -> Integral {
        let mut energy_j = self.energy_j;
        if let Some((last, gap_s)) = self.recent(now) {
            energy_j.add(last.power.0, gap_s);
        }
        energy_j
    }
}

#[derive(Clone, Debug, Default)]
pub struct Meter {
    rails: BTreeMap<String, RailMeter>,
    disturbances: BTreeMap<Disturbance, u64>,
    load: Integral,
    busy_mhz: Integral,
    overcurrent_events: u64,
    temp_c: Option<f64>,
    uses_counter: bool,
    sampled_at: Duration,
    /// When sampling last began again after a gap.
    resumed_at: Duration,
}

/// The meter and a job's work, at one moment.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub at: Duration,
    pub work: Work,
    /// Each rail's integral, and its latest level in watts.
    rail_j: BTreeMap<String, (Integral, f64)>,
    disturbances: BTreeMap<Disturbance, u64>,
    load: Integral,
    busy_mhz: Integral,
    overcurrent_events: u64,
    temp_c: Option<f64>,
    uses_counter: bool,
    phases: Vec<PhaseTime>,
}

impl Meter {
    pub fn record(&mut self, now: Duration, sample: &Sample) {
        if self.is_overdue(now) {
            self.resumed_at = now;
        } else if let Some(load) = sample.load {
            let time_s = now.saturating_sub(self.sampled_at).as_secs_f64();
            self.load.add(load, time_s);
            if let Some(clock) = sample.gpu_hz.filter(|clock| clock.0 > 0) {
                self.busy_mhz.add(clock.mhz(), load * time_s);
            }
        }
        self.sampled_at = now;
        self.temp_c = sample.temp_c;
        let counted_j = sample.counted_j.filter(|_| sample.counter_check == CounterCheck::Agrees);
        self.uses_counter = counted_j.is_some();
        // A board that runs draws something, so a sensor that reads nothing on any rail has failed.
        if sample.rail_w.iter().all(|(_, power)| matches!(power, Ok(Watts(0.0)))) {
            return;
        }
        for (label, power) in &sample.rail_w {
            if let Ok(power) = *power {
                let reading = RailReading { at: now, power, counted_j };
                self.rails.entry(label.clone()).or_default().record(reading);
            }
        }
    }

    /// Sampling stops, so the last readings say nothing of the next job.
    pub fn stop(&mut self) {
        self.rails.values_mut().for_each(|rail| rail.last = None);
    }

    /// All that `rails` have drawn while they were read.
    pub fn energy(&self, rails: &[String]) -> Option<Joules> {
        sum_rails(rails, |label| Some(Joules(self.rails.get(label)?.energy_j.total)))
    }

    /// Whether any reading has ever differed from the one before. A real sensor's do all the time.
    pub fn has_moved(&self) -> bool {
        self.rails.values().any(|rail| rail.has_moved)
    }

    /// Whether jetgov itself was held up after `since`, and so hears old steps as if they were new.
    pub fn stalled_after(&self, since: Duration, now: Duration) -> bool {
        self.resumed_at > since || self.is_overdue(now)
    }

    fn is_overdue(&self, now: Duration) -> bool {
        now.saturating_sub(self.sampled_at) > LONGEST_GAP
    }

    pub fn disturb(&mut self, disturbance: Disturbance) {
        *self.disturbances.entry(disturbance).or_default() += 1;
    }

    pub fn count_alarms(&mut self, overcurrent_events: u64) {
        self.overcurrent_events = self.overcurrent_events.saturating_add(overcurrent_events);
    }

    pub fn snapshot(&self, now: Duration, work: Work, phases: Vec<PhaseTime>) -> Snapshot {
        let rails = self.rails.iter();
        let rails = rails.map(|(label, rail)| (label.clone(), (rail.until(now), rail.level_w)));
        Snapshot {
            at: now,
            work,
            rail_j: rails.collect(),
            disturbances: self.disturbances.clone(),
            load: self.load,
            busy_mhz: self.busy_mhz,
            overcurrent_events: self.overcurrent_events,
            temp_c: self.temp_c,
            uses_counter: self.uses_counter,
            phases,
        }
    }
}

impl Snapshot {
    /// How far a rail's readings have risen.
    pub fn rise_since(&self, start: &Self, rail: &str) -> Watts {
        let levels = self.rail_j.get(rail).zip(start.rail_j.get(rail));
        Watts(levels.map_or(0.0, |((_, to_w), (_, from_w))| to_w - from_w))
    }

    /// Unlike [`Self::since`], it makes up for no gap, so that many short ones add up to the whole.
    pub(crate) fn reading_since(&self, start: &Self, module_rails: &[String]) -> Reading {
        let of_rail =
            |snapshot: &Self, rail| snapshot.rail_j.get(rail).copied().unwrap_or_default().0;
        let rails = || module_rails.iter().map(|it| of_rail(self, it).since(of_rail(start, it)));
        Reading {
            time_s: self.at.saturating_sub(start.at).as_secs_f64(),
            idle_s: 0.0,
            read_j: Integral {
                total: rails().map(|rail| rail.total).sum(),
                time_s: rails().map(|rail| rail.time_s).reduce(f64::min).unwrap_or(0.0),
            },
            rise_w: module_rails.iter().map(|rail| self.rise_since(start, rail).0).sum(),
            load: self.load.since(start.load),
            busy_mhz: self.busy_mhz.since(start.busy_mhz),
        }
    }

    pub fn marks_since(&self, start: &Self) -> BTreeSet<Disturbance> {
        let has_grown = |(kind, count): &(_, _)| start.disturbances.get(*kind) != Some(*count);
        self.disturbances.iter().filter(has_grown).map(|(kind, _)| *kind).collect()
    }

    /// What happened between `start` and this snapshot. The energy is that of `module_rails`.
    pub fn since(&self, start: &Self, module_rails: &[String]) -> Measurement {
        let time_s = self.at.saturating_sub(start.at).as_secs_f64();
        let rails = self.rail_j.iter().filter_map(|(label, (until_now, _))| {
            let (until_start, _) = start.rail_j.get(label).copied().unwrap_or_default();
            let seen = until_now.since(until_start);
            let mean_w = seen.mean()?;
            cover(seen, time_s).then(|| (label.clone(), Joules(mean_w * time_s)))
        });
        let rail_j: BTreeMap<_, _> = rails.collect();
        let energy_j = sum_rails(module_rails, |label| rail_j.get(label).copied())
            .filter(|energy| energy.0 > 0.0);

        let mut marks = self.marks_since(start);
        if energy_j.is_none() {
            marks.insert(Disturbance::Sensor);
        }

        let from = start.work;
        let to = self.work;
        let all_had_tokens = to.passes_without_tokens == from.passes_without_tokens;
        let tokens = to.tokens - from.tokens;
        let (steps, frames) = (to.steps - from.steps, to.frames - from.frames);
        Measurement {
            time_s,
            energy_j,
            rail_j,
            base_power_w: None,
            share: None,
            steps: if steps > 0 { steps } else { frames },
            frames,
            passes: to.passes - from.passes,
            work: None,
            time_work: None,
            overcurrent_events: self.overcurrent_events - start.overcurrent_events,
            tokens: (all_had_tokens && tokens > 0).then_some(tokens),
            temp_c: self.temp_c,
            uses_counter: self.uses_counter,
            marks,
            phases: PhaseTime::between(&start.phases, &self.phases),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RAIL: &str = "VDD_IN";

    fn read(meter: &mut Meter, time_s: f64, watts: Option<f64>) -> Snapshot {
        let now = Duration::from_secs_f64(time_s);
        let rail_w = watts.map(|watts| (RAIL.to_owned(), Ok(Watts(watts)))).into_iter().collect();
        meter.record(now, &Sample { rail_w, ..Sample::default() });
        meter.snapshot(now, Work::default(), Vec::new())
    }

    fn measure(readings: &[(f64, Option<f64>)]) -> Measurement {
        let mut meter = Meter::default();
        let snapshots = readings.iter().map(|&(time_s, watts)| read(&mut meter, time_s, watts));
        let snapshots = Vec::from_iter(snapshots);
        snapshots[snapshots.len() - 1].since(&snapshots[0], &[RAIL.to_owned()])
    }

    #[test]
    fn a_reading_stands_for_the_time_before_it_and_bridges_one_that_failed() {
        let measured =
            measure(&[(5.0, Some(9.0)), (5.5, None), (6.0, Some(20.0)), (6.5, Some(8.0))]);
        assert_eq!(measured.energy_j, Some(Joules(24.0)));
        assert!(measured.marks.is_empty());
    }

    #[test]
    fn a_long_silence_gives_no_energy_rather_than_too_little() {
        let measured =
            measure(&[(0.0, Some(10.0)), (1.0, Some(10.0)), (2.0, None), (3.0, Some(10.0))]);
        assert_eq!(measured.energy_j, None);
        assert!(measured.marks.contains(&Disturbance::Sensor));
    }

    #[test]
    fn the_last_jobs_power_is_not_charged_to_the_next() {
        let mut meter = Meter::default();
        read(&mut meter, 0.0, Some(40.0));
        meter.stop();
        let start = meter.snapshot(Duration::from_secs(1), Work::default(), Vec::new());
        read(&mut meter, 1.0, Some(10.0));
        let measured = read(&mut meter, 2.0, Some(10.0)).since(&start, &[RAIL.to_owned()]);
        assert_eq!(measured.energy_j, Some(Joules(10.0)));
    }
}
