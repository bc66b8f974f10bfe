//! Learns the time that a request takes against the clock, and how requests differ in size.

use alloc::collections::BTreeMap;

use super::fit::{RecursiveLeastSquares, terms};
use super::tuning::TUNING;
use crate::prelude::*;

pub struct ServiceTimeModel {
    /// Of the logarithm of the time, over the first batch's.
    fit: RecursiveLeastSquares<{ TUNING.bumps + 2 }>,
    first_s: Option<f64>,
    /// A speed, and the times at it that are not learned yet.
    batch: (f64, Vec<f64>),
    errors: f64,
    /// Recent times as multiples of the mean: each bin's weight, and its weighted sum.
    sizes: BTreeMap<i8, (f64, f64)>,
}

fn at(speed: f64) -> [f64; TUNING.bumps + 2] {
    terms(
        &[TUNING.size_spread, -TUNING.time_exponent_std_dev * libm::log(speed)],
        speed,
        0.02 / speed.max(0.2),
    )
}

impl ServiceTimeModel {
    pub fn new() -> Self {
        let (batch, sizes) = ((1.0, Vec::new()), BTreeMap::new());
        Self { fit: RecursiveLeastSquares::new(), first_s: None, batch, errors: 0.0, sizes }
    }

    pub fn is_known(&self) -> bool {
        self.first_s.is_some()
    }

    /// The mean time of a request, plus `caution` standard deviations of what is not known.
    pub fn time_s(&self, speed: f64, caution: f64) -> f64 {
        let terms = at(speed);
        let std_dev = if caution == 0.0 { 0.0 } else { caution * self.fit.variance(&terms).sqrt() };
        self.first_s.unwrap_or(0.0)
            * libm::pow(speed, -TUNING.time_exponent)
            * libm::exp(self.fit.mean(&terms) + std_dev)
    }

    /// Each size of request, as a multiple of the mean, and its share of all.
    pub fn sizes(&self) -> impl Iterator<Item = (f64, f64)> {
        let total: f64 = self.sizes.values().map(|(weight, _)| weight).sum();
        self.sizes.values().map(move |(weight, sum)| (sum / weight, weight / total))
    }

    /// The variance of the sizes.
    pub fn scatter(&self) -> f64 {
        self.sizes().map(|(size, share)| share * (size - 1.0).powi(2)).sum()
    }

    pub fn add(&mut self, now_s: f64, speed: f64, time_s: f64) {
        if speed != self.batch.0 {
            self.learn(now_s);
        }
        self.batch.0 = speed;
        self.batch.1.push(time_s);
        if self.batch.1.len() >= TUNING.batch_requests {
            self.learn(now_s);
        }
    }

    fn learn(&mut self, now_s: f64) {
        let (speed, times) = (self.batch.0, core::mem::take(&mut self.batch.1));
        if times.is_empty() {
            return;
        }
        let count = times.len() as f64;
        let mean_s = (times.iter().sum::<f64>() / count).max(1e-6);
        let at_top_s = mean_s * libm::pow(speed, TUNING.time_exponent);
        let variance = (self.scatter() + 1e-3) / count;
        // The logarithm of a mean of few falls short by half its variance.
        let value = libm::log(at_top_s / *self.first_s.get_or_insert(at_top_s)) + variance / 2.0;
        let terms = at(speed);
        let error = value - self.fit.mean(&terms);
        self.errors = 0.8 * self.errors + error / (variance + self.fit.variance(&terms)).sqrt();
        let has_shifted = self.errors.abs() > TUNING.shift_std_devs;
        if has_shifted || self.sizes.is_empty() {
            self.fit.inflate(0, 1.0 / TUNING.size_spread);
            self.errors = 0.0;
        }
        self.fit.observe(now_s, &terms, value, variance);

        let (kept, expected_s) = (1.0 - count / TUNING.size_requests, self.time_s(speed, 0.0));
        self.sizes.retain(|_, (weight, sum)| {
            (*weight, *sum) = (*weight * kept, *sum * kept);
            *weight > 0.01
        });
        for size in times.iter().map(|time_s| time_s / expected_s) {
            let bin =
                self.sizes.entry((libm::log(size.max(0.1)) * TUNING.size_bins_per_e).round() as i8);
            let (weight, sum) = bin.or_default();
            (*weight, *sum) = (*weight + 1.0, *sum + size);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_a_knee_and_follows_a_change_of_size() {
        let truth_s = |speed: f64| 0.05 * (0.6 / speed).max(1.0);
        let (mut service_time, mut random) = (ServiceTimeModel::new(), fastrand::Rng::with_seed(1));
        let mut serve = |service_time: &mut ServiceTimeModel, speed, count, size: f64| {
            for _ in 0..count {
                service_time.add(0.0, speed, size * truth_s(speed) * (0.8 + 0.4 * random.f64()));
            }
        };
        let speeds = [1.0, 0.8, 0.6, 0.4];
        speeds.into_iter().for_each(|speed| serve(&mut service_time, speed, 400, 1.0));
        serve(&mut service_time, 1.0, 80, 3.0);
        for speed in speeds {
            let ratio = service_time.time_s(speed, 0.0) / (3.0 * truth_s(speed));
            assert!((0.95..1.05).contains(&ratio), "{speed}: {ratio}");
        }
    }
}
