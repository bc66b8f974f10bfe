//! Why a lease is not in force.

use serde::{Deserialize, Serialize};

use crate::types::Limits;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Loss {
    /// The board or the service can't be had just now.
    Unavailable(String),
    AnotherMeasurement,
    ModeChanged,
    /// Another program set these limits, and jetgov gave way.
    Overruled {
        control: String,
        limits: Limits,
    },
    /// On a pinned GPU, this is the only sign that jetson_clocks ran.
    CpuPinned,
    /// The thermal cap is what the GPU's max reads as, so a write would lose the owner's own.
    HeatHidesLimits,
}

impl Loss {
    /// Whether jetgov let go for the owner's sake, though it could have set the clock.
    pub fn gave_way(&self) -> bool {
        !matches!(self, Self::Unavailable(_) | Self::AnotherMeasurement)
    }
}
