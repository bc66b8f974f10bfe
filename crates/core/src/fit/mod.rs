//! A job's time and power against the setting and the shape of its passes, and how sure that is.
//!
//! Time and power are fitted apart, in logarithms, because a pass has its own time, which the
//! sensor's lag does not touch. Energy is their product. For observation `i`, at time `t_i` under
//! the arm `a_i`, each of the two regressions has this model:
//!
//! ```text
//! y_i     = m(a_i, s_i) + f(a_i) + w · φ(a_i, s_i) + level_i + e_i
//! level_i = level_(i-1) + d_i + jump_i
//!
//! f   ~ GP(0, k)                  the arms' effects, over the logarithms of their clocks
//! w   ~ N(0, I)                   the weights of the terms φ
//! e_i ~ N(0, scatter² / n_i)      n_i is the passes, or the seconds of power, up to a limit
//! d_i ~ N(0, wander² × (t_i − t_(i-1)))
//! ```
//!
//! - `y_i` is the logarithm of a pass's time, or of the power. The power is the reading plus the
//!   sensor's lag times the reading's rate of rise. That lag is one more weight.
//! - `s_i` is the shape of the passes, and `φ` has the ways in which shape may matter (`shape.rs`).
//! - `m` and `k` are the prior's mean and covariance (`prior.rs`).
//! - `level` is the job's own drift, as when the board warms. `jump_i` is zero, except where an
//!   observation would otherwise lie far out.
//!
//! A Kalman filter takes the level out, which leaves a Bayesian linear regression for `f` and `w`
//! (`regression.rs`). `scatter` and `wander` are estimated from the job's own residuals. A point
//! that is remembered from an earlier run is one more row, with a level of its own.

mod comparison;
mod evidence;
mod matrix;
mod observations;
mod prior;
mod regression;
mod response;
mod shape;
mod tuning;

use self::comparison::Gradient;
pub use self::comparison::{Contrast, Forecast, Normal, Sensitivity};
pub use self::evidence::Observation;
pub(crate) use self::observations::Observations;
use self::prior::Place;
pub use self::prior::Prior;
pub(crate) use self::response::PerResponse;
use self::response::{Design, Response, ResponseFit};
use self::shape::ShapeBasis;
use crate::measure::ShapeHistogram;
use crate::outcome::Remembered;
use crate::types::{Arm, Cost, Joules};

#[derive(Clone, Debug)]
pub struct Fit {
    design: Design,
    time: ResponseFit,
    power: ResponseFit,
}

/// `series` are in order, and not empty. `usual` has the passes that `memory` is taken to be of.
pub struct Evidence<'a> {
    pub series: &'a mut [Observation],
    pub memory: &'a [Remembered],
    pub usual: &'a ShapeHistogram,
}

impl Fit {
    /// Fits time and power. The estimates of the noise and the lag start from those of the `last`
    /// fit.
    pub fn new(prior: Prior, mut evidence: Evidence, last: Option<&Self>) -> Self {
        let mut places: Vec<Place> = Vec::new();
        let remembered = evidence.memory.iter().map(|point| Arm::Whole(point.setting));
        for arm in evidence.series.iter().map(|observation| observation.arm).chain(remembered) {
            if places.iter().all(|place| place.arm != arm) {
                places.push(prior.place(arm));
            }
        }
        let mut seen = evidence.usual.clone();
        evidence.series.iter().for_each(|observation| seen.merge(&observation.passes));
        let lag_s = last.map_or(prior.lag_s, Self::lag_s);
        let design =
            Design { prior, places, shapes: ShapeBasis::of(&seen, prior.is_closed_loop), lag_s };
        let time = design.fit(Response::Time, &mut evidence, last.map(|last| &last.time));
        let power = design.fit(Response::Power, &mut evidence, last.map(|last| &last.power));
        let lag_s = design.lag_s(&power);
        Self { design: Design { lag_s, ..design }, time, power }
    }

    /// What the rise of the sensor's readings is to be multiplied by.
    pub fn lag_s(&self) -> f64 {
        self.design.lag_s
    }

    /// Whether `arm` was measured, in this run or in one that is remembered.
    pub fn knows(&self, arm: Arm) -> bool {
        self.design.index(arm).is_some()
    }

    pub fn arms(&self) -> impl Iterator<Item = Arm> {
        self.design.places.iter().map(|place| place.arm)
    }

    /// The standard deviation of the logarithm of the passes' sizes.
    pub fn spread(&self) -> f64 {
        self.design.shapes.spread
    }

    /// The logarithm of how far under its top the GPU's clock is.
    pub fn depth(&self, arm: Arm) -> f64 {
        self.design.prior.place(arm).depths[0]
    }

    pub fn forecast(&self, arm: Arm, passes: &ShapeHistogram) -> Forecast {
        let place = self.design.prior.place(arm);
        let time = self.design.forecast(&self.time, &place, passes, &[]);
        let bins = passes.bins().iter().zip(&time.logs);
        let times_s = Vec::from_iter(bins.map(|(bin, log)| bin.count * libm::exp(*log)));
        let time = self.design.forecast(&self.time, &place, passes, &times_s);
        let power = self.design.forecast(&self.power, &place, passes, &times_s);
        let energies =
            times_s.iter().zip(&power.logs).map(|(time_s, log)| time_s * libm::exp(*log));
        Forecast {
            cost: Cost { time_s: times_s.iter().sum(), energy_j: Joules(energies.sum()) },
            sensitivity: Sensitivity(PerResponse {
                time: Gradient { factors: time.factors, unexplained: time.unexplained },
                power: Gradient { factors: power.factors, unexplained: power.unexplained },
            }),
        }
    }

    /// Compares two forecasts that are for the same passes.
    pub fn contrast(&self, own: &Forecast, other: &Forecast) -> Contrast {
        let mut sensitivity = Sensitivity::default();
        sensitivity.add(PerResponse::both(1.0), own, other);
        let PerResponse { time, power } = self.std_devs(sensitivity);
        Contrast {
            time: Normal { mean: libm::log(own.cost.time_s / other.cost.time_s), std_dev: time },
            power: Normal {
                mean: libm::log(own.cost.power() / other.cost.power()),
                std_dev: power,
            },
        }
    }

    pub fn compare(&self, own: Arm, other: Arm, passes: &ShapeHistogram) -> Contrast {
        if own == other {
            return Contrast::default();
        }
        self.contrast(&self.forecast(own, passes), &self.forecast(other, passes))
    }

    /// By how much the variance of `own`'s energy against `other`'s on the `usual` passes would
    /// fall, if both were measured on `passes` with so much `noise`.
    pub fn variance_reduction(
        &self,
        own: Arm,
        other: Arm,
        passes: &ShapeHistogram,
        usual: &ShapeHistogram,
        noise: f64,
    ) -> f64 {
        let variance = |of_passes: f64, of_usual: f64| {
            let mut sensitivity = Sensitivity::default();
            for (share, histogram) in [(of_passes, passes), (of_usual, usual)] {
                sensitivity.add(
                    PerResponse::both(share),
                    &self.forecast(own, histogram),
                    &self.forecast(other, histogram),
                );
            }
            let PerResponse { time, power } = self.std_devs(sensitivity);
            time * time + power * power
        };
        let covariance = (variance(1.0, 1.0) - variance(1.0, -1.0)) / 4.0;
        covariance * covariance / (variance(1.0, 0.0) + noise * noise)
    }

    /// The standard deviations of the part that is due to time, and of the part due to power.
    pub fn std_devs(&self, Sensitivity(of): Sensitivity) -> PerResponse<f64> {
        PerResponse {
            time: (self.time.variance(of.time.factors) + of.time.unexplained).sqrt(),
            power: (self.power.variance(of.power.factors) + of.power.unexplained).sqrt(),
        }
    }

    /// The standard deviation of the energy of `passes` in `time_s`, against the passes just before.
    pub fn trial_noise(&self, passes: f64, time_s: f64) -> f64 {
        let (time, power) = (self.time.noise(), self.power.noise());
        let scatter = time.scatter.powi(2) / passes.max(1.0) + power.scatter.powi(2) / time_s;
        (scatter + (time.wander.powi(2) + power.wander.powi(2)) * time_s).sqrt()
    }

    /// How far the logarithms of an observation's time and power lie from the forecast. Gives None
    /// for an arm or a shape that the fit has not seen.
    pub fn surprise(&self, observation: &Observation) -> Option<PerResponse<f64>> {
        if !self.knows(observation.arm) || !self.design.shapes.covers(&observation.passes) {
            return None;
        }
        let cost = self.forecast(observation.arm, &observation.passes).cost;
        let time = libm::log(observation.passes.time_s() / cost.time_s);
        let power_w = observation.power_w(self.lag_s(), self.design.prior.idle_w);
        let power = libm::log(power_w / cost.power().0);
        Some(PerResponse { time, power })
    }
}
