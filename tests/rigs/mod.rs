//! The simulated jobs that the tests and the benchmarks share.
#![allow(dead_code, unused_imports, reason = "each of them uses a part")]

pub mod budget;
pub mod frames;
pub mod heat;
pub mod mixed;
pub mod phases;
pub mod serving;
pub mod training;

use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use jetgov::dataset;
use jetgov::dataset::Curve;
use jetgov::experiment::{CollectMethod, Collection, JobFate};
use jetgov::job::Runtime;
use jetgov::sim::{CostTable, Extent, Incident, IncidentKind, SimJob, Simulator, Task};
use jetgov_core::outcome::{Notice, RunRecord, Warning};
use jetgov_core::search::Timing;
use jetgov_core::types::{Cost, Hertz, Job, LeaseId, Setting};
use jetgov_daemon::engine::Request;

/// An AGX Orin's.
pub const TOP: Hertz = Hertz(1_300_500_000);

pub fn mhz(mhz: u32) -> Hertz {
    Hertz::from_mhz(f64::from(mhz))
}

pub fn shipped_curve(workload: &str) -> Curve {
    static CURVES: LazyLock<Vec<Curve>> = LazyLock::new(dataset::shipped);
    CURVES.iter().find(|curve| curve.workload == workload).unwrap().clone()
}

pub fn orin_clocks() -> Vec<Hertz> {
    shipped_curve("bert-base/sst2").points.into_keys().collect()
}

/// What `cost` gives at each of an AGX Orin's clocks.
pub fn costs(cost: impl Fn(Hertz) -> Cost) -> Rc<CostTable> {
    let costs = orin_clocks().into_iter().map(|clock| (Setting::gpu(Some(clock)), cost(clock)));
    CostTable::new(costs.collect()).into()
}

pub fn incident(from_s: u32, to_s: u32, kind: IncidentKind) -> Incident {
    Incident { during_s: from_s.into()..to_s.into(), kind }
}

pub fn send(sim: &mut Simulator, lease: LeaseId, request: Request) {
    sim.engine.submit(sim.now(), lease, request);
    sim.tick_engine();
}

/// Plays the job that was started until `until`, with its events passed on to its lease if it has one.
pub fn play(sim: &mut Simulator, until: Duration, lease: Option<LeaseId>) {
    loop {
        for event in sim.poll_job().events {
            if let Some(lease) = lease {
                send(sim, lease, Request::Job(event));
            }
        }
        if sim.now() >= until {
            return;
        }
        sim.advance(until);
    }
}

pub fn warnings(sim: &Simulator) -> Vec<&Warning> {
    let warnings = sim.notices.iter().filter_map(|(_, notice)| match notice {
        Notice::Warning(warning) => Some(warning),
        _ => None,
    });
    warnings.collect()
}

/// Ends the job's lease.
pub fn close(sim: &mut Simulator) -> RunRecord {
    let mut record = RunRecord::default();
    sim.close_lease().iter().for_each(|notice| record.add(notice));
    record
}

/// A default sweep of the job, with a fixed order.
pub fn collection(method: CollectMethod) -> Collection {
    let (workload, flags) = ("job".into(), Job::default());
    Collection {
        workload,
        command_id: None,
        flags,
        knobs: Vec::new(),
        repeats: None,
        method,
        seed: 3,
    }
}

pub fn sweep_method() -> CollectMethod {
    let warm_up = jetgov::experiment::WARM_UP;
    CollectMethod::Sweep { warm_up, timing: Timing::default(), fate: JobFate::End }
}

/// Makes a job's steps longer or shorter, at the same power, so that the slowest lasts `time_s`.
pub fn stretch_steps_to(job: &mut SimJob, time_s: f64) {
    let step = job.tasks[0].clone();
    let times_s =
        orin_clocks().into_iter().map(|clock| step.costs.cost(Setting::gpu(Some(clock))).time_s);
    let extent = Extent::Work(time_s / times_s.fold(0.0, f64::max));
    job.tasks = [Task { extent, ..step }].into();
}
