//! How a job is to be governed.

use serde::{Deserialize, Serialize};

use crate::model::Model;
use crate::units::Hertz;

/// What is left out falls to the governor's defaults.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    pub model: Option<Model>,
    pub fixed_hz: Option<Hertz>,
    pub min_clock_hz: Option<Hertz>,
}

impl Options {
    pub fn or(&self, defaults: &Self) -> Self {
        // A model and a fixed clock answer the same question, so they are taken as a pair.
        let chooser = if self.model.is_some() || self.fixed_hz.is_some() { self } else { defaults };
        Self {
            model: chooser.model.clone(),
            fixed_hz: chooser.fixed_hz,
            min_clock_hz: self.min_clock_hz.max(defaults.min_clock_hz),
        }
    }
}
