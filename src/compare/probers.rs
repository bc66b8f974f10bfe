//! Directs a replayed job until a search has chosen its setting.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use jetgov_core::governor::{LeaseSpec, Options};
use jetgov_core::outcome::{Notice, Visit};
use jetgov_core::policy::sweep;
use jetgov_core::search::Timing;
use jetgov_core::types::{Capabilities, Goal, JobEvent, Joules, Setting};

use crate::job::{Action, Experiment};
use crate::sim::CostTable;

/// jetgov's refinement, as `run` asks for it.
pub struct UntilSettled {
    options: Options,
    /// It goes on checking its choice, and is given this long at least.
    least: Duration,
    now: Duration,
    pub settled_at: Option<Duration>,
}

impl UntilSettled {
    pub fn new(options: Options, least: Duration) -> Self {
        Self { options, least, now: Duration::ZERO, settled_at: None }
    }
}

impl Experiment for UntilSettled {
    fn spec(&self) -> LeaseSpec {
        LeaseSpec::govern(self.options.clone())
    }

    fn on_notice(&mut self, notice: Notice) -> Result<Action> {
        if matches!(notice, Notice::Chose(choice) if choice.settings_measured().is_some()) {
            self.settled_at.get_or_insert(self.now);
        }
        Ok(Action::CarryOn)
    }

    fn on_job(&mut self, since_start: Duration, _: Option<&JobEvent>) -> Result<Action> {
        self.now = since_start;
        let is_over = self.settled_at.is_some() && since_start >= self.least;
        Ok(if is_over { Action::EndJob } else { Action::CarryOn })
    }
}

/// The baseline, after Zeus's optimizer: each clock from the top down, with 10 steps of warm-up
/// and 40 measured.
pub struct Exhaustive {
    costs: Rc<CostTable>,
    goal: Goal,
    /// The last is being measured.
    left: Vec<Setting>,
    /// Energy and time of one token, or else of one pass.
    measured: Vec<(Setting, Joules, f64)>,
    /// The job then runs on at the choice.
    pub keeps_running: bool,
}

impl Exhaustive {
    pub fn new(capabilities: &Capabilities, costs: Rc<CostTable>, goal: Goal) -> Self {
        let left =
            sweep::settings(capabilities).into_iter().filter(|setting| setting.gpu_hz.is_some());
        Self { costs, goal, left: left.collect(), measured: Vec::new(), keeps_running: false }
    }

    /// The setting, and how many were measured.
    pub fn choice(&self) -> Option<(Setting, usize)> {
        let (.., top_s) = self.measured.first()?;
        let limit_s = self.goal.time_limit().map_or(f64::MAX, |limit| top_s * limit);
        let within = self.measured.iter().filter(|(.., time_s)| *time_s <= limit_s);
        let costs = within.map(|(setting, energy_j, time_s)| {
            (self.goal.objective.cost(*energy_j, *time_s), *setting)
        });
        costs.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, setting)| (setting, self.measured.len()))
    }
}

impl Experiment for Exhaustive {
    fn spec(&self) -> LeaseSpec {
        let Some(&setting) = self.left.last() else {
            return LeaseSpec::Hold(self.choice().map_or(Setting::STOCK, |(setting, _)| setting));
        };
        let step = Duration::from_secs_f64(self.costs.cost(setting).time_s);
        // The first step only starts the clock.
        let timing =
            Timing { settle: Some(step.mul_f64(8.5)), window: step * 40, whole_steps: false };
        LeaseSpec::Sweep { visits: vec![Visit::new(setting, 1)], timing }
    }

    fn on_notice(&mut self, notice: Notice) -> Result<Action> {
        let Notice::Measured(visit, measurement) = notice else { return Ok(Action::CarryOn) };
        let steps = measurement.tokens.unwrap_or(measurement.passes) as f64;
        let per_step =
            |energy: Joules| (visit.setting, Joules(energy.0 / steps), measurement.time_s / steps);
        self.measured.extend(measurement.energy_j.map(per_step));
        self.left.pop();
        Ok(if self.left.is_empty() && !self.keeps_running {
            Action::EndJob
        } else {
            Action::Respecify
        })
    }
}
