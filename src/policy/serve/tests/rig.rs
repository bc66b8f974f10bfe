//! A server with one queue on the simulated board, in virtual time. Only its times and energies
//! at each clock come from a curve; every constant here is assumed.

use std::collections::VecDeque;
use std::time::Duration;

use crate::board::simulated::gaussian;
use crate::dataset::Curve;
use crate::policy::{JobEvent, LeaseId, LeaseSpec, Notice, Options};
use crate::service::Request;
use crate::service::replay::Replay;
use crate::units::{Hertz, Knob, Setting, Watts};

pub const TARGET_S: f64 = 0.2;
/// The mean time of a request at the top clock. Sizes are log-normal, with this deviation.
pub const REQUEST_S: f64 = 0.05;
const SIZE_DEVIATION: f64 = 0.25;
/// An idle GPU draws this at its lowest clock, and less once it has powered down.
const IDLE_W: f64 = 2.4;
const POWERED_DOWN_W: f64 = 2.0;
const POWER_DOWN_S: f64 = 0.5;
const SWITCH_S: f64 = 0.005;
/// The utilisation governor smooths the load over about ten polls, and aims to keep it at 70%.
const POLL_S: f64 = 0.025;
const SERVER: LeaseId = LeaseId(0);

/// When a request arrives, and its size as a multiple of the mean.
pub type Arrival = (f64, f64);

/// Random arrivals that would keep the top clock busy for `load(time)` of the time.
pub fn arrivals(seed: u64, end_s: f64, mut load: impl FnMut(f64) -> f64) -> Vec<Arrival> {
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

pub struct Rig {
    pub replay: Replay,
    /// What the top clock adds to the idle power, growing as the square of the way up.
    pub pin_w: f64,
    pub energy_j: f64,
    /// When each request arrived, and its latency.
    pub latencies_s: Vec<(f64, f64)>,
    pub notices: Vec<Notice>,
    pub switches: u64,
    driver: Driver,
    /// Each clock, its time for a request of mean size, and its power meanwhile.
    table: Vec<(Hertz, f64, f64)>,
    now_s: f64,
    step: usize,
    /// A step that was asked for, and when it takes hold.
    switch: Option<(usize, f64)>,
    queue: VecDeque<Arrival>,
    idle_since_s: f64,
    poll_at_s: f64,
    polled_busy_s: f64,
    demand_mhz: f64,
}

impl Rig {
    pub fn new(curve: &Curve, driver: Driver, seed: u64) -> Self {
        let replay = Replay::new(curve, 0, seed);
        let cost = |clock| replay.profile.cost(Setting::gpu(Some(clock)));
        let top_s = cost(curve.top().0).time_s;
        let row = |clock| (clock, REQUEST_S * cost(clock).time_s / top_s, cost(clock).power().0);
        let table: Vec<_> = replay.profile.clocks(Knob::Gpu).into_iter().map(row).collect();
        let mut rig = Self {
            replay,
            pin_w: 1.0,
            energy_j: 0.0,
            latencies_s: Vec::new(),
            notices: Vec::new(),
            switches: 0,
            driver,
            table,
            now_s: 0.0,
            step: 0,
            switch: None,
            queue: VecDeque::new(),
            idle_since_s: 0.0,
            poll_at_s: 0.0,
            polled_busy_s: 0.0,
            demand_mhz: 0.0,
        };
        let latency_target = TARGET_S.try_into().ok();
        rig.tell(Request::Open(LeaseSpec::govern(Options {
            latency_target,
            ..Options::default()
        })));
        rig
    }

    pub fn pinned(&self) -> Option<Hertz> {
        match self.driver {
            Driver::Fixed(clock) => Some(clock),
            _ => self.replay.engine.actuator.board.pinned(Knob::Gpu),
        }
    }

    pub fn late_share(&self) -> f64 {
        let late = self.latencies_s.iter().filter(|(_, latency_s)| *latency_s > TARGET_S);
        late.count() as f64 / self.latencies_s.len() as f64
    }

    /// Serves those of `arrivals` that come between now and `end_s`.
    pub fn serve(&mut self, arrivals: &[Arrival], end_s: f64) {
        let start_s = self.now_s;
        for arrival in arrivals.iter().filter(|(at_s, _)| (start_s..end_s).contains(at_s)) {
            self.run_until(arrival.0);
            self.queue.push_back(*arrival);
            if self.driver == Driver::Announced {
                self.tell(Request::Job(JobEvent::Arrival));
            }
        }
        self.run_until(end_s);
    }

    pub fn close(&mut self) {
        self.tell(Request::Close);
    }

    fn is_governed(&self) -> bool {
        matches!(self.driver, Driver::Latencies | Driver::Announced)
    }

    fn tell(&mut self, request: Request) {
        if self.is_governed() {
            self.replay.engine.submit(Duration::from_secs_f64(self.now_s), SERVER, request);
            self.tick(Duration::from_secs_f64(self.now_s));
        }
    }

    fn tick(&mut self, now: Duration) {
        self.notices.extend(self.replay.engine.tick(now).into_iter().map(|(_, notice)| notice));
    }

    fn ask_for(&mut self, mhz: f64) {
        let step = self.table.iter().position(|(clock, ..)| clock.mhz() >= mhz);
        let step = step.unwrap_or(self.table.len() - 1);
        if step != self.switch.map_or(self.step, |(step, _)| step) {
            (self.switch, self.switches) = (Some((step, self.now_s + SWITCH_S)), self.switches + 1);
        }
    }

    fn poll(&mut self) {
        let mhz = self.table[self.step].0.mhz();
        let used_mhz = mhz * (std::mem::take(&mut self.polled_busy_s) / POLL_S).min(1.0);
        self.demand_mhz += (used_mhz - self.demand_mhz) / 10.0;
        self.ask_for(self.demand_mhz / 0.7);
        self.poll_at_s = self.now_s + POLL_S;
    }

    fn run_until(&mut self, end_s: f64) {
        while self.now_s < end_s {
            let pinned = self.pinned();
            match pinned {
                Some(clock) => self.ask_for(clock.mhz()),
                None if self.now_s >= self.poll_at_s => self.poll(),
                None => {}
            }
            let wake = self.replay.engine.next_wake();
            let wake_s = wake.map(|at| at.as_secs_f64());
            let finish_s =
                self.queue.front().map(|(_, left)| self.now_s + left * self.table[self.step].1);
            let power_down_s =
                Some(self.idle_since_s + POWER_DOWN_S).filter(|at_s| *at_s > self.now_s);
            let poll_s = pinned.is_none().then_some(self.poll_at_s);
            let events =
                [wake_s, finish_s, power_down_s, poll_s, self.switch.map(|(_, at_s)| at_s)];
            self.pass(events.into_iter().flatten().fold(end_s, f64::min).max(self.now_s));

            if let Some((step, _)) = self.switch.take_if(|(_, at_s)| *at_s <= self.now_s) {
                self.step = step;
            }
            if let Some(wake) = wake.filter(|_| wake_s <= Some(self.now_s)) {
                self.tick(wake.max(Duration::from_secs_f64(self.now_s)));
            }
            if finish_s == Some(self.now_s) {
                let (arrived_s, _) = self.queue.pop_front().unwrap();
                let latency_s = self.now_s - arrived_s;
                self.latencies_s.push((arrived_s, latency_s));
                self.idle_since_s = self.now_s;
                self.tell(Request::Job(JobEvent::Request { latency_s: Some(latency_s) }));
            }
        }
    }

    fn pass(&mut self, until_s: f64) {
        let (time_s, (_, request_s, busy_w)) = (until_s - self.now_s, self.table[self.step]);
        let height = self.step as f64 / (self.table.len() - 1) as f64;
        let power_w = match self.queue.front_mut() {
            Some((_, left)) => {
                *left = (*left - time_s / request_s).max(0.0);
                self.polled_busy_s += time_s;
                busy_w
            }
            None if self.now_s >= self.idle_since_s + POWER_DOWN_S => POWERED_DOWN_W,
            None => IDLE_W + self.pin_w * height * height,
        };
        if self.is_governed() {
            let board = &mut self.replay.engine.actuator.board;
            board.load = f64::from(!self.queue.is_empty());
            board.draw(Watts(power_w), Duration::from_secs_f64(time_s));
        }
        self.energy_j += power_w * time_s;
        self.now_s = until_s;
    }
}
