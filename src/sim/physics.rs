//! How the simulated board behaves. No controller reads any of this.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use jetgov_core::types::{Hertz, Limits, Watts};

#[derive(Clone, Copy, Debug)]
pub struct Physics {
    /// The time constant of the power sensor.
    pub sensor_lag_s: f64,
    /// One count of a rail, and the standard deviation of a reading.
    pub sensor_step_w: f64,
    pub sensor_noise_w: f64,
    /// A reading of the load stands for this long, and one of no load for twice that.
    pub load_hold: Duration,
    /// Meanwhile the GPU works on at the old clock.
    pub switch_latency: Duration,
    /// The power with no work, at the lowest clock.
    pub idle_w: f64,
    /// What the top clock adds to that, and the share of it at each share of the way up the table.
    pub idle_top_clock_w: f64,
    pub idle_rise: fn(f64) -> f64,
    /// The power once the GPU has had no work for `power_down_after`.
    pub powered_down_w: f64,
    pub power_down_after: Duration,
    pub stock: StockModel,
}

/// What the GPU does while no clock is pinned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StockModel {
    /// Work costs what it was measured to under the stock governor, else as at the top clock.
    Measured,
    /// It smooths the load over about `polls` polls, and aims to keep it at `target_load`. As
    /// nvhost_podgov does, it leaps when the GPU is nearly always busy, and rests after each move.
    Utilisation { period: Duration, polls: f64, target_load: f64 },
}

/// The boards that jetgov has been tried on. The benchmark draws its worlds from these ranges, and
/// the self-test sets a real board against them.
pub struct Coverage {
    pub sensor_lag_s: RangeInclusive<f64>,
    /// The sensor's step, as a share of the job's power at the top clock.
    pub sensor_step: RangeInclusive<f64>,
    /// In steps, before a reading is rounded to one.
    pub sensor_noise: RangeInclusive<f64>,
    pub switch_latency_s: RangeInclusive<f64>,
    /// The idle power, as a share of the job's power at the lowest clock.
    pub idle_power: RangeInclusive<f64>,
    /// The share that a pin at the top clock adds to that, until the GPU powers down.
    pub pinned_idle_rise: f64,
    /// The steady rate that the tests try; the benchmark's worlds have no alarms.
    pub overcurrent_per_s: f64,
}

impl Physics {
    pub const COVERED: Coverage = Coverage {
        sensor_lag_s: 0.2..=0.8,
        sensor_step: 0.003..=0.015,
        sensor_noise: 0.3..=0.7,
        switch_latency_s: 0.001..=0.025,
        idle_power: 0.5..=0.85,
        pinned_idle_rise: 0.5,
        overcurrent_per_s: 1.0,
    };

    /// The sensor's lag and steps are an AGX Orin's, and the switch was measured on an Orin Nano
    /// (arXiv 2606.16106). The sensor's noise and the idle power are assumed.
    pub const ORIN: Self = Self {
        sensor_lag_s: 0.43,
        sensor_step_w: 0.4,
        sensor_noise_w: 0.2,
        load_hold: Duration::ZERO,
        switch_latency: Duration::from_millis(5),
        idle_w: 4.0,
        idle_top_clock_w: 0.0,
        idle_rise: |height| height * height,
        powered_down_w: 4.0,
        power_down_after: Duration::from_millis(500),
        stock: StockModel::Measured,
    };
}

/// Something that happens to the board, between two times.
#[derive(Clone, Debug)]
pub struct Incident {
    pub during_s: Range<f64>,
    pub kind: IncidentKind,
}

#[derive(Clone, Debug)]
pub enum IncidentKind {
    ThermalCap(Hertz),
    /// The alarm goes off while the GPU's `min_freq` is among these clocks.
    Overcurrent(RangeInclusive<Hertz>),
    /// It goes off at a steady rate, whatever the clock, as on many working boards.
    OvercurrentEverywhere {
        per_s: f64,
    },
    /// Another program writes the GPU's limits, once.
    ForeignLimits(Limits),
    SensorFails,
    /// Each rail reads this power, give or take noise of this size.
    SensorFreezes {
        power: Watts,
        noise_w: f64,
    },
}

/// A draw from the standard normal distribution, by the Box-Muller method.
pub fn gaussian(random: &mut fastrand::Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}
