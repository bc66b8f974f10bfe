//! What each policy's clock costs on one curve.

use std::collections::BTreeMap;

use jetgov_core::goal::Goal;
use jetgov_core::units::{Gain, Hertz, Joules};
use jetgov_core::workload::Features;
use serde::Serialize;

use super::Scope;
use crate::dataset::{Basis, Curve, Point};
use crate::learn::{self, Judge};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    Tree,
    Fixed,
    /// Each curve's own best clock, known only afterwards.
    Best,
    Top,
}

impl Strategy {
    pub const ALL: [Self; 4] = [Self::Tree, Self::Fixed, Self::Best, Self::Top];
}

#[derive(Debug, Serialize)]
pub struct Workload<'a> {
    #[serde(skip)]
    pub curve: &'a Curve,
    pub workload: &'a str,
    pub features: Features,
    pub scope: Scope,
    /// What each energy and time is for.
    pub per: Basis,
    pub policies: BTreeMap<Strategy, StrategyOutcome>,
    pub stock: Option<Point>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct StrategyOutcome {
    pub gpu_hz: Hertz,
    /// If not, the figures are estimated from the curve's other clocks.
    pub measured: bool,
    pub energy_j: Joules,
    pub time_s: Option<f64>,
    pub regret_pct: f64,
    pub breaks_bound: bool,
    pub against_top: Gain,
    pub against_stock: Option<Gain>,
}

impl<'a> Workload<'a> {
    pub fn new(curve: &'a Curve, scope: Scope, goal: Goal, tree: Hertz, fixed: Hertz) -> Self {
        let judge = Judge::new(curve, goal);
        let clocks = [tree, fixed, judge.best_hz, curve.top().0];
        let outcomes = clocks.map(|clock| StrategyOutcome::at(curve, &judge, clock));
        Self {
            curve,
            workload: &curve.workload,
            features: curve.features,
            scope,
            per: curve.basis,
            policies: Strategy::ALL.into_iter().zip(outcomes).collect(),
            stock: curve.stock,
        }
    }

    pub fn under(&self, policy: Strategy) -> &StrategyOutcome {
        &self.policies[&policy]
    }
}

impl StrategyOutcome {
    fn at(curve: &Curve, judge: &Judge, gpu_hz: Hertz) -> Self {
        let learn::Interpolated { energy_j, time_s, .. } = learn::estimate(curve, gpu_hz);
        let point = Point::new(energy_j, time_s);
        Self {
            gpu_hz,
            measured: curve.points.contains_key(&gpu_hz),
            energy_j,
            time_s,
            regret_pct: 100.0 * judge.regret(gpu_hz),
            breaks_bound: judge.overshoot(gpu_hz) > 0.0,
            against_top: point.against(&curve.top().1),
            against_stock: curve.stock.map(|stock| point.against(&stock)),
        }
    }
}
