//! What one visit to an arm measured.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use crate::measure::{
    Disturbance, Interval, Measurement, Reading, ShapeHistogram, Snapshot, without_lag,
};
use crate::types::{Arm, Joules};

#[derive(Clone, Debug)]
pub struct Trial {
    pub arm: Arm,
    pub passes: ShapeHistogram,
    pub reading: Reading,
    pub marks: BTreeSet<Disturbance>,
    /// The meter at the start and the end of each unbroken part.
    spans: Vec<[Rc<Snapshot>; 2]>,
}

impl Trial {
    pub(super) fn new(arm: Arm) -> Self {
        let (passes, reading, marks, spans) = Default::default();
        Self { arm, passes, reading, marks, spans }
    }

    pub(super) fn add(&mut self, interval: &Interval) {
        self.passes.merge(&interval.passes);
        self.reading += interval.reading;
        // Work beside another job is a class of its own, which that job does not disturb.
        let disturbs = |mark: &&_| **mark != Disturbance::Shared || !interval.class.is_shared;
        self.marks.extend(interval.marks.iter().filter(disturbs));
        if !interval.class.is_served() {
            self.add_span([interval.start.snapshot.clone(), interval.end.snapshot.clone()]);
        }
    }

    fn add_span(&mut self, [start, end]: [Rc<Snapshot>; 2]) {
        match self.spans.last_mut() {
            Some([_, last_end]) if last_end.at == start.at => *last_end = end,
            _ => self.spans.push([start, end]),
        }
    }

    /// When it began. A server's trial is made of many small pieces, and has no such moment.
    pub(super) fn start(&self) -> Option<Duration> {
        self.spans.first().map(|[start, _]| start.at)
    }

    pub(super) fn join(&mut self, later: Self) {
        self.passes.merge(&later.passes);
        self.reading += later.reading;
        self.marks.extend(later.marks);
        later.spans.into_iter().for_each(|span| self.add_span(span));
    }

    /// A thermal cap above the pin leaves a measurement as true as any, and over-current is part
    /// of what its clock costs.
    pub fn is_spoiled(&self) -> bool {
        let is_harmless = |mark| matches!(mark, Disturbance::Heat | Disturbance::Overcurrent);
        !self.marks.iter().copied().all(is_harmless)
    }

    /// Whether the board would not run this clock, and so would not run a higher one.
    pub fn refusal(&self) -> Option<Disturbance> {
        let has = |mark| self.marks.contains(&mark);
        let by_heat =
            (has(Disturbance::Heat) && has(Disturbance::Pin)).then_some(Disturbance::Heat);
        let by_limit = self.marks.iter().copied().find(|mark| mark.is_limit());
        by_limit.or(self.marks.get(&Disturbance::Overcurrent).copied()).or(by_heat)
    }

    /// What was really drawn, if the sensor of `rails` lags by `lag_s`.
    pub fn measurement(&self, lag_s: f64, rails: &[String]) -> Measurement {
        let parts = self.spans.iter().map(|[start, end]| end.since(start, rails));
        let mut measurement = parts.reduce(Measurement::joined).unwrap_or_default();
        let undo = |energy: &mut Joules, rise_w| energy.0 = without_lag(energy.0, rise_w, lag_s);
        measurement.energy_j.iter_mut().for_each(|energy| undo(energy, self.reading.rise_w));
        for (label, energy) in &mut measurement.rail_j {
            undo(
                energy,
                self.spans.iter().map(|[start, end]| end.rise_since(start, label).0).sum(),
            );
        }
        measurement
    }
}
