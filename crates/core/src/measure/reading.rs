//! What the sensors read over some time, in a form that adds up exactly.

use std::ops::AddAssign;

use super::Integral;
use crate::types::{Cost, Joules};

#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub time_s: f64,
    /// The integral of the module's readings, and how far they rose.
    pub read_j: f64,
    pub rise_w: f64,
    pub load: Integral,
}

/// A first-order sensor still owes its lag times its rise. It holds for energy, and for its rate.
/// The floor keeps a wrong lag from making a fall into nothing.
pub fn without_lag(read: f64, rise: f64, lag_s: f64) -> f64 {
    (read + lag_s * rise).max(read / 4.0)
}

impl Reading {
    pub fn cost(self, lag_s: f64) -> Cost {
        Cost { time_s: self.time_s, energy_j: Joules(without_lag(self.read_j, self.rise_w, lag_s)) }
    }
}

impl AddAssign for Reading {
    fn add_assign(&mut self, other: Self) {
        self.time_s += other.time_s;
        self.read_j += other.read_j;
        self.rise_w += other.rise_w;
        self.load.total += other.load.total;
        self.load.time_s += other.load.time_s;
    }
}
