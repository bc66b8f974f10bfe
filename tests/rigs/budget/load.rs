//! The loads that a power budget is tried on. All are made up, from the shipped curves.

use std::f64::consts::TAU;
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use jetgov::dataset;
use jetgov::sim::{CostTable, Extent, Physics, Task};
use jetgov_core::types::{Cost, Hertz, Joules, Knob, Setting};

pub const TICK_S: f64 = 0.01;
const IDLE_W: f64 = Physics::ORIN.idle_w;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scenario {
    /// One job throughout.
    Steady,
    /// One job that swells and shrinks by 20%, in 40 to 80 s.
    Drifting,
    /// Another job, at 70 to 130% of its power, every 10 to 30 s.
    Changing,
    /// 4 to 12 s at 70 to 90%, then a burst of 1 to 4 s at 120 to 150%.
    Bursty,
    /// 5 to 15 s of work, then 1 to 3 s of rest.
    Pausing,
    /// Anything from 60 to 150%, anew every 0.3 to 1.5 s: about as fast as the sensor.
    Flickering,
}

pub const SCENARIOS: [Scenario; 6] = {
    use Scenario::*;
    [Steady, Drifting, Changing, Bursty, Pausing, Flickering]
};

/// One shipped curve: its power and its speed at each clock, against the top clock's.
pub struct LoadJob {
    costs: Rc<CostTable>,
    power_w: Vec<f64>,
    speed: Vec<f64>,
}

/// The AGX Orin's clocks, and every shipped curve as a job. A board's power rises with its clock in
/// its own way, so each curve's share of its top power is raised to a power that the seed draws.
pub fn jobs(seed: u64) -> (Vec<Hertz>, Vec<LoadJob>) {
    static TABLES: LazyLock<Vec<CostTable>> =
        LazyLock::new(|| dataset::shipped().iter().map(CostTable::of).collect());
    let steepness = 0.8 + fastrand::Rng::with_seed(seed ^ 0x57ee9).f64();
    let bent = |table: &CostTable| {
        let top_w = table.cost(table.top).power().0;
        let cost = |setting| {
            let cost = table.cost(setting);
            let share = (cost.power().0 - IDLE_W) / (top_w - IDLE_W);
            let power_w = IDLE_W + (top_w - IDLE_W) * share.powf(steepness);
            (setting, Cost { energy_j: Joules(power_w * cost.time_s), ..cost })
        };
        CostTable::new(table.settings().map(cost).collect())
    };
    let tables = Vec::from_iter(TABLES.iter().map(bent));
    let clocks = tables[0].clocks(Knob::Gpu);
    let job = |table: &CostTable| {
        let costs = Vec::from_iter(clocks.iter().map(|&at| table.cost(Setting::gpu(Some(at)))));
        LoadJob {
            costs: table.clone().into(),
            power_w: costs.iter().map(|cost| cost.power().0).collect(),
            speed: costs.iter().map(|cost| costs[costs.len() - 1].time_s / cost.time_s).collect(),
        }
    };
    let jobs = tables.iter().map(job).collect();
    (clocks, jobs)
}

/// The load during one tick. A `step` is a place in the table of clocks.
#[derive(Clone, Copy)]
pub struct Moment<'a> {
    job: &'a LoadJob,
    /// Scales the job's power above idle; 0 is rest.
    pub weight: f64,
    /// Scales it again, within a training step.
    ripple: f64,
}

impl Moment<'_> {
    pub fn task(&self, length: Duration) -> Task {
        let (extent, weight) = (Extent::Time(length), self.weight * self.ripple);
        Task { extent, weight, ..Task::new(self.job.costs.clone()) }
    }

    pub fn power_w(&self, step: usize) -> f64 {
        IDLE_W + self.ripple * self.weight * (self.job.power_w[step] - IDLE_W)
    }

    pub fn power_without_ripple_w(&self, step: usize) -> f64 {
        Self { ripple: 1.0, ..*self }.power_w(step)
    }

    pub fn speed(&self, step: usize) -> f64 {
        if self.weight > 0.0 { self.job.speed[step] } else { 0.0 }
    }
}

#[derive(Clone)]
pub struct Load<'a> {
    pub seed: u64,
    /// From 22 to 30 W, where the jobs draw 35 W at the top clock.
    pub budget_w: f64,
    pub sensor_lag_s: f64,
    /// The board tells jetgov that lag, as a card does. Otherwise it tells a Jetson's.
    pub states_lag: bool,
    pub moments: Vec<Moment<'a>>,
}

impl<'a> Load<'a> {
    /// Every load ripples by up to 10% either way, with a training step of 0.15 to 0.6 s.
    pub fn new(scenario: Scenario, jobs: &'a [LoadJob], seed: u64, length_s: f64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut between = |low: f64, high: f64| low + (high - low) * random.f64();
        let budget_w = between(22.0, 30.0);
        let (ripple, step_s, drift_s) =
            (between(0.0, 0.1), between(0.15, 0.6), between(40.0, 80.0));
        let mut job = &jobs[between(0.0, jobs.len() as f64) as usize];
        let (mut moments, mut is_second) = (Vec::new(), false);
        while (moments.len() as f64) < length_s / TICK_S {
            let (lasts_s, weight) = match scenario {
                Scenario::Steady | Scenario::Drifting => (length_s, 1.0),
                Scenario::Changing => {
                    job = &jobs[between(0.0, jobs.len() as f64) as usize];
                    (between(10.0, 30.0), between(0.7, 1.3))
                }
                Scenario::Bursty if is_second => (between(1.0, 4.0), between(1.2, 1.5)),
                Scenario::Bursty => (between(4.0, 12.0), between(0.7, 0.9)),
                Scenario::Pausing if is_second => (between(1.0, 3.0), 0.0),
                Scenario::Pausing => (between(5.0, 15.0), 1.0),
                Scenario::Flickering => (between(0.3, 1.5), between(0.6, 1.5)),
            };
            is_second = !is_second;
            let drift = if scenario == Scenario::Drifting { 0.2 } else { 0.0 };
            for _ in 0..(lasts_s / TICK_S) as usize {
                let time_s = moments.len() as f64 * TICK_S;
                let weight = weight * (1.0 + drift * (TAU * time_s / drift_s).sin());
                let ripple = 1.0 + ripple * (TAU * time_s / step_s).sin().signum();
                moments.push(Moment { job, weight, ripple });
            }
        }
        moments.truncate((length_s / TICK_S) as usize);
        let (least_s, most_s) = Physics::COVERED.sensor_lag_s.into_inner();
        Self { seed, budget_w, sensor_lag_s: between(least_s, most_s), states_lag: false, moments }
    }
}
