//! Turns a deadline into a bound on the rest of the job, anew after every trial.
//!
//! The bound is the time that is left over what the steps that are left would take at the top
//! clock. Time that a fast clock saves loosens it, so a job runs its faster clock first and its
//! slower one last, and a mistake shows while there is still time to make up for it.

use std::mem;
use std::time::Duration;

use super::tuning::TUNING;
use crate::fit::Observations;
use crate::measure::Trend;
use crate::outcome::Warning;
use crate::search::{Event, Lesson, Trial, View};
use crate::types::{Arm, Setting};

/// What the rest of the job may take.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    /// The most that the rest may take, as a multiple of the top clock's time. It is never under 1.
    pub limit: f64,
    /// The time that would be left over at the top clock.
    pub slack_s: f64,
    pub left_s: f64,
}

impl Allowance {
    pub const NONE: Self = Self { limit: 1.0, slack_s: 0.0, left_s: f64::INFINITY };
}

#[derive(Default)]
pub struct Deadline {
    /// The lease's age at the job's first pass and at its latest.
    first_pass_s: f64,
    last_pass_s: Option<f64>,
    /// Evaluations, checkpoints and whatever else lay between two passes.
    paused_s: f64,
    longest_pause_s: f64,
    /// How the time of a pass at the top clock has gone with the steps.
    trend: Trend,
    has_told_blind: bool,
    has_told_unmeetable: bool,
}

impl Deadline {
    pub fn hear(&mut self, event: Event, view: &View) {
        let Event::Pass(pass) = event else { return };
        let now_s = view.age.as_secs_f64();
        if self.last_pass_s.is_none() {
            self.first_pass_s = now_s;
        }
        let gap_s = now_s - self.last_pass_s.replace(now_s).unwrap_or(now_s);
        if pass.time_s.is_none() {
            self.paused_s += gap_s;
            self.longest_pause_s = self.longest_pause_s.max(gap_s);
        }
    }

    /// Takes what a trial shows of the time that a pass takes at the `top` setting.
    pub fn learn(
        &mut self,
        lesson: &Lesson,
        top: Setting,
        observations: &Observations,
        view: &View,
    ) {
        let Trial { arm, passes, .. } = &lesson.trial;
        if lesson.has_changed {
            self.trend = Trend::default();
        } else if let Some(fit) = observations.fit().filter(|_| !lesson.trial.is_spoiled()) {
            let ratio = libm::exp(fit.compare(Arm::Whole(top), *arm, passes).time.mean);
            let middle = view.work.passes as f64 - passes.count() / 2.0;
            self.trend.add(middle, ratio * passes.time_s() / passes.count());
        }
    }

    fn trained_s(&self) -> f64 {
        self.last_pass_s.map_or(0.0, |last_s| last_s - self.first_pass_s).max(1e-3)
    }

    /// The steps that are left at the `top` setting, and how many times the work so far they are.
    fn rest(&self, top: Setting, observations: &Observations, view: &View) -> Option<(f64, f64)> {
        let steps_left = view.steps_left.filter(|left| *left > 0)?;
        let steps = Some(view.work.steps_or_frames() as f64).filter(|steps| *steps > 0.0)?;
        let usual_s =
            observations.fit()?.forecast(Arm::Whole(top), &observations.usual).cost.time_s;
        let closing_steps = view.job.length.closing_steps.unwrap_or(0);
        let passes = view.work.passes as f64;
        let passes_left = steps_left.saturating_add(closing_steps) as f64 * passes / steps;
        // Steps may grow, as under a curriculum of lengths. Those that shrink are not counted on.
        let grown_s = self.trend.rising_at(passes + passes_left / 2.0, TUNING.growth_std_errors);
        let top_s =
            passes_left * (usual_s / observations.usual.count()).max(grown_s.unwrap_or(0.0));
        Some((top_s, steps_left as f64 / steps))
    }

    pub fn allowance(
        &self,
        deadline: Duration,
        top: Setting,
        observations: &Observations,
        view: &View,
    ) -> Allowance {
        let Some((top_s, multiple)) = self.rest(top, observations, view) else {
            return Allowance::NONE;
        };
        let whole_s = deadline.as_secs_f64();
        let left_s = whole_s - view.age.as_secs_f64();
        // Saving a model takes about as long as loading it did, and a pause may be about to begin.
        let reserve_s = TUNING.deadline_reserve_s
            + TUNING.deadline_reserve_share * whole_s
            + self.first_pass_s.min(TUNING.most_share_for_saving * whole_s)
            + self.longest_pause_s;
        let likely_s = left_s - reserve_s - top_s - self.paused_s * multiple;
        // The job may pause more than it has so far, and its first pause has a length that nobody
        // knows.
        let next_s = match self.longest_pause_s {
            0.0 => TUNING.unseen_pause_share * whole_s,
            longest_s => longest_s,
        };
        let std_dev = TUNING.std_dev_of_rest + TUNING.early_error_s / self.trained_s();
        let sure_s = likely_s - next_s * multiple - top_s * std_dev;
        // The first step down from the top clock saves most for its time, and risks little.
        let slack_s = sure_s.max(TUNING.share_of_unsure_slack * likely_s).max(0.0);
        Allowance { limit: 1.0 + slack_s / top_s, slack_s, left_s }
    }

    /// Warns that the deadline can't be judged, or can't be met. Each warning is given once.
    pub fn warning(
        &mut self,
        deadline: Duration,
        event: Event,
        top: Setting,
        observations: &Observations,
        view: &View,
    ) -> Option<Warning> {
        if view.steps_left.is_none() {
            let is_due = matches!(event, Event::Step | Event::End);
            let is_new = is_due && !mem::replace(&mut self.has_told_blind, true);
            return is_new.then_some(Warning::DeadlineBlind);
        }
        let (top_s, multiple) =
            self.rest(top, observations, view).filter(|_| !self.has_told_unmeetable)?;
        let left_s = deadline.saturating_sub(view.age).as_secs_f64();
        let needs_s = top_s + (self.paused_s - self.longest_pause_s) * multiple;
        // A job's first seconds may be far slower than the rest.
        let cold_s =
            TUNING.deadline_grace_s.min(TUNING.deadline_grace_share * deadline.as_secs_f64());
        let std_dev = 1.0 + 2.0 * TUNING.std_dev_of_rest + (cold_s / self.trained_s()).powi(2);
        self.has_told_unmeetable = needs_s / std_dev > left_s;
        self.has_told_unmeetable.then_some(Warning::DeadlineUnmeetable { needs_s, left_s })
    }
}
