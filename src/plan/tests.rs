//! The planner against brute force, which shares none of its code.

use std::collections::BTreeMap;
use std::time::Duration;

use jetgov_core::types::{Cost, Hertz, Joules, Platform, Setting};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use super::{Plan, SolverOptions, StepOutcome};
use crate::dataset::{Phase, Profile};

/// Milliseconds and joules by phase, then setting. Whole numbers make ties, and schedules that lie
/// exactly on the bound, common.
type Table = Vec<BTreeMap<u64, (u64, f64)>>;

#[derive(Clone, Debug)]
struct Case {
    table: Table,
    bound_permille: u64,
    switch_ms: u64,
    switch_j: f64,
}

impl Case {
    fn plan(&self, effort: usize) -> Result<Plan> {
        let cost = |(&step, &(ms, energy_j)): (&u64, &(u64, f64))| {
            let cost = Cost { time_s: ms as f64 / 1e3, energy_j: Joules(energy_j) };
            (Setting::gpu(Some(Hertz(step))), cost)
        };
        let phases = self.table.iter().enumerate().map(|(at, costs)| Phase {
            name: at.to_string(),
            count: 1,
            costs: costs.iter().map(cost).collect(),
        });
        let options = SolverOptions {
            max_slowdown: format!("{}%", self.bound_permille as f64 / 10.0).parse().unwrap(),
            switch_time: Duration::from_millis(self.switch_ms),
            switch_energy_j: Some(Joules(self.switch_j)),
        };
        let profile = Profile { platform: Platform::default(), phases: phases.collect() };
        Plan::with_effort(&profile, options, effort)
    }

    fn free(&self) -> Self {
        Self { switch_ms: 0, switch_j: 0.0, ..self.clone() }
    }

    /// `None` if the schedule breaks the bound.
    fn energy_j(&self, steps: &[u64]) -> Option<f64> {
        let (mut time_ms, mut energy_j, mut top_ms) = (0, 0.0, 0);
        for (at, costs) in self.table.iter().enumerate() {
            let (own_ms, own_j) = costs.get(&steps[at])?;
            let switch = u64::from(steps[at] != steps[(at + 1) % steps.len()]);
            time_ms += own_ms + switch * self.switch_ms;
            energy_j += own_j + switch as f64 * self.switch_j;
            top_ms += costs.values().next_back()?.0;
        }
        (time_ms * 1000 <= top_ms * (1000 + self.bound_permille)).then_some(energy_j)
    }

    fn least_j(&self, begun: &mut Vec<u64>) -> f64 {
        let Some(costs) = self.table.get(begun.len()) else {
            return self.energy_j(begun).unwrap_or(f64::INFINITY);
        };
        costs.keys().fold(f64::INFINITY, |least_j, &step| {
            begun.push(step);
            let energy_j = self.least_j(begun);
            begun.pop();
            least_j.min(energy_j)
        })
    }

    /// Checks that the outcome is true to its schedule, and that its gap covers the optimum.
    fn check(&self, plan: &Plan, outcome: &StepOutcome, least_j: f64) {
        let steps = Vec::from_iter(outcome.schedule.iter().map(|phase| phase.clocks.gpu_hz.0));
        let energy_j = self.energy_j(&steps).expect("the bound is kept");
        let gap_j = outcome.gap_pct / 100.0 * plan.top_clock.energy_j.0;
        assert!(outcome.totals.slowdown_pct <= plan.max_slowdown_pct);
        assert!((outcome.totals.cost.energy_j.0 - energy_j).abs() < 1e-9);
        assert!(energy_j - gap_j < least_j + 1e-6, "{energy_j} - {gap_j} is above {least_j}");
    }
}

fn cases() -> impl Strategy<Value = Case> {
    // Higher settings tend to be faster and costlier, so that the bound binds.
    let energy_j = prop_oneof![(1..9).prop_map(f64::from), 1.0..9.0];
    let costs = prop::collection::vec((prop::bool::weighted(0.85), 1..12u64, energy_j), 4);
    let phase = costs.prop_map(|costs| {
        let measured = (0u64..).zip(costs).filter(|(_, (measured, ..))| *measured);
        let costs = measured.map(|(at, (_, ms, j))| (at, (ms + 12 - 4 * at, j + 3.0 * at as f64)));
        costs.collect::<BTreeMap<_, _>>()
    });
    let table = prop::collection::vec(phase.prop_filter("measured", |p| !p.is_empty()), 1..8);
    let bound = prop_oneof![Just(0), 0..1000u64, (0..10u64).prop_map(|tenths| 100 * tenths)];
    (table, bound, 0..6u64, prop_oneof![Just(0.0), 0.0..4.0]).prop_map(
        |(table, bound_permille, switch_ms, switch_j)| Case {
            table,
            bound_permille,
            switch_ms,
            switch_j,
        },
    )
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..Config::with_cases(600)
    })]

    #[test]
    fn every_result_matches_brute_force(case in cases()) {
        let least_j = case.least_j(&mut Vec::new());
        let plan = case.plan(search::EFFORT);
        prop_assert_eq!(plan.is_ok(), least_j.is_finite());
        let Ok(plan) = plan else { return Ok(()) };
        prop_assert_eq!((plan.best.gap_pct, plan.free_switching.gap_pct), (0.0, 0.0));
        case.check(&plan, &plan.best, least_j);
        let free = case.free();
        free.check(&plan, &plan.free_switching, free.least_j(&mut Vec::new()));

        let singles = (0..4).filter_map(|step| case.energy_j(&vec![step; case.table.len()]));
        let single_j = plan.single_clock.map(|single| single.totals.cost.energy_j.0);
        prop_assert_eq!(single_j, singles.reduce(f64::min));
    }

    #[test]
    fn a_search_that_is_cut_short_states_a_true_gap(case in cases(), effort in 0..400usize) {
        let least_j = case.least_j(&mut Vec::new());
        match case.plan(effort) {
            Ok(plan) => case.check(&plan, &plan.best, least_j),
            Err(_) => prop_assert!(least_j.is_infinite()),
        }
    }
}

#[test]
fn more_effort_closes_the_gap_of_a_long_step() {
    let mut random = fastrand::Rng::with_seed(6);
    let mut cost = |at| (at, (random.u64(1..40) + 100 - 12 * at, random.f64() + 0.5 * at as f64));
    let table = (0..60).map(|_| (0..8).map(&mut cost).collect()).collect();
    let case = Case { table, bound_permille: 300, switch_ms: 5, switch_j: 0.1 };
    let (hasty, thorough) = (case.plan(1).unwrap(), case.plan(search::EFFORT).unwrap());
    assert!(hasty.best.gap_pct > 0.0);
    assert_eq!(thorough.best.gap_pct, 0.0);
    case.check(&hasty, &hasty.best, thorough.best.totals.cost.energy_j.0);
}
