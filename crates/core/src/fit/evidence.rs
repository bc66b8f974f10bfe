//! What a fit is made from.

use super::PerResponse;
use crate::measure::{Reading, ShapeHistogram};
use crate::types::Arm;

/// Passes in a row under one arm, which nothing disturbed.
#[derive(Clone, Debug)]
pub struct Observation {
    pub arm: Arm,
    /// The time of the observation's middle, by the clock of its [`super::Observations`].
    pub at_s: f64,
    pub passes: ShapeHistogram,
    pub reading: Reading,
    /// The sensor was still catching up with a switch, so the rise of its readings tells of its lag.
    /// At other times that rise is only noise, which would make the lag look short.
    pub shows_lag: bool,
    /// What the last fit made of its time and of its power.
    pub(super) diagnostics: PerResponse<Diagnostics>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Diagnostics {
    /// The variance of a jump of the level just before it.
    pub jump: f64,
    /// How far the observation's logarithm lies from the job's level at the end of the series.
    pub distance: f64,
}

impl Observation {
    pub fn new(
        arm: Arm,
        at_s: f64,
        passes: ShapeHistogram,
        reading: Reading,
        shows_lag: bool,
    ) -> Self {
        Self { arm, at_s, passes, reading, shows_lag, diagnostics: Default::default() }
    }

    /// The power of the work. Noise may leave less of it than any work can draw.
    pub fn power_w(&self, lag_s: f64, idle_w: f64) -> f64 {
        self.reading.work(lag_s, idle_w).power().0.max(idle_w / 2.0).max(1e-3)
    }
}
