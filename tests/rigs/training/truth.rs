//! What a simulated run really cost, and what the same work would have at any other setting.

use std::time::Duration;

use jetgov::dataset::Curve;
use jetgov::sim::{Extent, FinishedTask, Simulator, Task};
use jetgov_core::types::{Cost, Gain, Joules, Setting};

#[derive(Clone)]
pub struct Truth {
    tasks: Vec<(Task, FinishedTask)>,
    idle_w: f64,
}

impl Truth {
    /// Of the one run whose tasks `sim` has kept.
    pub fn of(sim: &Simulator) -> Self {
        let tasks = sim.job.tasks.iter().cloned().cycle().zip(sim.finished.iter().copied());
        Self { tasks: tasks.collect(), idle_w: sim.engine.actuator.board.physics.idle_w }
    }

    /// Of the work that began so long after the job did, or later.
    pub fn from(&self, time_s: f64) -> Self {
        let start = self.tasks[0].1.arrived + Duration::from_secs_f64(time_s);
        self.only(|_, finished| finished.arrived >= start)
    }

    pub fn only(&self, wanted: impl Fn(&Task, &FinishedTask) -> bool) -> Self {
        let tasks = self.tasks.iter().filter(|(task, finished)| wanted(task, finished));
        Self { tasks: tasks.cloned().collect(), idle_w: self.idle_w }
    }

    /// Without pauses and the cold start.
    pub fn training(&self) -> Self {
        self.only(|task, _| task.pass.is_some() && matches!(task.extent, Extent::Work(1.0)))
    }

    pub fn paused_s(&self) -> f64 {
        self.only(|task, _| task.pass.is_none()).spent().time_s
    }

    pub fn passes(&self) -> usize {
        self.tasks.len()
    }

    /// The worst error of `curve`'s energies in percent, and the share that their margins hold. Work
    /// has no unit of its own, so the curve's mean level is taken as right.
    pub fn errors_of(&self, curve: &Curve) -> (f64, f64) {
        let points = Vec::from_iter(curve.gpu_settings());
        let ratios =
            Vec::from_iter(points.iter().map(|(at, point)| point.energy_j / self.at(*at).energy_j));
        let level = ratios.iter().sum::<f64>() / ratios.len() as f64;
        let errors = ratios.iter().map(|ratio| 100.0 * (ratio / level - 1.0).abs());
        let held = errors
            .clone()
            .zip(&points)
            .filter(|(error, (_, point))| Some(*error) <= point.margin_pct);
        (errors.fold(0.0, f64::max), held.count() as f64 / points.len() as f64)
    }

    pub fn tokens(&self) -> u64 {
        self.tasks.iter().filter_map(|(task, _)| task.pass?.tokens).sum()
    }

    pub fn spent(&self) -> Cost {
        let cost = |(_, task): &(Task, FinishedTask)| Cost {
            time_s: (task.ended - task.arrived).as_secs_f64(),
            energy_j: task.energy_j,
        };
        self.tasks.iter().map(cost).sum()
    }

    pub fn at(&self, setting: Setting) -> Cost {
        let cost = |(task, finished): &(Task, FinishedTask)| {
            let whole = task.costs.cost(setting);
            let time_s = match task.extent {
                Extent::Work(size) => size * whole.time_s * finished.time_factor,
                Extent::Time(time) => time.as_secs_f64(),
            };
            let busy_w = whole.power().0 * finished.power_factor;
            let power_w = self.idle_w + task.weight * (busy_w - self.idle_w);
            Cost { time_s, energy_j: Joules(power_w * time_s) }
        };
        self.tasks.iter().map(cost).sum()
    }

    pub fn top(&self) -> Cost {
        self.at(self.tasks[0].0.costs.top)
    }

    pub fn stock(&self) -> Cost {
        self.at(Setting::default())
    }

    /// The least energy among the settings, the stock governor included, that keep the bound.
    pub fn best(&self, bound_pct: f64) -> (Setting, Cost) {
        let limit_s = self.top().time_s * (1.0 + bound_pct / 100.0);
        let all = self.tasks[0].0.costs.settings().map(|setting| (setting, self.at(setting)));
        let within = all.filter(|(_, cost)| cost.time_s <= limit_s);
        within.min_by(|a, b| a.1.energy_j.0.total_cmp(&b.1.energy_j.0)).unwrap()
    }

    /// The least energy within `limit_s`, with the work split between any two settings.
    pub fn least_within(&self, limit_s: f64) -> Joules {
        let all = Vec::from_iter(self.tasks[0].0.costs.settings().map(|setting| self.at(setting)));
        let mixed = |fast: &Cost, slow: &Cost| {
            let share = ((limit_s - fast.time_s) / (slow.time_s - fast.time_s)).clamp(0.0, 1.0);
            let share = if slow.time_s <= limit_s { 1.0 } else { share };
            fast.energy_j.0 + share * (slow.energy_j - fast.energy_j).0
        };
        let fast = all.iter().filter(|cost| cost.time_s <= limit_s);
        Joules(
            fast.flat_map(|fast| all.iter().map(move |slow| mixed(fast, slow)))
                .fold(f64::MAX, f64::min),
        )
    }

    pub fn regret_pct(&self) -> f64 {
        100.0 * (self.spent().energy_j / self.best(f64::INFINITY).1.energy_j - 1.0)
    }

    pub fn regret_pct_of(&self, setting: Setting) -> f64 {
        100.0 * (self.at(setting).energy_j / self.best(f64::INFINITY).1.energy_j - 1.0)
    }

    pub fn against(&self, baseline: Cost) -> Gain {
        let spent = self.spent();
        Gain::of_ratios(spent.energy_j / baseline.energy_j, Some(spent.time_s / baseline.time_s))
    }

    pub fn slowdown_pct(&self) -> f64 {
        100.0 * (self.spent().time_s / self.top().time_s - 1.0)
    }
}
