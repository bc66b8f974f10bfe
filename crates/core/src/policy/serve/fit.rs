//! A linear fit that knows how unsure it is, and that forgets: a Kalman filter over its weights.

use super::tuning::TUNING;

/// The terms of a fit at `speed`, a clock as a share of the top one: `trend`, and then the bumps.
pub fn terms<const N: usize>(trend: &[f64], speed: f64, bump_height: f64) -> [f64; N] {
    core::array::from_fn(|index| match index.checked_sub(trend.len()) {
        None => trend[index],
        Some(bump) => {
            let distance =
                (speed - (bump + 1) as f64 / TUNING.bumps as f64) / TUNING.bump_width_share;
            bump_height * libm::exp(-distance * distance / 2.0)
        }
    })
}

/// Each weight starts as 0 ± 1, so the size of a term says how much it is expected to matter.
pub struct RecursiveLeastSquares<const N: usize> {
    weights: [f64; N],
    covariance: [[f64; N]; N],
    observed_at_s: f64,
}

impl<const N: usize> RecursiveLeastSquares<N> {
    pub fn new() -> Self {
        let identity = core::array::from_fn(|i| core::array::from_fn(|j| f64::from(i == j)));
        Self { weights: [0.0; N], covariance: identity, observed_at_s: 0.0 }
    }

    pub fn mean(&self, terms: &[f64; N]) -> f64 {
        dot(&self.weights, terms)
    }

    pub fn variance(&self, terms: &[f64; N]) -> f64 {
        dot(&self.covariance.map(|row| dot(&row, terms)), terms).max(0.0)
    }

    /// Lets the next observation move one weight by about `spread`.
    pub fn inflate(&mut self, weight: usize, spread: f64) {
        self.covariance[weight][weight] += spread * spread;
    }

    pub fn observe(&mut self, now_s: f64, terms: &[f64; N], value: f64, variance: f64) {
        self.fade(now_s);
        let gains = self.covariance.map(|row| dot(&row, terms));
        let (error, total) = (value - self.mean(terms), dot(&gains, terms) + variance);
        for (i, row) in self.covariance.iter_mut().enumerate() {
            self.weights[i] += gains[i] * error / total;
            row.iter_mut().zip(gains).for_each(|(cell, gain)| *cell -= gains[i] * gain / total);
        }
    }

    fn fade(&mut self, now_s: f64) {
        let kept = libm::exp((self.observed_at_s - now_s) / TUNING.fade_s);
        self.observed_at_s = now_s;
        for (i, row) in self.covariance.iter_mut().enumerate() {
            self.weights[i] *= kept;
            row.iter_mut().for_each(|cell| *cell *= kept * kept);
            row[i] += 1.0 - kept * kept;
        }
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_learns_where_it_looked_and_forgets_in_time() {
        let at = |speed| terms::<{ TUNING.bumps + 1 }>(&[1.0], speed, 1.0);
        let mut fit = RecursiveLeastSquares::new();
        (0..100).for_each(|_| fit.observe(0.0, &at(0.9), 2.0, 0.01));
        assert!((fit.mean(&at(0.9)) - 2.0).abs() < 0.01);
        assert!(fit.variance(&at(0.9)) < 0.001 && fit.variance(&at(0.3)) > 1.0);
        fit.observe(3.0 * TUNING.fade_s, &at(0.3), 0.0, 0.01);
        assert!(fit.variance(&at(0.9)) > 1.0);
    }
}
