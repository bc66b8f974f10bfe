//! The job and the board that a lease's evidence is of.

use crate::types::{Capabilities, Features, Knob, Limits, Platform, Setting};

#[derive(Clone)]
pub(super) struct Subject {
    features: Features,
    platform: Platform,
    range: Limits,
    pub top: Setting,
}

impl Subject {
    pub fn of(features: Features, capabilities: &Capabilities, knobs: &[Knob]) -> Self {
        let range = Limits { min: capabilities.floor, max: capabilities.cap };
        Self {
            features,
            platform: capabilities.platform.clone(),
            range,
            top: capabilities.top(knobs),
        }
    }

    /// Whether what was measured of this subject holds for the `other`.
    pub fn is_compatible(&self, other: &Self) -> bool {
        self.features.is_compatible(other.features)
            && (&self.platform, self.range, self.top) == (&other.platform, other.range, other.top)
    }
}
