//! What the board draws while a server waits for a request.

use super::tuning::TUNING;
use crate::measure::{Integral, Interval};
use crate::types::WorkKind;

/// A mean over the recent intervals without work.
#[derive(Debug, Default)]
pub(super) struct IdlePower {
    energy_j: Integral,
    /// It rests on more than the moments after requests, which read a little high.
    pub has_rested: bool,
}

impl IdlePower {
    pub fn add(&mut self, interval: &Interval, lag_s: f64) {
        let Interval { class, reading, .. } = *interval;
        // The moments after a request count for little, as the sensor is still falling.
        let weight = match class.kind {
            WorkKind::Idle if reading.load.mean().is_none_or(|load| load < TUNING.idle_load) => 1.0,
            _ if class.is_served() && reading.work_s() < 1e-3 => TUNING.weight_after_work,
            _ => return,
        };
        let is_usable = interval.share > 0.0 && !class.is_shared && !reading.is_blind();
        if is_usable && reading.time_s >= TUNING.least_idle_s {
            self.has_rested |= class.kind == WorkKind::Idle;
            let weight_s = weight * reading.time_s;
            let kept = libm::exp2(-weight_s / TUNING.idle_half_life_s);
            self.energy_j =
                Integral { total: kept * self.energy_j.total, time_s: kept * self.energy_j.time_s };
            self.energy_j.add(reading.work(lag_s, 0.0).energy_j.0 / reading.time_s, weight_s);
        }
    }

    pub fn watts(&self) -> Option<f64> {
        self.energy_j.mean()
    }
}
