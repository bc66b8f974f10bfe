//! What each policy's clock costs on one curve.

use std::collections::BTreeMap;

use jetgov_core::types::{Features, Gain, Goal, Hertz, Joules, Setting};
use serde::Serialize;

use super::Scope;
use crate::dataset::{Curve, Measured, Point, WorkUnit};
use crate::learn::{self, Judge};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    Tree,
    Fixed,
    /// Each curve's own best clock, or the stock governor if that is better. It is known only afterwards.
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
    pub per: WorkUnit,
    pub policies: BTreeMap<Strategy, StrategyOutcome>,
    pub stock: Option<Point>,
    pub points: Vec<Measured>,
    /// The best for the goal of all its settings, if some pin the CPU's or the memory's clock.
    pub best_of_grid: Option<GridBest>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct GridBest {
    #[serde(flatten)]
    pub setting: Setting,
    pub against_top: Gain,
}

impl GridBest {
    fn of(curve: &Curve, goal: Goal) -> Option<Self> {
        let top = curve.top().1;
        let time_s = |point: &Point| point.time_s.unwrap_or(f64::NAN);
        let cost = |point: &Point| goal.objective.cost(point.energy_j, time_s(point));
        let within = curve.pinned_settings().filter(|(_, point)| {
            goal.time_limit().is_none_or(|limit| time_s(point) <= limit * time_s(&top))
        });
        let (setting, best) = within.min_by(|a, b| cost(&a.1).total_cmp(&cost(&b.1)))?;
        (!curve.grid.is_empty()).then(|| Self { setting, against_top: best.against(&top) })
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct StrategyOutcome {
    pub gpu_hz: Hertz,
    /// The figures are the stock governor's, which beats that clock.
    pub is_stock: bool,
    /// If not, the figures are estimated from the curve's other clocks.
    pub measured: bool,
    pub energy_j: Joules,
    /// The energy's 95% margin, where the curve has repeats.
    pub margin_pct: Option<f64>,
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
        let outcome = |(policy, clock)| {
            let stock = judge.better_stock().filter(|_| policy == Strategy::Best);
            (policy, StrategyOutcome::at(curve, &judge, clock, stock))
        };
        Self {
            curve,
            workload: &curve.workload,
            features: curve.features,
            scope,
            per: curve.basis,
            policies: Strategy::ALL.into_iter().zip(clocks).map(outcome).collect(),
            stock: curve.stock,
            points: curve.measured(),
            best_of_grid: GridBest::of(curve, goal),
        }
    }

    /// The gain of the best of all settings, the stock governor included, if some pin another clock.
    pub fn best_of_all(&self) -> Option<Gain> {
        let (grid, best) = (self.best_of_grid?.against_top, self.under(Strategy::Best));
        let is_stock = best.is_stock && best.against_top.saving_pct > grid.saving_pct;
        Some(if is_stock { best.against_top } else { grid })
    }

    pub fn under(&self, policy: Strategy) -> &StrategyOutcome {
        &self.policies[&policy]
    }
}

impl StrategyOutcome {
    pub fn point(&self) -> Point {
        Point { margin_pct: self.margin_pct, ..Point::new(self.energy_j, self.time_s) }
    }

    /// `stock` takes the place of the clock's own figures.
    fn at(curve: &Curve, judge: &Judge, gpu_hz: Hertz, stock: Option<Point>) -> Self {
        let learn::Interpolated { energy_j, time_s, .. } = learn::estimate(curve, gpu_hz);
        let measured = stock.or(curve.points.get(&gpu_hz).copied());
        let point = measured.unwrap_or(Point::new(energy_j, time_s));
        Self {
            gpu_hz,
            is_stock: stock.is_some(),
            measured: measured.is_some(),
            energy_j: point.energy_j,
            margin_pct: point.margin_pct,
            time_s: point.time_s,
            regret_pct: 100.0 * judge.regret(gpu_hz),
            breaks_bound: judge.overshoot(gpu_hz) > 0.0,
            against_top: point.against(&curve.top().1),
            against_stock: curve.stock.map(|stock| point.against(&stock)),
        }
    }
}
