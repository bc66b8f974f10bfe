//! What a fit is made from.

use super::PerResponse;
use crate::measure::{ShapeHistogram, without_lag};
use crate::types::{PhaseName, Setting};

/// One way of running a job, which is set against others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Arm {
    Whole(Setting),
    /// The setting is for this phase alone.
    Phase(PhaseName, Setting),
    /// A schedule, with the single setting that is most like it.
    Schedule(Setting),
}

impl Arm {
    pub const STOCK: Self = Self::Whole(Setting::STOCK);

    pub fn setting(self) -> Setting {
        let (Self::Whole(setting) | Self::Phase(_, setting) | Self::Schedule(setting)) = self;
        setting
    }
}

/// Passes in a row under one arm, which nothing disturbed.
#[derive(Clone, Debug)]
pub struct Observation {
    pub arm: Arm,
    /// The time of the observation's middle.
    pub at_s: f64,
    pub passes: ShapeHistogram,
    /// The mean of the sensor's readings, and how fast they rose.
    pub read_w: f64,
    pub rise_w_per_s: f64,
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
        read_w: f64,
        rise_w_per_s: f64,
    ) -> Self {
        Self { arm, at_s, passes, read_w, rise_w_per_s, diagnostics: Default::default() }
    }

    pub fn power_w(&self, lag_s: f64) -> f64 {
        without_lag(self.read_w, self.rise_w_per_s, lag_s)
    }
}
