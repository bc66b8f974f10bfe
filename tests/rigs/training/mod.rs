//! Training jobs as people run them, on a board whose physics are drawn at random.

mod batches;
mod daily;
mod truth;
mod world;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use jetgov::dataset::Curve;
use jetgov::experiment::Governed;
use jetgov::job::{JobRunner, Runtime};
use jetgov::sim::{CostTable, Ending, Extent, LEASE, SimJob, Simulator, Task};
use jetgov_core::governor::{LeaseSpec, Options};
use jetgov_core::outcome::RunRecord;
use jetgov_core::types::{Job, JobLength, Setting, Shape};

pub use self::batches::{ACCUMULATED, Batches, EVEN, GROUPED, KINDS, PADDED};
pub use self::daily::{FirstClocks, accumulate};
pub use self::truth::Truth;
pub use self::world::{Pauses, World, made_up_wander};

/// What the job says of its work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reports {
    /// As the hook does.
    Passes,
    /// As a client of release 62357de does.
    Steps,
    BareSteps,
}

#[derive(Clone)]
pub struct Training<'a> {
    pub curve: &'a Curve,
    pub batches: Batches,
    pub world: World,
    pub reports: Reports,
    /// At the top clock.
    pub length_s: f64,
    pub seed: u64,
}

impl<'a> Training<'a> {
    pub fn new(curve: &'a Curve, batches: Batches, length_s: f64, seed: u64) -> Self {
        let world = World::calm(curve);
        Self { curve, batches, world, reports: Reports::Passes, length_s, seed }
    }

    /// With made-up wander.
    pub fn drawn(curve: &'a Curve, batches: Batches, length_s: f64, seed: u64) -> Self {
        let world = World::drawn(curve, &[made_up_wander(seed)], seed);
        Self { world, ..Self::new(curve, batches, length_s, seed) }
    }

    pub fn simulator(&self) -> Simulator {
        Simulator::new(&self.curve.platform, self.world.physics, self.job(), self.seed)
    }

    pub fn run(&self, options: Options) -> (RunRecord, Truth) {
        govern(&mut self.simulator(), options)
    }

    /// So many times as long as the job takes at the top clock.
    pub fn deadline(&self, factor: f64) -> Duration {
        let job = self.job();
        Duration::from_secs_f64(factor * job.cost(job.tasks[0].costs.top).time_s)
    }

    /// Where the search stands after `time_s`.
    pub fn run_for(&self, options: Options, time_s: f64) -> (Setting, Truth) {
        let mut sim = self.simulator();
        sim.open_lease(LeaseSpec::govern(options)).unwrap();
        sim.start_job(sim.job.clone()).unwrap();
        super::play(&mut sim, Duration::from_secs_f64(time_s), Some(LEASE));
        let first = sim.board().setting();
        (super::close(&mut sim).choice.map_or(first, |choice| choice.setting), Truth::of(&sim))
    }

    pub fn job(&self) -> SimJob {
        let Self { batches, world, .. } = self;
        let curve = CostTable::of(self.curve);
        let mut tables: BTreeMap<u64, Rc<CostTable>> = BTreeMap::new();
        let mut tasks = Vec::new();
        let mut played_s = 0.0;
        let mut paused_s = 0.0;
        let mut step_tokens = 0;
        for (index, length) in batches.lengths(self.seed).enumerate() {
            let table = || world.pass_costs(&curve, batches.gpu_s(length), batches.pass_s).into();
            let costs = tables.entry(length).or_insert_with(table).clone();
            let size = if played_s < world.cold_s { world.cold_factor } else { 1.0 };
            played_s += size * costs.cost(curve.top).time_s;
            let shape = Shape { rows: Some(batches.rows), tokens: Some(batches.rows * length) };
            step_tokens += batches.rows * length;
            let ends_step = (index + 1) % batches.passes_a_step == 0;
            let ending = match self.reports {
                _ if !ends_step => Ending::Nothing,
                Reports::BareSteps => Ending::BareStep,
                _ => Ending::Step { tokens: std::mem::take(&mut step_tokens) },
            };
            let pass = (self.reports == Reports::Passes).then_some(shape);
            tasks.push(Task { extent: Extent::Work(size), pass, ending, ..Task::new(costs) });
            if ends_step && played_s >= self.length_s {
                break;
            }
            if let Some(pauses) = world.pauses
                && ends_step
                && played_s >= paused_s + pauses.every_s
            {
                tasks.extend(pause(pauses, world.pass_costs(&curve, 1.0, 0.0).into()));
                played_s += pauses.evaluation_s + pauses.checkpoint_s;
                paused_s = played_s;
            }
        }
        let features = self.curve.features;
        let command = Some("train-00000000".to_owned());
        let is_step = |task: &&Task| matches!(task.ending, Ending::Step { .. } | Ending::BareStep);
        let total_steps = Some(tasks.iter().filter(is_step).count() as u64);
        let length = JobLength { total_steps, ..JobLength::default() };
        SimJob {
            description: Job { features, labels: self.curve.labels.clone(), command, length },
            noise: world.noise,
            wander: world.wander.clone(),
            ..SimJob::of(tasks)
        }
    }
}

/// An evaluation, which keeps the GPU busy, and then a checkpoint, which does not.
fn pause(pauses: Pauses, one_second: Rc<CostTable>) -> [Task; 3] {
    let task = |extent| Task { extent, ..Task::new(one_second.clone()) };
    let ending = if pauses.are_reported { Ending::Pause } else { Ending::Nothing };
    [
        Task { ending, ..task(Extent::Time(Duration::ZERO)) },
        task(Extent::Work(pauses.evaluation_s)),
        Task { weight: 0.0, ..task(Extent::Time(Duration::from_secs_f64(pauses.checkpoint_s))) },
    ]
}

/// Runs the simulator's job once, as `jetgov run` does.
pub fn govern(sim: &mut Simulator, options: Options) -> (RunRecord, Truth) {
    sim.finished.clear();
    let record = sim.run(&mut Governed::new(LeaseSpec::govern(options), true)).unwrap().record;
    (record, Truth::of(sim))
}
