//! Inference loops on a curve of one frame's cost, drawn at random. The CPU's part of a frame, the
//! camera's rate, the idle power and the sensor are made up here.

use std::rc::Rc;
use std::time::Duration;

use jetgov::dataset::Curve;
use jetgov::sim::{Arrival, CostTable, Ending, Extent, Physics, SimJob, Simulator, Task};
use jetgov_core::governor::Options;
use jetgov_core::outcome::RunRecord;
use jetgov_core::types::{Cost, Hertz, Platform, Setting};

use super::serving::PHYSICS;
use super::training::{govern, made_up_wander};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pipeline {
    /// The GPU always has the next frame, as under trtexec.
    Saturated,
    /// The CPU prepares each frame, and only then does the GPU work.
    Sequential,
    /// The same, on the newest frame of a camera that the top clock keeps up with.
    Camera,
}

#[derive(Clone)]
pub struct FrameLoop {
    pub job: SimJob,
    pub physics: Physics,
    pub platform: Platform,
    /// The camera's, if there is one.
    pub period: Option<Duration>,
    pub clocks: Vec<Hertz>,
    seed: u64,
}

/// What a run really cost for each frame.
pub struct FrameRun {
    pub record: RunRecord,
    pub joules: f64,
    pub time_s: f64,
    pub dropped_pct: f64,
}

impl FrameLoop {
    /// The loop takes about `length_s` at the top clock.
    pub fn drawn(curve: &Curve, pipeline: Pipeline, length_s: f64, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed ^ 0xf4a3e);
        let mut between = |low: f64, high: f64| low + (high - low) * random.f64();
        let cost = |(clock, point): (&Hertz, &jetgov::dataset::Point)| {
            let time_s = point.time_s.expect("a curve of frames has times");
            (Setting::gpu(Some(*clock)), Cost { time_s, energy_j: point.energy_j })
        };
        let costs = Rc::new(CostTable::new(curve.points.iter().map(cost).collect()));
        let least_w = costs.settings().map(|it| costs.cost(it).power().0).fold(f64::MAX, f64::min);
        let (top, idle_w) = (costs.cost(costs.top), least_w * between(0.55, 0.8));
        let physics = Physics {
            sensor_lag_s: between(0.2, 0.8),
            sensor_step_w: top.power().0 * between(0.003, 0.015),
            sensor_noise_w: top.power().0 * 0.005,
            switch_latency: Duration::from_secs_f64(between(0.001, 0.025)),
            idle_w,
            powered_down_w: idle_w,
            idle_top_clock_w: idle_w * between(0.05, 0.4),
            ..PHYSICS
        };
        let infer = Task { ending: Ending::Frame, ..Task::new(costs.clone()) };
        let cpu_s = match pipeline {
            Pipeline::Saturated => 0.0,
            Pipeline::Sequential => top.time_s * between(0.5, 4.0),
            Pipeline::Camera => top.time_s * between(0.1, 1.0),
        };
        let period_s =
            (pipeline == Pipeline::Camera).then(|| (cpu_s + top.time_s) * between(1.15, 3.0));
        let period = period_s.map(Duration::from_secs_f64);
        let prepare = Task {
            weight: 0.0,
            extent: Extent::Time(Duration::from_secs_f64(cpu_s)),
            arrival: period.map_or(Arrival::After(1), Arrival::Camera),
            ..Task::new(costs)
        };
        let tasks = (cpu_s > 0.0).then_some(prepare).into_iter().chain([infer]);
        let job = SimJob {
            rounds: (length_s / period_s.unwrap_or(cpu_s + top.time_s)) as u64,
            // A frame's time varies by 1 to 5%.
            noise: between(0.01, 0.05) * (top.time_s / jetgov::sim::NOISE_SPAN_S).sqrt(),
            wander: made_up_wander(seed).into(),
            ..SimJob::of(tasks)
        };
        let clocks = curve.points.keys().copied().collect();
        Self { job, physics, platform: curve.platform.clone(), period, clocks, seed }
    }

    pub fn simulator(&self) -> Simulator {
        Simulator::new(&self.platform, self.physics, self.job.clone(), self.seed)
    }

    pub fn run(&self, options: Options) -> FrameRun {
        let mut sim = self.simulator();
        let (record, _) = govern(&mut sim, options);
        let frames = self.job.rounds as f64;
        let time_s = sim.now().as_secs_f64() / frames;
        let kept = self.period.map_or(1.0, |period| (period.as_secs_f64() / time_s).min(1.0));
        FrameRun {
            record,
            joules: sim.energy_j.0 / frames,
            time_s,
            dropped_pct: 100.0 * (1.0 - kept),
        }
    }

    pub fn under_stock(&self) -> FrameRun {
        self.run(Options { only_measures: true, ..Options::default() })
    }

    pub fn at(&self, clock: Hertz) -> FrameRun {
        self.run(Options { fixed_hz: Some(clock), ..Options::default() })
    }

    /// The most that any of the `fixed` runs saves. A free loop may share its frames between two.
    pub fn best_saving_pct(&self, fixed: &[FrameRun], stock: &FrameRun) -> f64 {
        let all = || fixed.iter().chain([stock]);
        let limit_s = stock.time_s / 0.95;
        let mixed = |fast: &FrameRun, slow: &FrameRun| {
            let is_mixable = self.period.is_none() && slow.time_s > limit_s;
            let share = if is_mixable {
                (limit_s - fast.time_s) / (slow.time_s - fast.time_s)
            } else {
                0.0
            };
            share * slow.saving_pct(stock) + (1.0 - share) * fast.saving_pct(stock)
        };
        let usable = all().filter(|run| self.keeps_rate(run, stock));
        usable.flat_map(|fast| all().map(move |slow| mixed(fast, slow))).fold(0.0, f64::max)
    }

    /// Whether `run` has kept as much of the `stock` governor's rate as it must.
    pub fn keeps_rate(&self, run: &FrameRun, stock: &FrameRun) -> bool {
        match self.period {
            Some(_) => run.dropped_pct <= stock.dropped_pct + 0.5,
            None => 0.95 * run.time_s <= stock.time_s,
        }
    }
}

impl FrameRun {
    pub fn saving_pct(&self, baseline: &Self) -> f64 {
        100.0 * (1.0 - self.joules / baseline.joules)
    }
}
