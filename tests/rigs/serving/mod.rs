//! Servers on the simulated board, in virtual time, under jetgov or one of its rivals.

mod feedback;
mod loads;
mod truth;

use std::time::Duration;

use jetgov::dataset::Curve;
use jetgov::job::Runtime;
use jetgov::sim::{LEASE, Physics, SimJob, Simulator, StockModel};
use jetgov_core::governor::{LeaseSpec, Options};
use jetgov_core::types::{
    Completion, Hertz, JobEvent, Knob, Limits, Platform, ServerEvent, Setting,
};
use jetgov_daemon::engine::Request;

use self::feedback::Feedback;
pub use self::loads::{REQUEST_S, TimedRequest, arrivals, language_model, queue};
pub use self::truth::{Metric, late_share};
use super::send;

pub const TARGET_S: f64 = 0.2;
/// VDD_GPU_SOC of a nearly idle AGX Orin under a pin at each of its clocks, measured by Jiaxi Li
/// (github.com/lijiaxi2018/Distributed-Learning).
const PINNED_IDLE_W: [f64; 11] = [2.0, 2.6, 2.8, 2.8, 2.8, 3.2, 3.2, 3.6, 4.4, 4.7, 4.9];
/// A GPU that has powered down is taken to draw what it does at its lowest clock, under any pin.
pub const PHYSICS: Physics = Physics {
    idle_w: PINNED_IDLE_W[0],
    idle_top_clock_w: PINNED_IDLE_W[10] - PINNED_IDLE_W[0],
    idle_rise: |height| {
        let rise_w = |step: usize| PINNED_IDLE_W[step] - PINNED_IDLE_W[0];
        rise_w((10.0 * height).round() as usize) / rise_w(10)
    },
    powered_down_w: PINNED_IDLE_W[0],
    stock: StockModel::Utilisation {
        period: Duration::from_millis(25),
        polls: 10.0,
        target_load: 0.7,
    },
    ..Physics::ORIN
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Driver {
    Fixed(Setting),
    Stock,
    Feedback,
    /// jetgov, told only of each request's end.
    Latencies,
    /// jetgov, told of all that the proxy sees.
    Announced,
}

/// All that a run needs but its driver.
#[derive(Clone)]
pub struct Scenario {
    pub platform: Platform,
    pub physics: Physics,
    pub job: SimJob,
    pub options: Options,
    pub seed: u64,
}

impl Scenario {
    pub fn new(curve: &Curve, job: SimJob, seed: u64) -> Self {
        let platform = curve.platform.clone();
        Self { platform, physics: PHYSICS, job, options: Options::default(), seed }
    }

    /// One queue, under a latency target of [`TARGET_S`].
    pub fn queue(curve: &Curve, arrivals: &[TimedRequest], seed: u64) -> Self {
        let options = Options { latency_target: TARGET_S.try_into().ok(), ..Options::default() };
        Self { options, ..Self::new(curve, queue(curve, arrivals), seed) }
    }

    pub fn start(&self, driver: Driver) -> Server {
        let job = SimJob { announces: driver == Driver::Announced, ..self.job.clone() };
        let mut sim = Simulator::new(&self.platform, self.physics, job.clone(), self.seed);
        sim.start_job(job).unwrap();
        // A server does not describe itself as a training job does.
        sim.poll_job();
        let feedback = Feedback::new(sim.board().device.gpu().clocks.clone());
        let options = self.options.clone();
        let mut server = Server { sim, answers: Vec::new(), driver, options, feedback };
        match driver {
            Driver::Fixed(setting) => server.pin(setting),
            Driver::Feedback => server.pin(server.feedback.setting()),
            Driver::Stock => {}
            Driver::Latencies | Driver::Announced => {
                let spec = LeaseSpec::govern(self.options.clone());
                send(&mut server.sim, LEASE, Request::Open(spec));
                server.hear(ServerEvent::Ready);
            }
        }
        server
    }

    pub fn run(&self, driver: Driver, end_s: f64) -> Server {
        let mut server = self.start(driver);
        server.serve_until(end_s);
        server
    }
}

pub struct Server {
    pub sim: Simulator,
    /// The truth about each request that has ended.
    pub answers: Vec<Completion>,
    driver: Driver,
    options: Options,
    feedback: Feedback,
}

impl Server {
    pub fn serve_until(&mut self, end_s: f64) {
        let until = Duration::from_secs_f64(end_s);
        loop {
            for event in self.sim.poll_job().events {
                if let JobEvent::Server(event) = event {
                    self.hear(event);
                }
            }
            if self.sim.now() >= until {
                return;
            }
            self.sim.advance(until);
        }
    }

    fn hear(&mut self, event: ServerEvent) {
        let mut is_told = self.driver == Driver::Announced;
        if let ServerEvent::Request(answer) = event {
            self.answers.push(answer);
            is_told |= self.driver == Driver::Latencies;
            if self.driver == Driver::Feedback {
                self.feedback.add(&answer, &self.options);
                self.pin(self.feedback.setting());
            }
        }
        if is_told {
            send(&mut self.sim, LEASE, Request::Job(JobEvent::Server(event)));
        }
    }

    fn pin(&mut self, setting: Setting) {
        let board = self.sim.board();
        for (control, request) in board.device.controls.iter().zip(&mut board.requests) {
            if let Some(clock) = setting.get(control.knob) {
                request.user = Limits::pin(clock);
            }
        }
    }

    pub fn pinned(&self) -> Option<Hertz> {
        self.sim.engine.actuator.board.pinned(Knob::Gpu)
    }

    /// Under the target that most requests missed.
    pub fn late_share(&self) -> f64 {
        late_share(&self.answers, &self.options)
    }
}
