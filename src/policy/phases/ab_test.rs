//! Measures a schedule against its single clock and the top one, and says whether to keep it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::percent::Percent;
use crate::policy::window::Window;
use crate::policy::{Disturbance, Estimate, Event, Measurement, Timing, View};

/// Fixed in advance, because looking after every round would find wins that are not there.
const ROUNDS: usize = 6;
const MOST_SPOILED_WINDOWS: u32 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arm {
    Single,
    Schedule,
    Top,
}

/// The `schedule` of `run`'s JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub kept: bool,
    pub reason: String,
    /// Against the single clock.
    pub saving_pct: Option<Estimate>,
    /// Against the top clock.
    pub slowdown_pct: Option<Estimate>,
}

impl Verdict {
    pub fn untried(reason: impl Into<String>) -> Self {
        Self { kept: false, reason: reason.into(), saving_pct: None, slowdown_pct: None }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.kept, self.saving_pct) {
            (true, _) => write!(f, "the schedule is kept: {}", self.reason),
            (false, Some(_)) => write!(f, "the single clock is kept: {}", self.reason),
            (false, None) => write!(f, "the schedule is not applied: {}", self.reason),
        }
    }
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

    pub fn length_s(&self) -> f64 {
        let Timing { settle, window } = Timing::default();
        (settle + window).as_secs_f64() * (ROUNDS * self.arms.len()) as f64
    }

    /// What is being measured. Every other round goes backwards, so that drift favours no arm.
    pub fn arm(&self) -> Option<Arm> {
        let (done, arms) = (self.measured.len(), self.arms.len());
        let place = if done / arms % 2 == 0 { done % arms } else { arms - 1 - done % arms };
        self.window.as_ref().map(|_| self.arms[place])
    }

    pub(in crate::policy) fn on(&mut self, event: Event, view: &View) -> Option<Verdict> {
        if !view.alone {
            self.window = None;
            return None;
        }
        let window = self.window.get_or_insert_with(|| Window::new(Timing::default(), None));
        if event == Event::Pause {
            window.pause(view);
        }
        if window.is_starved() {
            return Some(Verdict::untried(
                "the job pauses before the power sensor can settle, so nothing could be measured; \
                 evaluate and save less often",
            ));
        }
        let measurement = (event == Event::Step).then(|| window.step(view))??;
        *window = Window::new(Timing::default(), Some(view.now));
        self.take(measurement)
    }

    fn take(&mut self, measurement: Measurement) -> Option<Verdict> {
        if !measurement.marks.is_empty() {
            self.spoiled += 1;
            let cause = Disturbance::explain(&measurement.marks);
            return (self.spoiled >= MOST_SPOILED_WINDOWS)
                .then(|| Verdict::untried(format!("it could not be measured, because {cause}")));
        }
        self.measured.push((self.arm()?, measurement));
        (self.measured.len() == ROUNDS * self.arms.len()).then(|| self.judge())
    }

    /// The schedule's `figure` for the same work, as a multiple of `other`'s, in each round.
    fn ratios(&self, other: Arm, figure: fn(&Measurement) -> f64) -> impl Iterator<Item = f64> {
        let by_token = self.measured.iter().all(|(_, measurement)| measurement.tokens.is_some());
        let of = move |arm| {
            self.measured.iter().filter(move |(each, _)| *each == arm).map(
                move |(_, measurement)| {
                    figure(measurement)
                        / measurement.tokens.filter(|_| by_token).unwrap_or(measurement.steps)
                            as f64
                },
            )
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

        let objection = if saving.may_be_zero() {
            Some("the schedule's saving can't be told from none".to_owned())
        } else if saving.mean < 0.0 {
            Some("the schedule takes more energy".to_owned())
        } else {
            let broken = self.bound.filter(|bound| slowdown.mean > bound.pct());
            broken
                .map(|bound| format!("the schedule is slower than the {bound} it was planned for"))
        };
        let percent =
            |of: Estimate| format!("{:.1}% ± {:.1}", of.mean, of.margin.unwrap_or_default());
        let figures = format!(
            "it saves {} of the single clock's energy, and is {} slower than the top clock",
            percent(saving),
            percent(slowdown)
        );
        Verdict {
            kept: objection.is_none(),
            reason: objection
                .map_or(figures.clone(), |objection| format!("{objection} ({figures})")),
            saving_pct: Some(saving),
            slowdown_pct: Some(slowdown),
        }
    }
}
