//! How sure a few repeated measurements are.

use distrs::StudentsT;
use serde::{Deserialize, Serialize};

/// A mean, and the half width of its 95% confidence interval, which takes two values or more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub mean: f64,
    pub margin: Option<f64>,
}

impl Estimate {
    pub fn of(values: impl Iterator<Item = f64>) -> Self {
        let values: Vec<_> = values.collect();
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        if values.len() < 2 {
            return Self { mean, margin: None };
        }
        let variance =
            values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
        Self { mean, margin: Some(Self::margin_of(variance / count, count - 1.0)) }
    }

    /// The 95% margin of a mean whose `variance` was estimated with so many degrees of `freedom`.
    pub fn margin_of(variance: f64, freedom: f64) -> f64 {
        StudentsT::ppf(0.975, freedom) * variance.sqrt()
    }

    pub fn may_be_zero(self) -> bool {
        self.margin.is_none_or(|margin| self.mean.abs() <= margin)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_students() {
        // t is 4.303 for 2 degrees of freedom, and the standard error is 1/√3.
        let estimate = Estimate::of([1.0, 2.0, 3.0].into_iter());
        assert!((estimate.margin.unwrap() - 2.484).abs() < 1e-3);
        assert!(estimate.may_be_zero());
        assert!(!Estimate::of([11.0, 12.0, 13.0].into_iter()).may_be_zero());
        assert!(Estimate::of([50.0].into_iter()).may_be_zero());
    }
}
