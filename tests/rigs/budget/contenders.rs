//! Four ways to stay under a budget, and their score on the true power.

use std::time::Duration;

use jetgov::job::Runtime;
use jetgov::sim::{FinishedTask, LEASE, Physics, SimJob, Simulator};
use jetgov_core::governor::{LeaseSpec, Options};
use jetgov_core::types::{Hertz, Limit, Limits, Platform, SensorLag, Watts};
use jetgov_daemon::board::Board;
use jetgov_daemon::engine::Request;

use super::load::{Load, TICK_S};
use crate::rigs::{play, send};

const TICK: Duration = Duration::from_millis(10);
/// jetgov reads a Jetson's load only so often, to let the GPU sleep.
pub const LOAD_HOLD: Duration = Duration::from_millis(500);
const WINDOW_TICKS: usize = 100;
const UNCOUNTED_TICKS: usize = 500;
/// The share of windows that may be over the budget.
pub const TOLERATED: f64 = 0.01;

/// The step of the clock table in each tick.
pub type Steps = Vec<usize>;

#[derive(Clone, Copy, Debug)]
pub struct BudgetScore {
    /// The share of one-second windows over the budget. One starts at every tick.
    pub over: f64,
    /// The highest window, as a share of the budget.
    pub peak: f64,
    pub work: f64,
    pub switches_a_minute: f64,
}

impl BudgetScore {
    /// Once its work is a share of the oracle's.
    pub fn is_on_target(&self) -> bool {
        self.over <= TOLERATED && self.work >= super::ENOUGH
    }

    pub fn of(load: &Load, steps: &[usize]) -> Self {
        let counted = || load.moments.iter().zip(steps).skip(UNCOUNTED_TICKS);
        let mut sums = vec![0.0];
        counted()
            .for_each(|(moment, &step)| sums.push(sums[sums.len() - 1] + moment.power_w(step)));
        let share =
            |sums: &[f64]| (sums[WINDOW_TICKS] - sums[0]) / WINDOW_TICKS as f64 / load.budget_w;
        let windows: Vec<_> = sums.windows(WINDOW_TICKS + 1).map(share).collect();
        let switches = steps[UNCOUNTED_TICKS..].windows(2).filter(|pair| pair[0] != pair[1]);
        Self {
            over: windows.iter().filter(|share| **share > 1.0).count() as f64
                / windows.len() as f64,
            peak: windows.iter().copied().fold(0.0, f64::max),
            work: counted().map(|(moment, &step)| moment.speed(step)).sum(),
            switches_a_minute: switches.count() as f64 * 60.0 / (sums.len() as f64 * TICK_S),
        }
    }
}

/// An AGX Orin's three module rails, each with its own noise.
pub fn start(load: &Load) -> Simulator {
    let rails = Vec::from(["VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"].map(String::from));
    let platform = Platform { rails, ..Platform::default() };
    let job = SimJob::of(load.moments.iter().map(|moment| moment.task(TICK)));
    let physics =
        Physics { sensor_lag_s: load.sensor_lag_s, load_hold: LOAD_HOLD, ..Physics::ORIN };
    let mut sim = Simulator::new(&platform, physics, job.clone(), load.seed);
    if load.states_lag {
        sim.engine.actuator.board.device.sensor_lag =
            SensorLag(Duration::from_secs_f64(load.sensor_lag_s));
    }
    sim.start_job(job).unwrap();
    sim
}

/// A switch within a tick counts from the next.
fn steps(sim: &Simulator, clocks: &[Hertz]) -> Steps {
    let step = |task: &FinishedTask| match task.setting.gpu_hz {
        Some(clock) => clocks.binary_search(&clock).unwrap(),
        None => clocks.len() - 1,
    };
    sim.finished.iter().map(step).collect()
}

/// The engine that ships, for a job that wants the top clock.
pub fn governed(load: &Load, clocks: &[Hertz]) -> Steps {
    let mut sim = start(load);
    let (fixed_hz, limits) =
        (clocks.last().copied(), Limit::PowerBudget(Watts(load.budget_w)).into());
    let options = Options { fixed_hz, limits, ..Options::default() };
    send(&mut sim, LEASE, Request::Open(LeaseSpec::govern(options)));
    play(&mut sim, TICK * load.moments.len() as u32, Some(LEASE));
    steps(&sim, clocks)
}

/// A plain PI controller on the readings, as often as jetgov reads them.
#[derive(Clone, Copy, Debug)]
pub struct Feedback {
    /// It aims at this share of the budget.
    pub aim: f64,
    /// Shares of the table for an error of the whole budget, and the same each second.
    pub proportional: f64,
    pub integral_per_s: f64,
}

impl Feedback {
    /// The best that `cargo bench --bench budget -- feedback` finds.
    pub const TUNED: Self = Self { aim: 0.95, proportional: 4.0, integral_per_s: 64.0 };

    pub fn steps(self, load: &Load, clocks: &[Hertz]) -> Steps {
        let mut sim = start(load);
        let mut integral = 1.0;
        while sim.finished.len() < load.moments.len() {
            let now = sim.now();
            let board = sim.board();
            let sample = board.read(now);
            let error = self.aim - board.device.module_power(&sample).unwrap().0 / load.budget_w;
            integral = f64::clamp(integral + self.integral_per_s * error * 5.0 * TICK_S, 0.0, 1.0);
            let height = (integral + self.proportional * error).clamp(0.0, 1.0);
            let step = (height * (clocks.len() - 1) as f64).round() as usize;
            board.requests[0].user = Limits::pin(clocks[step]);
            play(&mut sim, now + 5 * TICK, None);
        }
        steps(&sim, clocks)
    }
}

/// Knows the load, and at every tick takes the fastest clock at which its mean power fits.
pub fn oracle(load: &Load, clocks: &[Hertz]) -> Steps {
    let fastest = load.moments.iter().map(|moment| {
        (0..clocks.len()).rfind(|&step| moment.power_without_ripple_w(step) <= load.budget_w)
    });
    fastest.map(Option::unwrap_or_default).collect()
}

/// With hindsight, the fastest single clock that meets the target for windows.
pub fn best_fixed(load: &Load, clocks: &[Hertz]) -> Steps {
    let fixed = |step| vec![step; load.moments.len()];
    let is_safe = |step: &usize| BudgetScore::of(load, &fixed(*step)).over <= TOLERATED;
    fixed((0..clocks.len()).rfind(is_safe).unwrap_or_default())
}
