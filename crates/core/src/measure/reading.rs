//! What the sensors read over some time, in a form that adds up exactly.

use std::ops::AddAssign;

use super::Integral;
use crate::types::{Cost, Joules};

/// The share of some time that may pass without readings, besides the wait for the first.
const TOLERATED_BLINDNESS: f64 = 0.02;
const FIRST_READING_S: f64 = 0.2;

#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub time_s: f64,
    /// The part of the time in which a server only waited for a request, or for a model to load.
    pub idle_s: f64,
    /// The integral of the module's readings, and how far they rose.
    pub read_j: Integral,
    pub rise_w: f64,
    pub load: Integral,
    /// The GPU's clock in megahertz, over the time in which it was busy.
    pub busy_mhz: Integral,
}

/// A first-order sensor still owes its lag times its rise. It holds for energy, and for its rate.
/// The floor keeps a wrong lag from making a fall into nothing.
pub fn without_lag(read: f64, rise: f64, lag_s: f64) -> f64 {
    (read + lag_s * rise).max(read / 4.0)
}

/// Whether `readings` stand for enough of `time_s` to give its energy.
pub(super) fn cover(readings: Integral, time_s: f64) -> bool {
    readings.time_s + FIRST_READING_S >= time_s * (1.0 - TOLERATED_BLINDNESS)
}

impl Reading {
    pub fn is_blind(self) -> bool {
        !cover(self.read_j, self.time_s)
    }

    pub fn work_s(self) -> f64 {
        (self.time_s - self.idle_s).max(0.0)
    }

    /// The cost of the work, which leaves out idling at `idle_w`. Whatever a pin or the stock
    /// governor adds to that idling stays in, since the work was its cause.
    pub fn work(self, lag_s: f64, idle_w: f64) -> Cost {
        let energy_j = without_lag(self.read_j.total, self.rise_w, lag_s) - idle_w * self.idle_s;
        Cost { time_s: self.work_s(), energy_j: Joules(energy_j) }
    }
}

impl AddAssign for Reading {
    fn add_assign(&mut self, other: Self) {
        self.time_s += other.time_s;
        self.idle_s += other.idle_s;
        self.read_j += other.read_j;
        self.rise_w += other.rise_w;
        self.load += other.load;
        self.busy_mhz += other.busy_mhz;
    }
}
