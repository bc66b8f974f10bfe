//! How a job is to be governed, as flags or the config put it.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Model, Schedule};
use crate::types::{
    BasePower, BoardLimits, FrameRate, Goal, Hertz, Knob, Latency, Objective, Percent, Percentile,
    Targets, TokenRate, Watts,
};

/// What is left out falls to the governor's defaults. A service that is sent an option which it
/// does not know refuses it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    pub model: Option<Arc<Model>>,
    pub fixed_hz: Option<Hertz>,
    /// Outranks a model, a fixed clock and a goal.
    pub schedule: Option<Schedule>,
    pub min_clock_hz: Option<Hertz>,
    pub limits: BoardLimits,
    pub power_limit_w: Option<Watts>,
    pub latency_target: Option<Latency>,
    pub first_token: Option<Latency>,
    pub tokens_per_second: Option<TokenRate>,
    pub latency_percentile: Option<Percentile>,
    /// The rate that an inference loop is to keep.
    pub fps: Option<FrameRate>,
    pub refine: Option<bool>,
    pub objective: Option<Objective>,
    pub max_slowdown: Option<Percent>,
    /// The clocks that may be set. The GPU's always may.
    pub knobs: Option<Vec<Knob>>,
    pub base_power: Option<BasePower>,
    /// The time that the job may take, from the lease's opening. It takes the place of any bound,
    /// and of a default fixed clock.
    pub deadline: Option<Duration>,
    /// Choose no clock. The limits still hold.
    pub only_measures: bool,
    /// Other work was on the GPU just before the job started.
    pub found_gpu_busy: bool,
    /// The fixed clock is the result of a sweep and not the user's word, so it yields to other work.
    pub is_clock_measured: bool,
}

impl Options {
    /// The tree that was named, and else the built-in one.
    pub fn tree(&self) -> Model {
        self.model.as_deref().cloned().unwrap_or_else(Model::shipped)
    }

    pub fn goal(&self) -> Goal {
        let models = self.model.as_ref().map(|model| model.goal).unwrap_or_default();
        let goal = models.overridden(self.objective, self.max_slowdown).with_base(self.base_power);
        Goal { max_slowdown: goal.max_slowdown.filter(|_| self.deadline.is_none()), ..goal }
    }

    pub fn targets(&self) -> Targets {
        Targets {
            latency_s: self.latency_target.map(Latency::seconds),
            first_token_s: self.first_token.map(Latency::seconds),
            tokens_per_s: self.tokens_per_second.map(TokenRate::per_s),
            fps: None,
            percentile: self.latency_percentile.unwrap_or_default(),
        }
    }

    pub fn refines(&self) -> bool {
        self.refine != Some(false)
            && self.fixed_hz.is_none()
            && self.goal().objective != Objective::Speed
    }

    pub fn or(&self, defaults: &Self) -> Self {
        // A model and a fixed clock answer the same question, so they are taken as a pair.
        let chooser = if self.model.is_some() || self.fixed_hz.is_some() { self } else { defaults };
        // A fixed clock or a deadline that is asked for is not second-guessed by a default goal.
        let usual =
            if self.fixed_hz.is_some() || self.deadline.is_some() { self } else { defaults };
        Self {
            model: chooser.model.clone(),
            fixed_hz: chooser.fixed_hz.filter(|_| self.deadline.is_none()),
            schedule: self.schedule.clone(),
            min_clock_hz: self.min_clock_hz.max(defaults.min_clock_hz),
            limits: self.limits.and(defaults.limits),
            latency_target: self.latency_target.or(defaults.latency_target),
            first_token: self.first_token.or(defaults.first_token),
            tokens_per_second: self.tokens_per_second.or(defaults.tokens_per_second),
            latency_percentile: self.latency_percentile.or(defaults.latency_percentile),
            power_limit_w: Watts::least([self.power_limit_w, defaults.power_limit_w]),
            refine: self.refine.or(usual.refine),
            objective: self.objective.or(usual.objective),
            max_slowdown: self.max_slowdown.or(usual.max_slowdown),
            knobs: self.knobs.clone().or_else(|| defaults.knobs.clone()),
            base_power: self.base_power.or(defaults.base_power),
            deadline: self.deadline,
            fps: self.fps,
            only_measures: self.only_measures,
            found_gpu_busy: self.found_gpu_busy,
            is_clock_measured: self.is_clock_measured,
        }
    }
}
