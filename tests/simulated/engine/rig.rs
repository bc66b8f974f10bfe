//! One job on the engine, with a load that the test sets.

use super::*;
use crate::rigs::TOP;
use jetgov_core::types::Limit;

pub const JOB: LeaseId = LeaseId(0);

/// A board that draws 48 W at its top clock under load, and 8 W without.
pub struct Rig {
    pub engine: TestEngine,
    pub now: Duration,
    pub notices: Vec<Notice>,
    pub wakes: u32,
}

impl Rig {
    pub fn new() -> Self {
        let mut watched = watched(false);
        watched.board.draw(Watts(8.0), at(9.0));
        let engine = engine(watched, InProcessStore::default());
        Self { engine, now: Duration::ZERO, notices: Vec::new(), wakes: 0 }
    }

    pub fn keeping(budget_w: f64, is_always: bool) -> Self {
        let mut rig = Self::new();
        let defaults =
            Options { limits: Limit::PowerBudget(Watts(budget_w)).into(), ..Options::default() };
        if is_always {
            rig.engine.set_standing_limits(rig.now, defaults.limits);
        }
        rig.engine.set_defaults(rig.now, defaults);
        rig.tick();
        rig
    }

    pub fn tick(&mut self) {
        self.notices.extend(self.engine.tick(self.now).into_iter().map(|(_, notice)| notice));
    }

    pub fn ask(&mut self, request: Request) {
        self.engine.submit(self.now, JOB, request);
        self.tick();
    }

    /// Gives the highest true mean of a second.
    pub fn run(&mut self, time_s: f64, load: f64) -> f64 {
        let mut powers_w = Vec::new();
        for _ in 0..(100.0 * time_s) as u32 {
            let share = self.limits().max.mhz() / TOP.mhz();
            powers_w.push(8.0 + 40.0 * load * share * share);
            let board = &mut self.engine.actuator.board.board;
            board.load = load;
            board.draw(Watts(powers_w[powers_w.len() - 1]), at(0.01));
            self.now += at(0.01);
            if self.engine.next_wake().is_some_and(|due| due <= self.now) {
                self.wakes += 1;
                self.tick();
            }
        }
        powers_w.windows(100).map(|second| second.iter().sum::<f64>() / 100.0).fold(0.0, f64::max)
    }

    pub fn limits(&self) -> Limits {
        user_limits(&self.engine)
    }

    /// Whether the GPU's max is within a step of this clock, as a budget's alternates.
    pub fn is_near(&self, clock_mhz: u32) -> bool {
        (mhz(clock_mhz - 102)..=mhz(clock_mhz + 102)).contains(&self.limits().max)
    }

    pub fn overwrite(&mut self, limits: Limits) {
        self.engine.actuator.board.board.requests[0].user = limits;
        self.engine.actuator.board.written_at = self.now;
    }

    pub fn heat(&mut self, cap: Option<Hertz>) {
        self.engine.actuator.board.board.requests[0].thermal_cap = cap;
    }

    /// Whether any notice so far has these words.
    pub fn said(&self, words: &str) -> bool {
        self.notices.iter().any(|notice| notice.describe().contains(words))
    }
}

pub fn range(min: u32, max: u32) -> Limits {
    Limits { min: mhz(min), max: mhz(max) }
}

pub fn free() -> Limits {
    Limits { min: mhz(306), max: TOP }
}
