//! Notices when a settled job has become another job.

use serde::{Deserialize, Serialize};

use super::tuning::TUNING;
use crate::goal::Goal;
use crate::measure::{Disturbance, Timing, Window};
use crate::policy::{CostPerWork, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Drift {
    Heated,
    Cooled,
    StepsChanged,
}

const BLOCK: Timing = Timing { settle: None, window: TUNING.drift_block };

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
    pub fn step(&mut self, view: &View, goal: Goal, patience: u32) -> Option<Drift> {
        let measurement = self.block.step(view)?;
        self.block = Window::new(BLOCK, Some(view.now));
        let is_hot = measurement.marks.contains(&Disturbance::Heat);
        let change = if is_hot != self.was_hot {
            Some(if is_hot { Drift::Heated } else { Drift::Cooled })
        } else if measurement.marks.iter().any(|mark| *mark != Disturbance::Heat) {
            return None;
        } else {
            let unit = CostPerWork::of(&measurement)?;
            let usual = *self.usual.get_or_insert(unit);
            let differ = |a: f64, b: f64, factor: f64| a > b * factor || b > a * factor;
            // Under a bound, a change of half its size matters.
            let bound = goal.time_limit().map(|limit| 1.0 + (limit - 1.0) / 2.0);
            let time_change = bound.map_or(TUNING.real_change_factor, |bound| {
                bound.clamp(TUNING.least_change_factor, TUNING.real_change_factor)
            });
            let has_changed = differ(unit.energy_j.0, usual.energy_j.0, TUNING.real_change_factor)
                || differ(unit.time_s, usual.time_s, time_change)
                || differ(unit.work_per_step, usual.work_per_step, TUNING.real_shape_change_factor);
            has_changed.then_some(Drift::StepsChanged)
        };
        self.strikes = if change.is_some() { self.strikes + 1 } else { 0 };
        if self.strikes >= patience { change } else { None }
    }
}
