//! The one simulator: a job, a board and the engine that ships, in virtual time.

mod batcher;
mod board;
mod clocks;
mod costs;
mod job;
mod physics;
mod playback;
mod runtime;

use std::time::Duration;

use jetgov_core::governor::Options;
use jetgov_core::outcome::Notice;
use jetgov_core::types::{Hertz, Joules, Knob, LeaseId, Limits, Platform, Watts};
use jetgov_daemon::actuator::{Actuator, InProcessStore};
use jetgov_daemon::board::modules::JETSON_SENSOR_LAG;
use jetgov_daemon::board::{Control, DeviceInfo, PowerMode};
use jetgov_daemon::engine::Engine;

pub use self::batcher::{Batching, Prompt};
pub use self::board::{KernelLimits, SimulatedBoard};
use self::clocks::RunningClocks;
pub use self::costs::CostTable;
pub use self::job::{Arrival, Ending, Extent, NOISE_SPAN_S, SimJob, Task, WANDER_SPAN_S};
pub use self::physics::{Incident, IncidentKind, Physics, StockModel, gaussian};
pub use self::playback::FinishedTask;
use self::playback::Playback;
use crate::dataset::Curve;

/// The lease of the simulator's own job.
pub const LEASE: LeaseId = LeaseId(0);
/// Far more steps than any sweep or search takes.
pub const ENOUGH_STEPS: u64 = 50_000;

pub struct Simulator {
    pub engine: Engine<SimulatedBoard, InProcessStore>,
    /// What each run plays.
    pub job: SimJob,
    pub incidents: Vec<Incident>,
    /// The notices that no one has taken yet.
    pub notices: Vec<(LeaseId, Notice)>,
    /// The truth: each task of every run, and all the energy, idling included.
    pub finished: Vec<FinishedTask>,
    pub energy_j: Joules,
    now: Duration,
    playback: Option<Playback>,
    clocks: RunningClocks,
    idle_since: Duration,
    random: fastrand::Rng,
}

impl Simulator {
    /// The board offers the clocks that the job's first task has costs for.
    pub fn new(platform: &Platform, physics: Physics, job: SimJob, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let device = device(platform, &job.tasks[0].costs);
        let mut board = SimulatedBoard::new(device, physics, random.u64(..));
        board.draw(Watts(physics.powered_down_w), Duration::from_secs(60));
        Self {
            engine: Engine::new(
                Actuator::new(board, InProcessStore::default()),
                Options::default(),
            ),
            job,
            incidents: Vec::new(),
            notices: Vec::new(),
            finished: Vec::new(),
            energy_j: Joules(0.0),
            now: Duration::ZERO,
            playback: None,
            clocks: RunningClocks::default(),
            idle_since: Duration::ZERO,
            random,
        }
    }

    /// Replays a measured curve as a training job.
    pub fn replay(curve: &Curve, steps: u64, seed: u64) -> Self {
        Self::new(&curve.platform, Physics::ORIN, SimJob::training(curve, steps), seed)
    }

    pub fn now(&self) -> Duration {
        self.now
    }

    pub fn board(&mut self) -> &mut SimulatedBoard {
        &mut self.engine.actuator.board
    }

    /// How often the clocks have changed.
    pub fn switches(&self) -> u64 {
        self.clocks.switches
    }

    /// The GPU's, where it is known: the limits take a moment to act.
    pub fn running_clock(&self) -> Option<Hertz> {
        self.clocks.in_force.gpu_hz
    }

    pub fn tick_engine(&mut self) {
        self.notices.extend(self.engine.tick(self.now));
    }

    /// Lets time pass up to `until`, or until the job or the engine has something new to say.
    pub fn advance(&mut self, until: Duration) {
        let told = self.notices.len();
        let was_over = self.playback.as_ref().is_none_or(Playback::is_over);
        loop {
            let board = &mut self.engine.actuator.board;
            board.undergo(&mut self.incidents, self.now);
            self.clocks.follow(self.now, board);
            let setting = self.clocks.in_force;
            let mut has_news = self.notices.len() > told;
            if let Some(playback) = &mut self.playback {
                // A step's end is heard before the next begins, which may then be at another clock.
                if playback.events.is_empty() {
                    playback.begin_due(self.now, setting, &self.finished, &mut self.random);
                }
                has_news |= !playback.events.is_empty() || playback.is_over() != was_over;
            }
            if has_news || self.now >= until {
                return;
            }
            let power_down = self.idle_since + board.physics.power_down_after;
            let changes = [
                self.engine.next_wake(),
                self.clocks.next_change(),
                self.playback.as_ref().and_then(|playback| playback.next_change(self.now, setting)),
                (power_down > self.now).then_some(power_down),
            ];
            let next = changes.into_iter().flatten().fold(until, Duration::min);
            self.pass(next.saturating_sub(self.now));
            let has_events = self.playback.as_ref().is_some_and(|job| !job.events.is_empty());
            if !has_events && self.engine.next_wake().is_some_and(|due| due <= self.now) {
                self.tick_engine();
            }
        }
    }

    fn pass(&mut self, time: Duration) {
        let load = self.playback.as_ref().and_then(Playback::load);
        let Physics { idle_w, stock, .. } = self.board().physics;
        let mut busy_share = 1.0;
        if stock != StockModel::Measured
            && let Some(playback) = &self.playback
        {
            busy_share = playback.busy_share(self.clocks.in_force);
        }
        let busy_power = self.playback.as_mut().and_then(|playback| {
            playback.work(time, self.clocks.in_force, idle_w, &mut self.finished)
        });
        let power = busy_power.unwrap_or_else(|| self.idle_power());
        self.board().load = busy_share * load.unwrap_or(0.0);
        let is_free = stock != StockModel::Measured && self.board().pinned(Knob::Gpu).is_none();
        self.board().stock_hz = self.clocks.in_force.gpu_hz.filter(|_| is_free);
        self.board().draw(power, time);
        self.board().counted_j.iter_mut().for_each(|counted_j| *counted_j += power * time);
        self.energy_j += power * time;
        self.now += time;
        if busy_power.is_some() {
            self.idle_since = self.now;
            self.clocks.count_busy(time.mul_f64(busy_share * load.map_or(1.0, f64::ceil)));
        }
    }

    fn idle_power(&self) -> Watts {
        let board @ SimulatedBoard { physics, device, .. } = &self.engine.actuator.board;
        if self.now >= self.idle_since + physics.power_down_after {
            return Watts(physics.powered_down_w);
        }
        let table = &device.gpu().clocks;
        let is_free = physics.stock == StockModel::Measured && board.cap().is_some();
        let clock = self.clocks.in_force.gpu_hz.filter(|_| !is_free);
        let step = table.partition_point(|lower| Some(*lower) < clock);
        let height = step as f64 / (table.len() - 1).max(1) as f64;
        Watts(physics.idle_w + physics.idle_top_clock_w * (physics.idle_rise)(height))
    }
}

fn device(platform: &Platform, costs: &CostTable) -> DeviceInfo {
    let control = |knob: Knob| {
        let clocks = costs.clocks(knob);
        let mode_limits = Some(Limits { min: *clocks.first()?, max: *clocks.last()? });
        Some(Control { knob, id: knob.to_string(), clocks, mode_limits })
    };
    let Platform { board, power_mode, mut rails } = platform.clone();
    if rails.is_empty() {
        rails.push("VDD_IN".to_owned());
    }
    DeviceInfo {
        // The prefix keeps simulated rows from ever pooling with measured ones.
        name: Some(format!("virtual-{}", board.as_deref().unwrap_or("board"))),
        power_mode: power_mode.map(|name| PowerMode { id: 0, name, maxn_id: None }),
        controls: Knob::ALL.into_iter().filter_map(control).collect(),
        module_rails: Ok(rails.clone()),
        rails,
        // What a Jetson says of itself, whatever the physics are.
        sensor_lag: JETSON_SENSOR_LAG,
        is_card: false,
        quirks: Vec::new(),
    }
}
