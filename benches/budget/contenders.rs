//! Four ways to stay under a budget, and their score on the true power.

use std::time::Duration;

use super::load::{Load, TICK_S};
use crate::board::simulated::Simulated;
use crate::board::{Board, Control, DeviceInfo};
use crate::policy::{LeaseId, LeaseSpec, Options};
use crate::service::journal::InProcessStore;
use crate::service::{Actuator, Engine, Request};
use crate::units::{Hertz, Knob, Watts};

const TICK: Duration = Duration::from_millis(10);
const WINDOW_TICKS: usize = 100;
const UNCOUNTED_TICKS: usize = 500;
/// The share of windows that may be over the budget.
pub const TOLERATED: f64 = 0.01;

/// The step of the clock table in each tick.
pub type Steps = Vec<usize>;

#[derive(Clone, Copy, Debug)]
pub struct Score {
    /// The share of one-second windows over the budget. One starts at every tick.
    pub over: f64,
    /// The highest window, as a share of the budget.
    pub peak: f64,
    pub work: f64,
    pub switches_a_minute: f64,
}

impl Score {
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
fn board(clocks: &[Hertz], seed: u64) -> Simulated {
    let mut gpu =
        Control { knob: Knob::Gpu, id: "gpu".into(), clocks: clocks.to_vec(), mode_limits: None };
    gpu.mode_limits = Some(gpu.full_range());
    let rails = Vec::from(["VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"].map(String::from));
    let module_rails = Ok(rails.clone());
    let device =
        DeviceInfo { name: None, power_mode: None, controls: vec![gpu], module_rails, rails };
    let mut board = Simulated::new(device, seed);
    board.draw(Watts(4.0), Duration::from_secs(60));
    board
}

/// The engine that ships, for a job that wants the top clock. A switch acts one tick late. The
/// sensor is `haste` times as quick as an Orin's.
pub fn jetgov(load: &Load, clocks: &[Hertz], haste: f64) -> Steps {
    let actuator = Actuator::new(board(clocks, load.seed), InProcessStore::default());
    let defaults = Options { power_budget_w: Some(Watts(load.budget_w)), ..Options::default() };
    let mut engine = Engine::new(actuator, defaults);
    let top = Options { fixed_hz: clocks.last().copied(), ..Options::default() };
    engine.submit(Duration::ZERO, LeaseId(0), Request::Open(LeaseSpec::govern(top)));
    let (mut now, mut step) = (Duration::ZERO, clocks.len() - 1);
    let play = load.moments.iter().map(|moment| {
        if engine.next_wake().is_some_and(|at| at <= now) {
            engine.tick(now);
        }
        let board = &mut engine.actuator.board;
        board.load = moment.weight.min(1.0);
        board.draw(Watts(moment.power_w(step)), TICK.mul_f64(haste));
        now += TICK;
        let pinned = clocks.binary_search(&board.pinned(Knob::Gpu).unwrap()).unwrap();
        std::mem::replace(&mut step, pinned)
    });
    play.collect()
}

/// Every 0.2 s: a step down if the reading is over the budget, and up if it is 10% under.
pub fn reactive(load: &Load, clocks: &[Hertz]) -> Steps {
    let (mut board, mut step) = (board(clocks, load.seed), clocks.len() - 1);
    let play = load.moments.iter().enumerate().map(|(tick, moment)| {
        if tick % 20 == 0 {
            let reading = board.read(Duration::ZERO);
            let share = board.device.module_power(&reading).unwrap().0 / load.budget_w;
            if share > 1.0 {
                step = step.saturating_sub(1);
            } else if share < 0.9 {
                step = (step + 1).min(clocks.len() - 1);
            }
        }
        board.draw(Watts(moment.power_w(step)), TICK);
        step
    });
    play.collect()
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
    let is_safe = |step: &usize| Score::of(load, &fixed(*step)).over <= TOLERATED;
    fixed((0..clocks.len()).rfind(is_safe).unwrap_or_default())
}
