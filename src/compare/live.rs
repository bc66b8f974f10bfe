//! What a few live runs of each policy show, and what they leave open.

use std::collections::BTreeSet;

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

use crate::dataset::Platform;
use crate::model::Model;
use crate::policy::{Mark, Span};
use crate::units::Hertz;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Contender {
    Tree,
    Refined,
    Fixed,
    Top,
    Stock,
}

impl Contender {
    pub fn name(self, platform: &Platform) -> &'static str {
        match self {
            Self::Tree => "tree",
            Self::Refined => "tree, refined",
            Self::Fixed => "fixed clock",
            Self::Top => "top clock",
            Self::Stock => platform.stock_name(),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Entry {
    pub policy: Contender,
    pub gpu_hz: Option<Hertz>,
    pub energy_j: Estimate,
    pub time_s: Estimate,
    /// One for each round.
    pub runs: Vec<Span>,
}

impl Entry {
    pub fn new(policy: Contender) -> Self {
        let unknown = Estimate::default();
        Self { policy, gpu_hz: None, energy_j: unknown, time_s: unknown, runs: Vec::new() }
    }
}

/// A mean, and the half width of its 95% confidence interval, which takes two values or more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Estimate {
    pub mean: f64,
    pub margin: Option<f64>,
}

impl Estimate {
    fn of(values: impl Iterator<Item = f64>) -> Self {
        let values: Vec<_> = values.collect();
        let count = values.len() as f64;
        let student = StudentsT::new(0.0, 1.0, count - 1.0).ok();
        let margin = student.map(|t| t.inverse_cdf(0.975) * (&values).std_dev() / count.sqrt());
        Self { mean: values.mean(), margin }
    }

    pub fn may_be_zero(self) -> bool {
        self.margin.is_none_or(|margin| self.mean.abs() <= margin)
    }
}

/// The tree against one baseline, from the runs of the same round.
#[derive(Debug, Serialize)]
pub struct Difference {
    pub against: Contender,
    pub saving_pct: Estimate,
    pub slowdown_pct: Estimate,
    /// The saving can't be told from none.
    pub is_noise: bool,
}

#[derive(Debug, Serialize)]
pub struct Trial {
    #[serde(flatten)]
    pub platform: Platform,
    /// The tree's comes first.
    pub policies: Vec<Entry>,
    pub differences: Vec<Difference>,
    /// What disturbed any of the runs.
    pub marks: BTreeSet<Mark>,
    #[serde(skip)]
    pub model: Model,
}

impl Trial {
    pub fn new(platform: Platform, mut policies: Vec<Entry>, model: Model) -> Self {
        let energy = |run: &Span| run.energy_j.map_or(f64::NAN, |energy| energy.0);
        for entry in &mut policies {
            entry.energy_j = Estimate::of(entry.runs.iter().map(energy));
            entry.time_s = Estimate::of(entry.runs.iter().map(|run| run.time_s));
        }
        let difference = |baseline: &Entry| {
            let pairs = || policies[0].runs.iter().zip(&baseline.runs);
            let saving_pct =
                Estimate::of(pairs().map(|(a, b)| 100.0 * (1.0 - energy(a) / energy(b))));
            Difference {
                against: baseline.policy,
                saving_pct,
                slowdown_pct: Estimate::of(
                    pairs().map(|(a, b)| 100.0 * (a.time_s / b.time_s - 1.0)),
                ),
                is_noise: saving_pct.may_be_zero(),
            }
        };
        let differences = policies[1..].iter().map(difference).collect();
        let runs = policies.iter().flat_map(|entry| &entry.runs);
        let marks = runs.flat_map(|run| run.marks.iter().copied()).collect();
        Self { platform, policies, differences, marks, model }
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
