//! What a fit says of an arm, and of one against another.

use super::PerResponse;
use super::matrix::add_scaled;
use super::tuning::TUNING;
use crate::measure::Estimate;
use crate::types::{Cost, Gain, Watts};

/// What some passes are expected to cost under one arm, at the job's present level.
#[derive(Clone, Debug)]
pub struct Forecast {
    pub cost: Cost,
    pub(super) sensitivity: Sensitivity,
}

impl Forecast {
    /// Adds a power that does not depend on the fit, and so adds no uncertainty. A server's idle
    /// power is taken off with a negative one, which leaves at least a little.
    pub fn with_base(mut self, base: Watts) -> Self {
        let base = Watts(base.0.max(-TUNING.most_idle_share * self.cost.power().0));
        let read_j = self.cost.energy_j;
        self.cost = self.cost.with_base(base);
        let share = read_j / self.cost.energy_j;
        let power = &mut self.sensitivity.0.power;
        power.factors.iter_mut().for_each(|factor| *factor *= share);
        power.unexplained *= share * share;
        self
    }
}

/// How the logarithms of a forecast's time and power move with what the fit is unsure of.
#[derive(Clone, Debug, Default)]
pub struct Sensitivity(pub(super) PerResponse<Gradient>);

#[derive(Clone, Debug, Default)]
pub(super) struct Gradient {
    /// The factor of each parameter of the regression.
    pub factors: Vec<f64>,
    /// The variance that no parameter explains, for an arm that was never measured.
    pub unexplained: f64,
}

impl Sensitivity {
    /// Adds the logarithms of `own`'s time and power over `other`'s, each times its `scale`.
    pub fn add(&mut self, scale: PerResponse<f64>, own: &Forecast, other: &Forecast) {
        let (own, other) = (&own.sensitivity.0, &other.sensitivity.0);
        self.0.time.add(scale.time, &own.time, &other.time);
        self.0.power.add(scale.power, &own.power, &other.power);
    }
}

impl Gradient {
    fn add(&mut self, scale: f64, own: &Self, other: &Self) {
        for (sign, Self { factors, .. }) in [(1.0, own), (-1.0, other)] {
            self.factors.resize(factors.len(), 0.0);
            add_scaled(&mut self.factors, sign * scale, factors);
        }
        // Many arms are set against the same other one, so these errors add up as if they were one.
        let added = (own.unexplained + other.unexplained).sqrt();
        self.unexplained = (self.unexplained.sqrt() + scale * added).powi(2);
    }
}

/// A normal distribution.
#[derive(Clone, Copy, Debug, Default)]
pub struct Normal {
    pub mean: f64,
    pub std_dev: f64,
}

impl Normal {
    /// The multiple of the standard deviation that holds 95%.
    pub const MARGIN: f64 = 1.96;

    pub fn plus(self, std_devs: f64) -> f64 {
        self.mean + std_devs * self.std_dev
    }

    /// Takes this for the logarithm of a ratio, and gives by how many percent that ratio is above
    /// 1.
    pub fn percent(self) -> Estimate {
        let ratio = libm::exp(self.mean);
        let margin = Some(100.0 * ratio * Self::MARGIN * self.std_dev);
        Estimate { mean: 100.0 * (ratio - 1.0), margin }
    }
}

/// The logarithms of one arm's time and power over another's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Contrast {
    pub time: Normal,
    pub power: Normal,
}

impl Contrast {
    pub fn energy(self) -> Normal {
        self.cost(1.0, 0.0)
    }

    /// The logarithm of the product of energy and time, each raised to its power.
    pub fn cost(self, energy_power: f64, time_power: f64) -> Normal {
        let time_power = energy_power + time_power;
        let variance =
            (time_power * self.time.std_dev).powi(2) + (energy_power * self.power.std_dev).powi(2);
        Normal {
            mean: time_power * self.time.mean + energy_power * self.power.mean,
            std_dev: variance.sqrt(),
        }
    }

    pub fn gain(self) -> Gain {
        Gain::of_ratios(libm::exp(self.energy().mean), Some(libm::exp(self.time.mean)))
    }
}
