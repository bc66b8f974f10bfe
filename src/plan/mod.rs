//! Chooses a setting for each phase of a step: the least energy within a bound on the slowdown.

mod beam;
mod lagrangian;
mod problem;
mod search;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::{Context, Result};
use jetgov_core::model::{Clocks, Schedule};
use jetgov_core::types::{Cost, Joules, Percent, Platform, Setting};
use jetgov_daemon::text::listed;
use problem::{Problem, switches};
use search::Solution;
use serde::Serialize;

use crate::dataset::{Phase, Profile};

#[derive(Clone, Copy, Debug)]
pub struct SolverOptions {
    pub max_slowdown: Percent,
    pub switch_time: Duration,
    /// By default a switch draws the step's mean power at the top clock.
    pub switch_energy_j: Option<Joules>,
}

#[derive(Debug, Serialize)]
pub struct Plan {
    #[serde(flatten)]
    pub best: StepOutcome,
    /// This is `None` if no setting of all the phases keeps the bound.
    pub single_clock: Option<SingleClock>,
    pub free_switching: StepOutcome,
    /// The baseline.
    pub top_clock: Cost,
    pub max_slowdown_pct: f64,
    #[serde(skip)]
    max_slowdown: Percent,
    pub switch_cost: Cost,
    #[serde(flatten)]
    pub platform: Platform,
    #[serde(skip)]
    pub warnings: Vec<String>,
}

/// What one step takes, against the top clock.
#[derive(Debug, Serialize)]
pub struct StepTotals {
    pub saving_pct: f64,
    pub slowdown_pct: f64,
    #[serde(flatten)]
    pub cost: Cost,
}

#[derive(Debug, Serialize)]
pub struct SingleClock {
    #[serde(flatten)]
    pub clocks: Clocks,
    #[serde(flatten)]
    pub totals: StepTotals,
}

#[derive(Debug, Serialize)]
pub struct StepOutcome {
    #[serde(flatten)]
    pub totals: StepTotals,
    /// How many points of saving a better schedule could add at most.
    pub gap_pct: f64,
    pub switches: usize,
    pub schedule: Vec<Planned>,
}

#[derive(Debug, Serialize)]
pub struct Planned {
    pub phase: String,
    pub count: u64,
    #[serde(flatten)]
    pub clocks: Clocks,
    /// Of all its runs, without switches.
    #[serde(flatten)]
    pub cost: Cost,
}

impl Plan {
    pub fn of(profile: &Profile, options: SolverOptions) -> Result<Self> {
        Self::with_effort(profile, options, search::EFFORT)
    }

    fn with_effort(profile: &Profile, options: SolverOptions, effort: usize) -> Result<Self> {
        let phases = &profile.phases;
        let free = Problem::new(phases, options.max_slowdown)?;
        let time_s = options.switch_time.as_secs_f64();
        let at_top_power = Joules(time_s * free.top.energy_j.0 / free.top.time_s);
        let switch_cost =
            Cost { time_s, energy_j: options.switch_energy_j.unwrap_or(at_top_power) };
        let charged = free.with_switch(switch_cost);

        let untopped = lacking_top(phases, &free);
        let single = free.best_single();
        let best = search::solve(&charged, single.clone(), effort).with_context(|| {
            format!(
                "no schedule is within {}, because of the switches around the phases that lack \
                 the top clock ({untopped}); measure them at it, or raise --max-slowdown",
                options.max_slowdown
            )
        })?;
        let unhindered = (charged.switch != free.switch)
            .then(|| search::solve(&free, Some(best.schedule.clone()), effort))
            .flatten();
        let warning = (!untopped.is_empty()).then(|| {
            format!(
                "the baseline takes each phase's highest clock, since some lack the top one \
                 ({untopped}); check their names, or measure them at it"
            )
        });
        Ok(Self {
            best: StepOutcome::of(&best, &charged, phases),
            single_clock: single.map(|schedule| SingleClock {
                clocks: Clocks::of(free.settings[schedule[0]]),
                totals: StepTotals::of(&schedule, &free),
            }),
            free_switching: StepOutcome::of(unhindered.as_ref().unwrap_or(&best), &free, phases),
            top_clock: free.top,
            max_slowdown_pct: options.max_slowdown.pct(),
            max_slowdown: options.max_slowdown,
            switch_cost,
            platform: profile.platform.clone(),
            warnings: Vec::from_iter(warning),
        })
    }

    pub fn schedule(&self) -> Schedule {
        let phases = self.best.schedule.iter().map(|phase| (phase.phase.clone(), phase.clocks));
        let single_clock = self.single_clock.as_ref().map(|single| single.clocks);
        Schedule::new(phases, single_clock, self.max_slowdown)
    }
}

/// The names of the phases that were not measured at the profile's highest setting.
fn lacking_top(phases: &[Phase], problem: &Problem) -> String {
    let lacks = |phase: &&Phase| phase.costs.keys().next_back() != problem.settings.last();
    listed(phases.iter().filter(lacks).map(|phase| &phase.name))
}

impl StepTotals {
    fn of(schedule: &[usize], problem: &Problem) -> Self {
        let spent = problem.spent(schedule).expect("a schedule uses only measured settings");
        Self {
            saving_pct: 100.0 * (1.0 - spent.energy_j / problem.top.energy_j.0),
            slowdown_pct: problem.slowdown_pct(spent.delay),
            cost: problem.cost(spent),
        }
    }
}

impl StepOutcome {
    fn of(Solution { schedule, gap_j }: &Solution, problem: &Problem, phases: &[Phase]) -> Self {
        let planned = |(phase, setting): (&Phase, Setting)| Planned {
            phase: phase.name.clone(),
            count: phase.count,
            clocks: Clocks::of(setting),
            cost: phase.costs[&setting],
        };
        let settings = schedule.iter().map(|&setting| problem.settings[setting]);
        Self {
            totals: StepTotals::of(schedule, problem),
            gap_pct: 100.0 * gap_j / problem.top.energy_j.0,
            switches: switches(schedule),
            schedule: phases.iter().zip(settings).map(planned).collect(),
        }
    }
}
