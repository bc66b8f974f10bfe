//! How a job is to be governed.

use serde::{Deserialize, Serialize};

use crate::goal::{Goal, Objective};
use crate::model::Model;
use crate::percent::Percent;
use crate::units::{Hertz, Knob, Watts};

/// What is left out falls to the governor's defaults.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    pub model: Option<Model>,
    pub fixed_hz: Option<Hertz>,
    pub min_clock_hz: Option<Hertz>,
    pub power_budget_w: Option<Watts>,
    pub refine: Option<bool>,
    pub objective: Option<Objective>,
    pub max_slowdown: Option<Percent>,
    /// The clocks that may be set. The GPU's always may.
    pub knobs: Option<Vec<Knob>>,
}

impl Options {
    pub fn goal(&self) -> Goal {
        Goal { objective: self.objective.unwrap_or_default(), max_slowdown: self.max_slowdown }
    }

    pub fn or(&self, defaults: &Self) -> Self {
        // A model and a fixed clock answer the same question, so they are taken as a pair.
        let chooser = if self.model.is_some() || self.fixed_hz.is_some() { self } else { defaults };
        Self {
            model: chooser.model.clone(),
            fixed_hz: chooser.fixed_hz,
            min_clock_hz: self.min_clock_hz.max(defaults.min_clock_hz),
            power_budget_w: Watts::least([self.power_budget_w, defaults.power_budget_w]),
            refine: self.refine.or(defaults.refine),
            objective: self.objective.or(defaults.objective),
            max_slowdown: self.max_slowdown.or(defaults.max_slowdown),
            knobs: self.knobs.clone().or_else(|| defaults.knobs.clone()),
        }
    }
}
