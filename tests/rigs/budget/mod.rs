//! The power budget beside three other ways to keep one.

mod contenders;
mod load;

use std::ops::Range;

use jetgov_core::types::Hertz;

pub use self::contenders::*;
pub use self::load::*;

/// The share of the oracle's throughput that is the target.
pub const ENOUGH: f64 = 0.97;

pub type Rival<'a> = &'a dyn Fn(&Load, &[Hertz]) -> Steps;

/// Each seed's score, with its work as a share of the oracle's.
pub fn scores(
    scenario: Scenario,
    contender: Rival,
    seeds: Range<u64>,
    run_s: f64,
) -> Vec<BudgetScore> {
    let score = |seed| {
        let (clocks, jobs) = load::jobs(seed);
        let load = Load::new(scenario, &jobs, seed, run_s);
        let own = BudgetScore::of(&load, &contender(&load, &clocks));
        BudgetScore { work: own.work / BudgetScore::of(&load, &oracle(&load, &clocks)).work, ..own }
    };
    seeds.map(score).collect()
}

pub fn mean(scores: &[BudgetScore], figure: fn(&BudgetScore) -> f64) -> f64 {
    scores.iter().map(figure).sum::<f64>() / scores.len() as f64
}
