//! Measures a schedule against its single clock and the top one, and says whether to keep it.

use core::time::Duration;

use super::tuning::TUNING;
use crate::measure::{Estimate, Measurement, SensorLag, Timing, Window};
use crate::percent::Percent;
use crate::policy::{Event, Obstacle, Rejection, Verdict, View};
use crate::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arm {
    Single,
    Schedule,
    Top,
}

pub struct AbTest {
    arms: &'static [Arm],
    bound: Option<Percent>,
    measured: Vec<(Arm, Measurement)>,
    /// None while another job has the GPU too.
    window: Option<Window>,
    spoiled: u32,
}

impl AbTest {
    pub fn new(single_is_top: bool, bound: Option<Percent>) -> Self {
        let arms = &[Arm::Single, Arm::Schedule, Arm::Top][..if single_is_top { 2 } else { 3 }];
        Self { arms, bound, measured: Vec::new(), window: None, spoiled: 0 }
    }

    pub fn length(&self, lag: SensorLag) -> Duration {
        Timing::default().length(lag) * (TUNING.rounds * self.arms.len()) as u32
    }

    /// What is being measured. Every other round goes backwards, so that drift favours no arm.
    pub fn arm(&self) -> Option<Arm> {
        let done = self.measured.len();
        let arms = self.arms.len();
        let place =
            if (done / arms).is_multiple_of(2) { done % arms } else { arms - 1 - done % arms };
        self.window.as_ref().map(|_| self.arms[place])
    }

    pub fn on(&mut self, event: Event, view: &View) -> Option<Verdict> {
        if !view.alone {
            self.window = None;
            return None;
        }
        let window = self.window.get_or_insert_with(|| Window::new(Timing::default(), None));
        if event == Event::Pause {
            window.pause(view);
        }
        if window.is_starved() {
            return Some(Verdict::Untried(Obstacle::Starved));
        }
        if event != Event::Step {
            return None;
        }
        let measurement = window.step(view)?;
        *window = Window::new(Timing::default(), Some(view.now));
        self.take(measurement)
    }

    fn take(&mut self, measurement: Measurement) -> Option<Verdict> {
        if !measurement.marks.is_empty() {
            self.spoiled += 1;
            return (self.spoiled >= TUNING.most_spoiled_windows)
                .then_some(Verdict::Untried(Obstacle::Disturbed(measurement.marks)));
        }
        self.measured.push((self.arm()?, measurement));
        (self.measured.len() == TUNING.rounds * self.arms.len()).then(|| self.judge())
    }

    /// The schedule's `figure` for the same work, as a multiple of `other`'s, in each round.
    fn ratios(&self, other: Arm, figure: fn(&Measurement) -> f64) -> impl Iterator<Item = f64> {
        let by_token = self.measured.iter().all(|(_, measurement)| measurement.tokens.is_some());
        let per_work = move |measurement: &Measurement| match measurement.tokens {
            Some(tokens) if by_token => figure(measurement) / tokens as f64,
            _ => figure(measurement) / measurement.steps as f64,
        };
        let of = move |arm| {
            let own = self.measured.iter().filter(move |(each, _)| *each == arm);
            own.map(move |(_, measurement)| per_work(measurement))
        };
        of(Arm::Schedule).zip(of(other)).map(|(schedule, other)| schedule / other)
    }

    fn judge(&self) -> Verdict {
        let top = if self.arms.contains(&Arm::Top) { Arm::Top } else { Arm::Single };
        let energy =
            self.ratios(Arm::Single, |measurement| measurement.energy_j.unwrap_or_default().0);
        let saving = Estimate::of(energy.map(|ratio| 100.0 * (1.0 - ratio)));
        let time = self.ratios(top, |measurement| measurement.time_s);
        let slowdown = Estimate::of(time.map(|ratio| 100.0 * (ratio - 1.0)));

        let rejection = if saving.may_be_zero() {
            Some(Rejection::NoClearSaving)
        } else if saving.mean < 0.0 {
            Some(Rejection::MoreEnergy)
        } else {
            self.bound.filter(|bound| slowdown.mean > bound.pct()).map(Rejection::SlowerThan)
        };
        Verdict::Tried { saving_pct: saving, slowdown_pct: slowdown, rejection }
    }
}
