//! The integral of a sensor's readings over time.

use std::ops::AddAssign;

/// A sensor averages backwards, so a reading stands for the time since the one before it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Integral {
    pub total: f64,
    /// The time that readings have stood for.
    pub time_s: f64,
}

impl Integral {
    pub fn add(&mut self, reading: f64, since_last_s: f64) {
        self.total += reading * since_last_s;
        self.time_s += since_last_s;
    }

    pub fn since(self, earlier: Self) -> Self {
        Self { total: self.total - earlier.total, time_s: self.time_s - earlier.time_s }
    }

    /// The mean over time, which weighs each reading by how long it stood.
    pub fn mean(self) -> Option<f64> {
        (self.time_s > 0.0).then(|| self.total / self.time_s)
    }
}

impl AddAssign for Integral {
    fn add_assign(&mut self, other: Self) {
        self.total += other.total;
        self.time_s += other.time_s;
    }
}
