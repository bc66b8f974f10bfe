//! A made-up job whose steps have phases, on a board whose switches take time to act.

use std::collections::VecDeque;
use std::time::Duration;

use super::Replay;
use crate::board::simulated::gaussian;
use crate::dataset::Cost;
use crate::policy::{JobEvent, Notice};
use crate::service::Request;
use crate::testing::shipped_curve;
use crate::units::{Hertz, Joules, Watts};

const TOP: Hertz = Hertz(1_300_500_000);
/// As measured on an Orin Nano (arXiv 2606.16106). Meanwhile the GPU works on at the old clock.
const SWITCH_LATENCY: Duration = Duration::from_millis(5);
/// Assumed: the power that no clock changes, what a busy GPU adds at its top clock, and how much a
/// phase's work differs from one run to the next.
const BASE_POWER_W: f64 = 11.0;
const BUSY_POWER_W: f64 = 36.0;
const JITTER: f64 = 0.01;

#[derive(Clone, Copy, Debug)]
pub struct Phase {
    pub name: &'static str,
    pub top_time_s: f64,
    /// The share of that time which stretches in proportion as the clock falls.
    pub clock_bound: f64,
    /// The share of a busy GPU's power that it draws.
    pub activity: f64,
}

const fn phase(name: &'static str, top_time_s: f64, clock_bound: f64, activity: f64) -> Phase {
    Phase { name, top_time_s, clock_bound, activity }
}

/// Waits for its data, and in the optimizer for memory.
pub const MIXED: [Phase; 4] = [
    phase("data", 0.08, 0.0, 0.35),
    phase("forward", 0.19, 1.0, 1.0),
    phase("backward", 0.36, 1.0, 1.0),
    phase("optimizer", 0.09, 0.05, 0.55),
];

/// Every phase answers to the clock in the same way.
pub const ALIKE: [Phase; 4] = [
    phase("data", 0.002, 0.0, 0.35),
    phase("forward", 0.08, 0.8, 1.0),
    phase("backward", 0.15, 0.8, 1.0),
    phase("optimizer", 0.04, 0.8, 1.0),
];

impl Phase {
    /// The truth about one run. Power follows clock × voltage², and voltage the clock.
    pub fn cost(&self, clock: Hertz) -> Cost {
        let speed = clock.mhz() / TOP.mhz();
        let time_s = self.top_time_s * (1.0 + self.clock_bound * (1.0 / speed - 1.0));
        let power_w =
            BASE_POWER_W + BUSY_POWER_W * self.activity * speed * (0.5 + 0.5 * speed).powi(2);
        Cost { time_s, energy_j: Joules(power_w * time_s) }
    }
}

pub struct Phased {
    phases: Vec<Phase>,
    /// The clock in force, and after it those on their way, each with its time of arrival.
    clocks: VecDeque<(Duration, Hertz)>,
    /// What each step truly cost.
    pub steps: Vec<Cost>,
}

impl Phased {
    /// The clock that the GPU runs at, and when that will next change.
    fn follow(&mut self, now: Duration, asked: Hertz) -> (Hertz, Option<Duration>) {
        if self.clocks.back().is_some_and(|(_, clock)| *clock != asked) {
            self.clocks.push_back((now + SWITCH_LATENCY, asked));
        }
        while self.clocks.get(1).is_some_and(|(at, _)| *at <= now) {
            self.clocks.pop_front();
        }
        (self.clocks[0].1, self.clocks.get(1).map(|(at, _)| *at))
    }

    pub(super) fn step(&mut self, replay: &mut Replay) -> Vec<Notice> {
        let (mut notices, began, spent_j) = (Vec::new(), replay.now, replay.spent.0);
        for phase in self.phases.clone() {
            notices.extend(replay.ask(Request::Job(JobEvent::Phase(phase.name.parse().unwrap()))));
            let mut work_left = 1.0 + JITTER * gaussian(&mut replay.random);
            loop {
                let (clock, change) =
                    self.follow(replay.now, replay.setting().gpu_hz.unwrap_or(TOP));
                let cost = phase.cost(clock);
                let to_finish = Duration::from_secs_f64(cost.time_s * work_left.max(0.0));
                let next = change.into_iter().chain(replay.engine.next_wake()).min();
                let time =
                    next.map_or(to_finish, |at| at.saturating_sub(replay.now).min(to_finish));
                replay.pass(time, Watts(cost.energy_j.0 / cost.time_s));
                if time == to_finish {
                    break;
                }
                work_left -= time.as_secs_f64() / cost.time_s;
                notices.extend(replay.tick());
            }
        }
        let time_s = (replay.now - began).as_secs_f64();
        self.steps.push(Cost { time_s, energy_j: replay.spent.0 - spent_j });
        notices
    }
}

impl Replay {
    /// On an AGX Orin's clocks.
    pub fn phased(phases: &[Phase], steps: u64, seed: u64) -> Self {
        let job = Phased {
            phases: phases.to_vec(),
            clocks: [(Duration::ZERO, TOP)].into(),
            steps: Vec::new(),
        };
        Self { phased: Some(job), ..Self::new(&shipped_curve("bert-base/sst2"), steps, seed) }
    }
}
