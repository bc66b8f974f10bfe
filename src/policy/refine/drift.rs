//! Notices when a settled job has become another job.

use std::time::Duration;

use super::search::CostPerWork;
use crate::goal::Goal;
use crate::policy::window::Window;
use crate::policy::{Disturbance, Timing, View};

/// Long enough to need only two sensor readings a second.
const BLOCK: Timing = Timing { settle: Duration::from_secs(2), window: Duration::from_secs(10) };
/// Far above the noise of a block, and of the window that it is compared with.
const REAL_CHANGE: f64 = 1.15;
/// Dynamic padding moves the tokens of a step more than it moves their cost.
const REAL_SHAPE_CHANGE: f64 = 1.4;

pub struct DriftDetector {
    /// None until the first block, where the search ended without a figure.
    usual: Option<CostPerWork>,
    was_hot: bool,
    block: Window,
    strikes: u32,
}

impl DriftDetector {
    pub fn new(usual: Option<CostPerWork>, was_hot: bool) -> Self {
        Self { usual, was_hot, block: Window::new(BLOCK, None), strikes: 0 }
    }

    pub fn pause(&mut self, view: &View) {
        self.block.pause(view);
    }

    /// Says what changed, once `patience` blocks in a row have shown it.
    pub fn step(&mut self, view: &View, goal: Goal, patience: u32) -> Option<&'static str> {
        let measurement = self.block.step(view)?;
        self.block = Window::new(BLOCK, Some(view.now));
        let is_hot = measurement.marks.contains(&Disturbance::Heat);
        let change = if is_hot != self.was_hot {
            Some(if is_hot { "heat has begun to throttle the GPU" } else { "the board has cooled" })
        } else if measurement.marks.iter().any(|mark| *mark != Disturbance::Heat) {
            return None;
        } else {
            let unit = CostPerWork::of(&measurement)?;
            let usual = *self.usual.get_or_insert(unit);
            let differ = |a: f64, b: f64, factor: f64| a > b * factor || b > a * factor;
            // Under a bound, a change of half its size matters.
            let bound = goal.time_limit().map(|limit| 1.0 + (limit - 1.0) / 2.0);
            let time_change = bound.map_or(REAL_CHANGE, |bound| bound.clamp(1.05, REAL_CHANGE));
            let has_changed = differ(unit.energy_j.0, usual.energy_j.0, REAL_CHANGE)
                || differ(unit.time_s, usual.time_s, time_change)
                || differ(unit.per_step, usual.per_step, REAL_SHAPE_CHANGE);
            has_changed.then_some("the job's steps have changed")
        };
        self.strikes = if change.is_some() { self.strikes + 1 } else { 0 };
        change.filter(|_| self.strikes >= patience)
    }
}
