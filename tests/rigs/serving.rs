//! A server with one queue on the simulated board, in virtual time. Only its times and energies
//! at each clock come from a curve; every constant here is assumed.

use std::rc::Rc;
use std::time::Duration;

use jetgov::dataset::Curve;
use jetgov::job::Runtime;
use jetgov::sim::{
    Arrival, CostTable, Ending, Extent, FinishedTask, LEASE, Physics, SimJob, Simulator,
    StockModel, Task, gaussian,
};
use jetgov_core::setting::{Knob, Limits, Setting};
use jetgov_core::spec::{LeaseSpec, Options};
use jetgov_core::units::Hertz;
use jetgov_daemon::engine::Request;

use super::{play, send};

pub const TARGET_S: f64 = 0.2;
/// The mean time of a request at the top clock. Sizes are log-normal, with this deviation.
pub const REQUEST_S: f64 = 0.05;
const SIZE_DEVIATION: f64 = 0.25;
pub const PHYSICS: Physics = Physics {
    idle_w: 2.4,
    idle_top_clock_w: 1.0,
    powered_down_w: 2.0,
    stock: StockModel::Utilisation {
        period: Duration::from_millis(25),
        polls: 10.0,
        target_load: 0.7,
    },
    ..Physics::ORIN
};

/// When a request arrives, and its size as a multiple of the mean.
pub type TimedRequest = (f64, f64);

/// Random arrivals that would keep the top clock busy for `load(time)` of the time.
pub fn arrivals(seed: u64, end_s: f64, mut load: impl FnMut(f64) -> f64) -> Vec<TimedRequest> {
    let (mut random, mut now_s, mut arrivals) = (fastrand::Rng::with_seed(seed), 0.0, Vec::new());
    loop {
        now_s -= (1.0 - random.f64()).ln() * REQUEST_S;
        if now_s >= end_s {
            return arrivals;
        }
        if random.f64() < load(now_s) {
            let size = SIZE_DEVIATION * gaussian(&mut random) - SIZE_DEVIATION.powi(2) / 2.0;
            arrivals.push((now_s, size.exp()));
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Driver {
    Fixed(Hertz),
    Utilisation,
    /// jetgov, told only of each request's end.
    Latencies,
    /// jetgov, told of arrivals too.
    Announced,
}

pub struct Server {
    pub sim: Simulator,
    driver: Driver,
}

impl Server {
    pub fn new(curve: &Curve, arrivals: &[TimedRequest], driver: Driver, seed: u64) -> Self {
        let costs = Rc::new(CostTable::of(curve));
        let mean_size = REQUEST_S / costs.cost(Setting::gpu(Some(curve.top().0))).time_s;
        let request = |&(at_s, size): &TimedRequest| Task {
            extent: Extent::Work(size * mean_size),
            arrival: Arrival::At(Duration::from_secs_f64(at_s)),
            ending: Ending::Request,
            ..Task::new(costs.clone())
        };
        let announces = driver == Driver::Announced;
        let job = SimJob { announces, ..SimJob::of(arrivals.iter().map(request)) };
        let mut sim = Simulator::new(&curve.platform, PHYSICS, job.clone(), seed);
        sim.start_job(job).unwrap();
        match driver {
            Driver::Fixed(clock) => sim.board().requests[0].user = Limits::pin(clock),
            Driver::Utilisation => {}
            Driver::Latencies | Driver::Announced => {
                let latency_target = TARGET_S.try_into().ok();
                let options = Options { latency_target, ..Options::default() };
                send(&mut sim, LEASE, Request::Open(LeaseSpec::govern(options)));
            }
        }
        Self { sim, driver }
    }

    pub fn serve_until(&mut self, end_s: f64) {
        let is_governed = matches!(self.driver, Driver::Latencies | Driver::Announced);
        play(&mut self.sim, Duration::from_secs_f64(end_s), is_governed.then_some(LEASE));
    }

    pub fn pinned(&self) -> Option<Hertz> {
        self.sim.engine.actuator.board.pinned(Knob::Gpu)
    }

    pub fn late_share(&self) -> f64 {
        late_share(&self.sim.finished)
    }
}

pub fn is_late(request: &FinishedTask) -> bool {
    (request.ended - request.arrived).as_secs_f64() > TARGET_S
}

pub fn late_share(requests: &[FinishedTask]) -> f64 {
    requests.iter().filter(|request| is_late(request)).count() as f64 / requests.len() as f64
}
