//! One of the two regressions: its rows, its prior, and its forecasts.

use super::evidence::Diagnostics;
use super::matrix::{Cholesky, Symmetric, add_scaled, dot};
use super::prior::{Place, Prior, covariance};
use super::regression::{DesignRow, Noise, Regression};
use super::shape::ShapeBasis;
use super::tuning::{ResponsePrior, TUNING};
use super::{Evidence, Observation, Remembered};
use crate::measure::ShapeHistogram;
use crate::types::Arm;

/// After those of the shape: the sensor's lag, and the level of what is remembered.
const LAST_TERMS: usize = 2;
/// The standard deviation of that level, which could be anything.
const MEMORY_LEVEL: f64 = 10.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Response {
    Time,
    Power,
}

impl Response {
    pub fn prior(self) -> &'static ResponsePrior {
        match self {
            Self::Time => &TUNING.time,
            Self::Power => &TUNING.power,
        }
    }
}

/// One value for the regression of time, and one for that of power.
#[derive(Clone, Copy, Debug, Default)]
pub struct PerResponse<T> {
    pub time: T,
    pub power: T,
}

impl<T: Copy> PerResponse<T> {
    pub fn both(value: T) -> Self {
        Self { time: value, power: value }
    }

    pub(super) fn get_mut(&mut self, response: Response) -> &mut T {
        match response {
            Response::Time => &mut self.time,
            Response::Power => &mut self.power,
        }
    }
}

/// What both regressions share. Their parameters are an effect for each place, and then weights.
#[derive(Clone, Debug)]
pub struct Design {
    pub prior: Prior,
    pub places: Vec<Place>,
    pub shapes: ShapeBasis,
    pub lag_s: f64,
}

#[derive(Clone, Debug)]
pub struct ResponseFit {
    response: Response,
    regression: Regression,
    /// The prior covariance of the effects.
    kernel: Cholesky,
}

pub struct ResponseForecast {
    /// The logarithm of the response, for one pass of each bin.
    pub logs: Vec<f64>,
    /// These two are of the weighted mean of those.
    pub factors: Vec<f64>,
    pub unexplained: f64,
}

impl ResponseFit {
    pub fn noise(&self) -> Noise {
        self.regression.noise
    }

    pub fn variance(&self, factors: Vec<f64>) -> f64 {
        if factors.is_empty() { 0.0 } else { self.regression.variance(factors) }
    }
}

impl Design {
    pub fn index(&self, arm: Arm) -> Option<usize> {
        self.places.iter().position(|place| place.arm == arm)
    }

    pub fn fit(
        &self,
        response: Response,
        evidence: &mut Evidence,
        last: Option<&ResponseFit>,
    ) -> ResponseFit {
        let now_s = evidence.series.last().map_or(0.0, |observation| observation.at_s);
        let mut rows = Vec::with_capacity(evidence.series.len() + evidence.memory.len());
        let mut before_s = 0.0;
        for observation in evidence.series.iter() {
            rows.push(self.row_of(response, observation, before_s, now_s));
            before_s = observation.at_s;
        }
        let remembered = evidence.memory.iter();
        rows.extend(remembered.map(|point| self.recall(response, point, evidence.usual)));

        let places = &self.places;
        let cell = |row: usize, column: usize| covariance(response, &places[row], &places[column]);
        let kernel = Symmetric::new(places.len(), &cell).factor();
        let inverse = kernel.inverse();
        let size = places.len() + rows[0].terms.len();
        let precision = Symmetric::new(size, &|row, column| match inverse.get(row) {
            Some(cells) => cells[column],
            None => f64::from(row == column),
        });
        let usual = self.prior.noise(response);
        let noise = last.map_or(usual, ResponseFit::noise);
        let regression = Regression::fit(&precision, size, &mut rows, noise, usual);
        for (observation, row) in evidence.series.iter_mut().zip(&rows) {
            let distance = (row.residual(&regression.mean) - regression.level).abs();
            *observation.diagnostics.get_mut(response) = Diagnostics { jump: row.jump, distance };
        }
        ResponseFit { response, regression, kernel }
    }

    pub fn lag_s(&self, power: &ResponseFit) -> f64 {
        let mean = &power.regression.mean;
        self.prior.lag_s + TUNING.lag_std_dev_s * mean[mean.len() - LAST_TERMS]
    }

    /// The prior mean and the terms of `passes`, each bin by its share of `weights`.
    fn average(
        &self,
        response: Response,
        place: &Place,
        passes: &ShapeHistogram,
        weights: &[f64],
    ) -> (f64, Vec<f64>) {
        let total: f64 = weights.iter().sum();
        let mut mean = self.prior.mean(response, place);
        let mut sum = Vec::new();
        let mut terms = Vec::new();
        for (bin, weight) in passes.bins().iter().zip(weights) {
            self.shapes.terms(response, place, bin, &mut terms);
            sum.resize(terms.len() + LAST_TERMS, 0.0);
            add_scaled(&mut sum, weight / total, &terms);
            mean += weight / total * self.shapes.mean(response, bin);
        }
        (mean, sum)
    }

    fn row_of(
        &self,
        response: Response,
        observation: &Observation,
        before_s: f64,
        now_s: f64,
    ) -> DesignRow {
        let effect = self.index(observation.arm).expect("each arm has a place");
        let passes = &observation.passes;
        let bins = passes.bins();
        let weights = Vec::from_iter(bins.iter().map(|bin| match response {
            Response::Time => bin.count,
            Response::Power => bin.time_s,
        }));
        let (mean, mut terms) = self.average(response, &self.places[effect], passes, &weights);
        let (value, share) = match response {
            Response::Time => {
                let logs = bins.iter().map(|bin| bin.count * libm::log(bin.time_s / bin.count));
                (logs.sum::<f64>() / passes.count(), 1.0 / passes.count().min(TUNING.most_passes))
            }
            Response::Power => {
                // Linear in the lag, about the last estimate of it.
                let power_w = observation.power_w(self.lag_s, self.prior.idle_w);
                let per_lag = observation.reading.rise_w / observation.reading.work_s() / power_w;
                let per_lag = if observation.shows_lag { per_lag } else { 0.0 };
                let lag_term = terms.len() - LAST_TERMS;
                terms[lag_term] = -TUNING.lag_std_dev_s * per_lag;
                let value = libm::log(power_w) + (self.prior.lag_s - self.lag_s) * per_lag;
                (value, 1.0 / passes.time_s().min(TUNING.most_seconds))
            }
        };
        let distance =
            observation.diagnostics.time.distance.max(observation.diagnostics.power.distance);
        let unsized_count: f64 =
            bins.iter().filter(|bin| bin.log_size.is_none()).map(|bin| bin.count).sum();
        let unsized_std_dev = response.prior().size_slope * self.shapes.spread / passes.count();
        DesignRow {
            effect,
            terms,
            value: value - mean,
            share,
            variance: (TUNING.ageing_per_s * (now_s - observation.at_s)).powi(2)
                + ((distance - TUNING.same_level).max(0.0) / 2.0).powi(2)
                + unsized_count * unsized_std_dev.powi(2),
            gap_s: Some(observation.at_s - before_s),
            jump: match response {
                Response::Time => observation.diagnostics.time.jump,
                Response::Power => observation.diagnostics.power.jump,
            },
        }
    }

    fn recall(&self, response: Response, point: &Remembered, usual: &ShapeHistogram) -> DesignRow {
        let effect = self.index(Arm::Whole(point.setting)).expect("each arm has a place");
        let weights = Vec::from_iter(usual.bins().iter().map(|bin| bin.time_s));
        let (mean, mut terms) = self.average(response, &self.places[effect], usual, &weights);
        if let Some(level) = terms.last_mut() {
            *level = MEMORY_LEVEL;
        }
        let ratio = match response {
            Response::Time => point.time,
            Response::Power => point.energy / point.time,
        };
        DesignRow {
            effect,
            terms,
            value: libm::log(ratio.into()) - mean,
            share: 0.0,
            variance: f64::from(point.std_dev).powi(2) / 2.0,
            gap_s: None,
            jump: 0.0,
        }
    }

    /// With no `weights` it gives only the logarithms.
    pub fn forecast(
        &self,
        fit: &ResponseFit,
        place: &Place,
        passes: &ShapeHistogram,
        weights: &[f64],
    ) -> ResponseForecast {
        let response = fit.response;
        let mut factors = vec![0.0; self.places.len()];
        let mut unexplained = 0.0;
        match self.index(place.arm) {
            Some(index) => factors[index] = 1.0,
            None => {
                let known = self.places.iter().map(|known| covariance(response, place, known));
                let known = Vec::from_iter(known);
                factors = fit.kernel.solve(known.clone());
                unexplained = (covariance(response, place, place) - dot(&factors, &known)).max(0.0);
            }
        }
        let Regression { mean, level, .. } = &fit.regression;
        let base = level + self.prior.mean(response, place) + dot(&factors, mean);
        factors.resize(mean.len(), 0.0);

        let total: f64 = weights.iter().sum();
        let mut logs = Vec::with_capacity(passes.bins().len());
        let mut terms = Vec::new();
        for (index, bin) in passes.bins().iter().enumerate() {
            self.shapes.terms(response, place, bin, &mut terms);
            let shape = self.shapes.mean(response, bin) + dot(&terms, &mean[self.places.len()..]);
            logs.push(base + shape);
            if let Some(weight) = weights.get(index) {
                add_scaled(&mut factors[self.places.len()..], weight / total, &terms);
            }
        }
        ResponseForecast { logs, factors, unexplained }
    }
}
