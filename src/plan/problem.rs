//! A profile as numbers for the search.

use std::collections::BTreeSet;
use std::ops::Add;

use anyhow::{Result, ensure};
use jetgov_core::types::{Cost, Joules, Percent, Setting};

use crate::dataset::Phase;

const MAX_SETTINGS: usize = 1_000;
/// Phases times settings.
const MAX_CELLS: usize = 1_000_000;
/// A step lasts 10^12 to 10^13 ticks, so even 101 times as many are whole numbers to an `f64`.
const TICK_DIGITS: i32 = 12;

/// What a part of a schedule takes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PartCost {
    /// Whole ticks more than at the top clock. Their sums are exact in any order, and so is every
    /// test against the bound.
    pub delay: f64,
    pub energy_j: f64,
}

impl PartCost {
    pub const NOTHING: Self = Self { delay: 0.0, energy_j: 0.0 };
}

impl Add for PartCost {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { delay: self.delay + other.delay, energy_j: self.energy_j + other.energy_j }
    }
}

/// A schedule is a slice with one index into `settings` for each phase.
#[derive(Clone, Debug)]
pub struct Problem {
    pub settings: Vec<Setting>,
    /// By phase, then setting; `None` was not measured.
    pub options: Vec<Vec<Option<PartCost>>>,
    pub switch: PartCost,
    pub max_delay: f64,
    /// Each phase at its highest setting, with no switch charged.
    pub top: Cost,
    top_ticks: f64,
    ticks_per_s: f64,
}

impl Problem {
    /// Sets up the problem with free switching.
    pub fn new(phases: &[Phase], max_slowdown: Percent) -> Result<Self> {
        let settings: BTreeSet<_> = phases.iter().flat_map(|phase| phase.costs.keys()).collect();
        ensure!(
            settings.len() <= MAX_SETTINGS && settings.len() * phases.len() <= MAX_CELLS,
            "{} phases by {} settings is past the limit of {MAX_SETTINGS} settings and {MAX_CELLS} \
             in all; merge short kernels, and give the clocks as they were set, not as sampled",
            phases.len(),
            settings.len()
        );
        let tops: Vec<_> = phases.iter().filter_map(|p| p.costs.values().next_back()).collect();
        let top_s: f64 = tops.iter().map(|top| top.time_s).sum();
        // A power of ten keeps a time that was written in decimals exact.
        let ticks_per_s = 10f64.powi(TICK_DIGITS - top_s.log10().floor() as i32);
        let ticks = |cost: &Cost| (cost.time_s * ticks_per_s).round();
        let options = phases.iter().zip(&tops).map(|(phase, top)| {
            let spent =
                |cost| PartCost { delay: ticks(cost) - ticks(top), energy_j: cost.energy_j.0 };
            settings.iter().map(|setting| phase.costs.get(setting).map(spent)).collect()
        });
        let top_ticks: f64 = tops.iter().map(|top| ticks(top)).sum();
        let mut problem = Self {
            options: options.collect(),
            settings: settings.into_iter().copied().collect(),
            switch: PartCost::NOTHING,
            max_delay: (top_ticks * max_slowdown.pct() / 100.0).ceil(),
            top: Cost {
                time_s: top_ticks / ticks_per_s,
                energy_j: tops.iter().map(|top| top.energy_j).sum(),
            },
            top_ticks,
            ticks_per_s,
        };
        while problem.slowdown_pct(problem.max_delay) > max_slowdown.pct() {
            problem.max_delay -= 1.0;
        }
        Ok(problem)
    }

    pub fn with_switch(&self, cost: Cost) -> Self {
        let delay = (cost.time_s * self.ticks_per_s).round();
        Self { switch: PartCost { delay, energy_j: cost.energy_j.0 }, ..self.clone() }
    }

    pub fn slowdown_pct(&self, delay: f64) -> f64 {
        100.0 * delay / self.top_ticks
    }

    /// The mean power at the top clock, in joules a tick.
    pub fn top_power(&self) -> f64 {
        self.top.energy_j.0 / self.top_ticks
    }

    pub fn cost(&self, spent: PartCost) -> Cost {
        let time_s = (self.top_ticks + spent.delay) / self.ticks_per_s;
        Cost { time_s, energy_j: Joules(spent.energy_j) }
    }

    /// Gives `None` if the schedule uses a setting that was not measured.
    pub fn spent(&self, schedule: &[usize]) -> Option<PartCost> {
        let switching = (0..switches(schedule)).fold(PartCost::NOTHING, |sum, _| sum + self.switch);
        let mut chosen = self.options.iter().zip(schedule);
        chosen.try_fold(switching, |sum, (options, &setting)| Some(sum + options[setting]?))
    }

    /// The best schedule within the bound that never switches; of equals, the highest.
    pub fn best_single(&self) -> Option<Vec<usize>> {
        let fitting = (0..self.settings.len()).rev().filter_map(|setting| {
            let schedule = vec![setting; self.options.len()];
            let spent = self.spent(&schedule).filter(|spent| spent.delay <= self.max_delay)?;
            Some((spent.energy_j, schedule))
        });
        fitting.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, schedule)| schedule)
    }
}

/// The one from the step's end back to its start included.
pub fn switches(schedule: &[usize]) -> usize {
    schedule.iter().zip(schedule.iter().cycle().skip(1)).filter(|(a, b)| a != b).count()
}
