//! Makes observations of one class's intervals, and says when a trial is long enough. It serves
//! `collect`, schedules and the tuners alike.
//!
//! A policy names an arm and the length of a trial. A visit is a trial of the shortest useful length.
//! Whichever arm is in force is observed, since another job or another model may have decided it. The
//! first moments after a switch or a pause are left out.

use std::time::Duration;

use super::tuning::TUNING;
use super::{Timing, Trial, View};
use crate::fit::{Observation, Observations};
use crate::measure::{Boundary, Cut, Disturbance, Interval};
use crate::types::Arm;

pub(crate) struct Prober {
    timing: Timing,
    /// The arm that the policy has asked for, and for how long.
    pub arm: Arm,
    wanted_s: f64,
    /// That arm has come into force since it was asked for.
    has_begun: bool,
    trial: Option<Trial>,
    /// The observation that is being made. There is none while a switch settles.
    part: Option<Trial>,
    /// The arm and the end of the last interval.
    heard: Option<(Arm, Duration)>,
    /// When the work began under that arm, since the last pause.
    steady_since: Duration,
    fruitless_pauses: u32,
}

impl Prober {
    pub fn new(timing: Timing) -> Self {
        Self {
            timing,
            arm: Arm::STOCK,
            wanted_s: timing.window.as_secs_f64(),
            has_begun: false,
            trial: None,
            part: None,
            heard: None,
            steady_since: Duration::ZERO,
            fruitless_pauses: 0,
        }
    }

    /// Begins a trial of one window.
    pub fn visit(&mut self, arm: Arm) {
        self.run(arm, self.timing.window.as_secs_f64());
    }

    pub fn run(&mut self, arm: Arm, length_s: f64) {
        (self.arm, self.wanted_s) = (arm, length_s);
        (self.trial, self.has_begun) = (None, false);
    }

    /// Whether the sensor may still be catching up with a switch or a pause.
    pub fn is_in_transient(&self, now: Duration) -> bool {
        self.part.is_none() || !self.has_begun || now < self.steady_since + TUNING.transient
    }

    /// Whether the job keeps pausing before anything can be timed.
    pub fn is_starved(&self) -> bool {
        self.fruitless_pauses > TUNING.most_fruitless_pauses
    }

    /// How long one visit takes, at the job's present pace.
    pub fn visit_s(&self, observations: &Observations, view: &View) -> f64 {
        self.timing.length_s(view.capabilities.sensor_lag, observations.pass_s())
    }

    /// The standard deviation of what one visit finds.
    pub fn visit_noise(&self, observations: &Observations) -> Option<f64> {
        let window_s = self.timing.window.as_secs_f64().max(observations.pass_s());
        Some(observations.fit()?.trial_noise(window_s / observations.pass_s(), window_s))
    }

    /// Takes an interval of its class, and gives the trial once that is long enough. The arm stays
    /// until the policy names another.
    pub fn take(
        &mut self,
        interval: &Interval,
        observations: &mut Observations,
        view: &View,
    ) -> Option<Trial> {
        observations.count(&interval.passes);
        observations.now_s += interval.reading.work_s();
        let is_late_prompt = interval.class.is_served() && interval.reading.time_s == 0.0;
        if !is_late_prompt {
            self.follow(interval, observations, view);
        }
        let part = self.part.as_mut().filter(|part| part.arm == interval.arm)?;
        part.add(interval);
        let part_s = length_s(part);
        let has_passes = !interval.passes.is_empty() || self.timing.whole_steps;
        if !has_passes || !self.is_boundary(&interval.end) {
            return None;
        }

        // The trial ends with the pass that comes nearest to its length.
        let trial_s = part_s + self.trial.as_ref().map_or(0.0, length_s);
        let left_s = self.wanted_s - trial_s - interval.passes.time_s() / 2.0;
        let steady_s = (view.now - self.steady_since).as_secs_f64();
        let full_s =
            (steady_s / 3.0).clamp(TUNING.shortest_observation_s, TUNING.longest_observation_s);
        // A server's work comes in pieces that the sensor blurs, so it is observed only as a whole.
        let is_full = part_s >= full_s && !interval.class.is_served() && !self.is_fresh_stock(view);
        let is_over = left_s <= 0.0 && part_s >= self.least_observation_s();
        if is_over || (is_full && left_s >= TUNING.least_observation_s) {
            self.end_observation(observations);
            self.part = Some(Trial::new(interval.arm));
        }
        self.trial.take_if(|_| is_over)
    }

    /// Notices a switch or a pause before `interval`, and begins an observation once that has
    /// settled.
    fn follow(&mut self, interval: &Interval, observations: &mut Observations, view: &View) {
        let (start, is_served) = (interval.start.snapshot.at, interval.class.is_served());
        let last = self.heard.replace((interval.arm, interval.end.snapshot.at));
        let has_paused = !is_served && last.is_none_or(|(_, end)| end != start);
        if has_paused || last.is_some_and(|(arm, _)| arm != interval.arm) {
            self.fruitless_pauses += u32::from(has_paused);
            self.end_observation(observations);
            self.steady_since = last.filter(|_| !has_paused).map_or(start, |(_, end)| end);
        }
        if interval.arm.setting() == self.arm.setting() && !self.has_begun {
            (self.trial, self.has_begun) = (None, true);
        }
        let climbed_at = view.applied.climbed_at();
        if !is_served && self.is_fresh_stock(view) && climbed_at > self.steady_since {
            (self.steady_since, self.part) = (climbed_at, None);
        }
        let settling = self.timing.settling_time(view.capabilities.sensor_lag);
        let is_steady =
            start >= self.steady_since + settling || !self.timing.settles(observations.pass_s());
        if self.part.is_none() && is_steady && (is_served || self.is_boundary(&interval.start)) {
            self.part = Some(Trial::new(interval.arm));
        }
    }

    /// Whether the stock governor has only just got the GPU, and so may still be climbing to its level.
    fn is_fresh_stock(&self, view: &View) -> bool {
        self.heard.is_some_and(|(arm, _)| arm == Arm::STOCK)
            && view.now < self.steady_since + TUNING.stock_climb
    }

    fn is_boundary(&self, cut: &Cut) -> bool {
        cut.boundary == if self.timing.whole_steps { Boundary::Step } else { Boundary::Pass }
    }

    fn least_observation_s(&self) -> f64 {
        TUNING.least_observation_s.min(self.wanted_s / 6.0).max(1e-3)
    }

    /// Hands what has been timed since the last observation to the fit, if that is enough.
    pub fn end_observation(&mut self, observations: &mut Observations) {
        let least_s = self.least_observation_s();
        let is_enough = |part: &Trial| length_s(part) >= least_s && part.reading.work_s() > 0.0;
        let Some(mut part) = self.part.take().filter(|it| is_enough(it) && !it.passes.is_empty())
        else {
            return;
        };
        part.marks.extend(part.reading.is_blind().then_some(Disturbance::Sensor));
        if !part.is_spoiled() {
            let at_s = observations.now_s - part.reading.work_s() / 2.0;
            let shows_lag = part.start().is_none_or(|at| at < self.steady_since + TUNING.transient);
            let passes = part.passes.clone();
            observations.add(Observation::new(part.arm, at_s, passes, part.reading, shows_lag));
        }
        self.fruitless_pauses = 0;
        match &mut self.trial {
            Some(trial) => trial.join(part),
            None => self.trial.insert(part).arm = self.arm,
        }
    }
}

/// How much a trial has measured, in seconds. The idling between light requests tells a little too.
fn length_s(trial: &Trial) -> f64 {
    trial.reading.work_s().max(TUNING.share_of_idling * trial.reading.time_s)
}
