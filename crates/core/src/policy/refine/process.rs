//! Fits cost and time over the clocks, and knows how sure the fit is: Gaussian process regression.
//!
//! Everything is in logarithms. There a U-curve is close to a parabola, so the prior is a parabola
//! of unknown place and width, plus gentle waves, plus a step of its own at each setting, because
//! one clock can drag another along.

use super::tuning::TUNING;
use crate::prelude::*;

/// The logarithm of each clock, from where its best value is expected. Unused axes are 0.
pub type Coordinates = [f64; 3];

/// A kernel for smooth waves.
pub struct SquaredExponential {
    pub height: f64,
    pub length: f64,
}

impl SquaredExponential {
    fn covariance(&self, squared_distance: f64) -> f64 {
        self.height.powi(2) * libm::exp(-squared_distance / (2.0 * self.length.powi(2)))
    }
}

/// What is expected along one axis, before any measurement.
pub struct Axis {
    pub curvature: f64,
    pub time_slope: f64,
    pub slope_std_dev: f64,
    pub curvature_std_dev: f64,
    pub smooth: SquaredExponential,
}

const AXES: [&Axis; 3] = [&TUNING.gpu_prior, &TUNING.other_prior, &TUNING.other_prior];

/// The logarithms of energy and time for one unit of work.
#[derive(Clone, Copy, Debug)]
pub struct Logs {
    pub energy: f64,
    pub time: f64,
}

fn prior(coordinates: Coordinates) -> Logs {
    let axes = || AXES.iter().zip(coordinates);
    Logs {
        energy: axes().map(|(axis, x)| axis.curvature * x * x).sum(),
        time: axes().map(|(axis, x)| axis.time_slope * x).sum(),
    }
}

pub struct GaussianProcess {
    axes: usize,
    points: Vec<Coordinates>,
    /// The rows of the Cholesky factor of the measurements' covariance.
    factor: Vec<Vec<f64>>,
    /// What the measurements add to the prior, whitened by that factor.
    innovations: Vec<Logs>,
    /// The level is unknown, so all figures are relative to the first measurement.
    level: Option<Logs>,
}

/// The fit at one place.
pub struct Posterior {
    pub mean: Logs,
    coordinates: Coordinates,
    whitened: Vec<f64>,
}

impl GaussianProcess {
    pub fn new(axes: usize) -> Self {
        Self { axes, points: Vec::new(), factor: Vec::new(), innovations: Vec::new(), level: None }
    }

    pub fn add(&mut self, coordinates: Coordinates, measured: Logs) {
        let level = *self.level.get_or_insert(measured);
        let posterior = self.at(coordinates);
        let spread = (self.covariance(&posterior, &posterior)
            + TUNING.window_noise * TUNING.window_noise)
            .sqrt();
        self.innovations.push(Logs {
            energy: (measured.energy - level.energy - posterior.mean.energy) / spread,
            time: (measured.time - level.time - posterior.mean.time) / spread,
        });
        self.factor.push([posterior.whitened, vec![spread]].concat());
        self.points.push(coordinates);
    }

    pub fn at(&self, coordinates: Coordinates) -> Posterior {
        let (mut mean, mut whitened) = (prior(coordinates), Vec::with_capacity(self.points.len()));
        for ((known, row), innovation) in
            self.points.iter().zip(&self.factor).zip(&self.innovations)
        {
            let weight =
                (self.kernel(*known, coordinates) - dot(row, &whitened)) / row[whitened.len()];
            mean.energy += weight * innovation.energy;
            mean.time += weight * innovation.time;
            whitened.push(weight);
        }
        Posterior { mean, coordinates, whitened }
    }

    pub fn covariance(&self, a: &Posterior, b: &Posterior) -> f64 {
        self.kernel(a.coordinates, b.coordinates) - dot(&a.whitened, &b.whitened)
    }

    /// The standard deviation of the difference between two places.
    pub fn std_dev(&self, a: &Posterior, b: &Posterior) -> f64 {
        (self.covariance(a, a) + self.covariance(b, b) - 2.0 * self.covariance(a, b))
            .max(0.0)
            .sqrt()
    }

    fn kernel(&self, a: Coordinates, b: Coordinates) -> f64 {
        let (mut sum, mut squared_distance) = (1.0, 0.0);
        for ((axis, a), b) in AXES.iter().zip(a).zip(b).take(self.axes) {
            sum += axis.slope_std_dev.powi(2) * a * b + (axis.curvature_std_dev * a * b).powi(2);
            sum += axis.smooth.covariance((a - b).powi(2));
            squared_distance += (a - b).powi(2);
        }
        let interaction =
            if self.axes > 1 { TUNING.interaction.covariance(squared_distance) } else { 0.0 };
        sum + interaction + if a == b { TUNING.own_step * TUNING.own_step } else { 0.0 }
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_points_place_a_parabola_and_repeats_shrink_the_doubt() {
        let truth = |x: f64| Logs { energy: 3.0 + 0.5 * (x - 0.2).powi(2), time: -x };
        let mut process = GaussianProcess::new(1);
        let add = |process: &mut GaussianProcess| {
            [-0.4, 0.0, 0.6].map(|x| process.add([x, 0.0, 0.0], truth(x)))
        };
        add(&mut process);
        let at = |process: &GaussianProcess, x| process.at([x, 0.0, 0.0]);
        let (bottom, first) = (at(&process, 0.2).mean, at(&process, -0.4).mean);
        assert!(
            (bottom.energy - first.energy + 0.18).abs() < 0.01
                && (bottom.time - first.time + 0.6).abs() < 0.02
        );

        let std_dev =
            |process: &GaussianProcess| process.std_dev(&at(process, 0.0), &at(process, 0.6));
        assert!((std_dev(&process) / TUNING.window_noise - 2f64.sqrt()).abs() < 0.05);
        add(&mut process);
        assert!((std_dev(&process) / TUNING.window_noise - 1.0).abs() < 0.05);
    }
}
