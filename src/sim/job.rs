//! A simulated job, as data: a list of tasks for the GPU. Training, phases, serving and a shaped
//! load differ only in what that list says.

use std::rc::Rc;
use std::time::Duration;

use jetgov_core::types::{Completion, Cost, Job, Joules, Setting, Shape};

use super::{Batching, CostTable};
use crate::dataset::Curve;

/// A job's noise is stated for this much of its work.
pub const NOISE_SPAN_S: f64 = 2.25;
pub const WANDER_SPAN_S: f64 = 2.0;

#[derive(Clone, Debug)]
pub struct SimJob {
    /// What it reports at its start.
    pub description: Job,
    /// They run one after another, and the list `rounds` times.
    pub tasks: Rc<[Task]>,
    pub rounds: u64,
    /// The standard deviation of its own time, as a share.
    pub noise: f64,
    /// What its power is multiplied by in each [`WANDER_SPAN_S`] from its start, over and over.
    pub wander: Rc<[f64]>,
    /// It tells of each request's arrival, and not only of its end.
    pub announces: bool,
    /// A language-model server makes its tasks as it goes. The list then only gives the clocks.
    pub batching: Option<Batching>,
}

#[derive(Clone, Debug)]
pub struct Task {
    pub costs: Rc<CostTable>,
    pub extent: Extent,
    /// Scales its power above idle.
    pub weight: f64,
    pub arrival: Arrival,
    /// Reported as it begins.
    pub phase: Option<&'static str>,
    /// Reported with its own time as it ends, before its `ending`.
    pub pass: Option<Shape>,
    pub ending: Ending,
}

#[derive(Clone, Copy, Debug)]
pub enum Extent {
    /// A multiple of the work that its costs are for.
    Work(f64),
    /// However much work fits into this time.
    Time(Duration),
}

#[derive(Clone, Copy, Debug)]
pub enum Arrival {
    /// When the task so many before it ends: with 4, four clients that each wait for their answer.
    After(usize),
    /// The task arrives this long after the job's start.
    At(Duration),
    /// The task takes the newest frame of a camera with this period, or waits for the next one.
    Camera(Duration),
}

/// What the job reports when a task ends.
#[derive(Clone, Copy, Debug)]
pub enum Ending {
    Nothing,
    Step {
        tokens: u64,
    },
    /// A step that does not say its tokens.
    BareStep,
    Frame,
    /// What follows is not training.
    Pause,
    /// The job reports a request, with what it tells besides its latency.
    Request(Completion),
}

impl Task {
    /// Work that follows the task before it, and reports nothing.
    pub fn new(costs: Rc<CostTable>) -> Self {
        Self {
            costs,
            extent: Extent::Work(1.0),
            weight: 1.0,
            arrival: Arrival::After(1),
            phase: None,
            pass: None,
            ending: Ending::Nothing,
        }
    }
}

impl SimJob {
    /// Makes a job that goes once through `tasks`, without noise.
    pub fn of(tasks: impl IntoIterator<Item = Task>) -> Self {
        let tasks = tasks.into_iter().collect();
        Self {
            description: Job::default(),
            tasks,
            rounds: 1,
            noise: 0.0,
            wander: [1.0].into(),
            announces: false,
            batching: None,
        }
    }

    pub fn batched(batching: Batching) -> Self {
        let tasks = [Task::new(batching.decode.clone())];
        Self { rounds: 0, batching: Some(batching), ..Self::of(tasks) }
    }

    /// Makes a job of even steps that cost what `curve` says.
    pub fn training(curve: &Curve, steps: u64) -> Self {
        let features = curve.features;
        let rows = features.batch_size.unwrap_or(32);
        let length = features.seq_len.unwrap_or(128);
        let ending = Ending::Step { tokens: rows.saturating_mul(length) };
        Self {
            description: Job { features, labels: curve.labels.clone(), ..Job::default() },
            rounds: steps,
            noise: 0.003,
            ..Self::of([Task { ending, ..Task::new(CostTable::of(curve).into()) }])
        }
    }

    /// The truth about one round of its work.
    pub fn cost(&self, setting: Setting) -> Cost {
        let cost = |task: &Task| {
            let whole = task.costs.cost(setting);
            let size = match task.extent {
                Extent::Work(size) => size,
                Extent::Time(time) => time.as_secs_f64() / whole.time_s,
            };
            Cost { time_s: whole.time_s * size, energy_j: Joules(whole.energy_j.0 * size) }
        };
        self.tasks.iter().map(cost).sum()
    }

    pub fn energy_per_token(&self, setting: Setting) -> Joules {
        let tokens = self.tasks.iter().map(|task| match task.ending {
            Ending::Step { tokens } => tokens as f64,
            _ => 0.0,
        });
        Joules(self.cost(setting).energy_j.0 / tokens.sum::<f64>())
    }
}
