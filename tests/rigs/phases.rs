//! A made-up job whose steps have phases, and the way from its profile to a verdict.

use std::time::Duration;

use anyhow::Result;
use jetgov::dataset::{Appender, FileKind, Profile};
use jetgov::experiment::Governed;
use jetgov::experiment::phases::{Profiled, profile};
use jetgov::job::JobRunner;
use jetgov::plan::{Plan, SolverOptions};
use jetgov::sim::{Ending, FinishedTask, Physics, SimJob, Simulator, Task};
use jetgov_core::governor::{LeaseSpec, Options};
use jetgov_core::model::Schedule;
use jetgov_core::outcome::Verdict;
use jetgov_core::types::{Cost, Hertz, Joules, Setting};
use jetgov_daemon::formats::{Part, Row};

use super::{TOP, collection, costs, shipped_curve, sweep_method};

/// Assumed: the power that no clock changes, and what a busy GPU adds at its top clock.
const BASE_POWER_W: f64 = 11.0;
const BUSY_POWER_W: f64 = 36.0;

#[derive(Clone, Copy, Debug)]
pub struct MadeUpPhase {
    pub name: &'static str,
    pub top_time_s: f64,
    /// The share of that time which stretches in proportion as the clock falls.
    pub clock_bound: f64,
    /// The share of a busy GPU's power that it draws.
    pub activity: f64,
}

const fn phase(
    name: &'static str,
    top_time_s: f64,
    clock_bound: f64,
    activity: f64,
) -> MadeUpPhase {
    MadeUpPhase { name, top_time_s, clock_bound, activity }
}

/// Waits for its data, and in the optimizer for memory.
pub const MIXED: [MadeUpPhase; 4] = [
    phase("data", 0.08, 0.0, 0.35),
    phase("forward", 0.19, 1.0, 1.0),
    phase("backward", 0.36, 1.0, 1.0),
    phase("optimizer", 0.09, 0.05, 0.55),
];

/// Every phase answers to the clock in the same way.
pub const ALIKE: [MadeUpPhase; 4] = [
    phase("data", 0.002, 0.0, 0.35),
    phase("forward", 0.08, 0.8, 1.0),
    phase("backward", 0.15, 0.8, 1.0),
    phase("optimizer", 0.04, 0.8, 1.0),
];

impl MadeUpPhase {
    /// The truth about one run. Power follows clock × voltage², and voltage the clock.
    pub fn cost(&self, clock: Hertz) -> Cost {
        let speed = clock.mhz() / TOP.mhz();
        let time_s = self.top_time_s * (1.0 + self.clock_bound * (1.0 / speed - 1.0));
        let power_w =
            BASE_POWER_W + BUSY_POWER_W * self.activity * speed * (0.5 + 0.5 * speed).powi(2);
        Cost { time_s, energy_j: Joules(power_w * time_s) }
    }
}

/// On an AGX Orin's clocks.
pub fn phased(phases: &[MadeUpPhase], steps: u64, seed: u64) -> Simulator {
    let mut tasks = Vec::from_iter(phases.iter().map(|phase| Task {
        phase: Some(phase.name),
        ..Task::new(costs(|clock| phase.cost(clock)))
    }));
    tasks.last_mut().unwrap().ending = Ending::Step { tokens: 4096 };
    let curve = shipped_curve("bert-base/sst2");
    let job = SimJob { tasks: tasks.into(), ..SimJob::training(&curve, steps) };
    Simulator::new(&curve.platform, Physics::ORIN, job, seed)
}

pub fn collect(sim: &mut Simulator, rows: &mut Vec<(Part, Row)>) -> Result<Profiled> {
    profile(sim, &collection(sweep_method()), rows)
}

/// By way of the file, as `plan` gets it.
pub fn read_back(rows: &[(Part, Row)]) -> Profile {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("profile.csv");
    let (mut appender, _) = Appender::open_as(FileKind::Profile, &path, &[]).unwrap();
    rows.iter().for_each(|(part, row)| appender.append_line(Some(part), row).unwrap());
    Profile::load(&path).unwrap().0
}

pub fn planned(profile: &Profile, bound: &str, switch_ms: u64) -> Plan {
    let switch_time = Duration::from_millis(switch_ms);
    let options =
        SolverOptions { max_slowdown: bound.parse().unwrap(), switch_time, switch_energy_j: None };
    Plan::of(profile, options).unwrap()
}

pub fn run(sim: &mut Simulator, schedule: Schedule) -> Verdict {
    let spec = LeaseSpec::govern(Options { schedule: Some(schedule), ..Options::default() });
    sim.run(&mut Governed::new(spec, true)).unwrap().record.verdict.unwrap()
}

/// The true saving against `single`, and slowdown against the top clock, of the last 100 steps.
pub fn ending(sim: &Simulator, single: Hertz) -> (f64, f64) {
    let last = sim.finished.iter().rev().take(100 * sim.job.tasks.len());
    let cost = |task: &FinishedTask| Cost {
        time_s: (task.ended - task.arrived).as_secs_f64(),
        energy_j: task.energy_j,
    };
    let spent: Cost = last.map(cost).sum();
    let truth = |clock| sim.job.cost(Setting::gpu(Some(clock)));
    (100.0 - spent.energy_j / truth(single).energy_j, spent.time_s / truth(TOP).time_s - 100.0)
}
