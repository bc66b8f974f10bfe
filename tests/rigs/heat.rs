//! A limit on temperature beside a thermostat and an oracle, on the loads of the power budget.
//!
//! The chip has a quick part, and a slow one with the heat sink. Their constants are drawn widely around
//! those that fit trace-orin-nano-super-thermal.csv: 0.24 °C/W within a second, and 1.13 °C/W with 83 s.

use std::time::Duration;

use jetgov_core::types::{Celsius, Hertz, Limit, Watts};

use super::budget::{Load, Moment, Scenario, TICK_S, jobs, start};

#[derive(Clone, Debug)]
pub struct Chip {
    pub limit_c: f64,
    ambient_c: f64,
    quick_c_per_w: f64,
    quick_s: f64,
    slow_c_per_w: f64,
    slow_s: f64,
    /// The fan takes this share off the slow part's resistance, over the 20 °C up to the limit. It looks
    /// every 2 s.
    fan_share: f64,
    step_c: f64,
    quick_c: f64,
    slow_c: f64,
    fan: f64,
    ticks: u64,
}

impl Chip {
    /// The limit is what the load's budget would heat the chip to. The chip starts cold, or nearly there.
    pub fn drawn(load: &Load) -> Self {
        let mut random = fastrand::Rng::with_seed(load.seed ^ 0x7e39);
        let mut around = |middle: f64, factor: f64| middle * factor.powf(2.0 * random.f64() - 1.0);
        let (quick_c_per_w, quick_s) = (around(0.24, 2.0), around(0.8, 2.0));
        let (slow_c_per_w, slow_s) = (around(1.13, 2.0), around(83.0, 3.0));
        let (ambient_c, warmth) = (around(28.0, 1.4), around(0.5, 2.0));
        let fan_share = if random.bool() { 0.3 * random.f64() } else { 0.0 };
        let settled_c = load.budget_w * slow_c_per_w * (1.0 - fan_share);
        Self {
            limit_c: ambient_c + settled_c + load.budget_w * quick_c_per_w,
            ambient_c,
            quick_c_per_w,
            quick_s,
            slow_c_per_w,
            slow_s,
            fan_share,
            // A Xavier counts in half degrees.
            step_c: if random.bool() { 0.5 } else { 1.0 / 32.0 },
            quick_c: 4.0 * quick_c_per_w,
            slow_c: warmth * settled_c,
            fan: 0.0,
            ticks: 0,
        }
    }

    pub fn temp_c(&self) -> f64 {
        self.ambient_c + self.quick_c + self.slow_c
    }

    fn reading_c(&self) -> f64 {
        (self.temp_c() / self.step_c).round() * self.step_c
    }

    fn heat(&mut self, power_w: f64) {
        if self.ticks.is_multiple_of(200) {
            self.fan = (1.0 + (self.temp_c() - self.limit_c) / 20.0).clamp(0.0, 1.0);
        }
        self.ticks += 1;
        let slow_c_per_w = self.slow_c_per_w * (1.0 - self.fan_share * self.fan);
        self.quick_c += (power_w * self.quick_c_per_w - self.quick_c) * TICK_S / self.quick_s;
        self.slow_c += (power_w * slow_c_per_w - self.slow_c) * TICK_S / self.slow_s;
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct HeatScore {
    /// How far the true temperature ever was over the limit.
    pub most_over_c: f64,
    /// The work, as a share of the oracle's.
    pub work: f64,
    pub switches_a_minute: f64,
}

/// Gives the step of the clock table for the next tick.
type Policy<'a> = Box<dyn FnMut(&Chip, &Moment) -> usize + 'a>;
pub type Keeper = for<'a> fn(&Load, &'a [Hertz]) -> Policy<'a>;

fn play(load: &Load, mut policy: Policy) -> HeatScore {
    let (mut chip, mut score, mut last) = (Chip::drawn(load), HeatScore::default(), None);
    for moment in &load.moments {
        let step = policy(&chip, moment);
        chip.heat(moment.power_w(step));
        score.most_over_c = score.most_over_c.max(chip.temp_c() - chip.limit_c);
        score.work += moment.speed(step);
        score.switches_a_minute += f64::from(last.replace(step).is_some_and(|last| last != step));
    }
    score.switches_a_minute *= 60.0 / (load.moments.len() as f64 * TICK_S);
    score
}

pub fn score(scenario: Scenario, keeper: Keeper, seed: u64, run_s: f64) -> HeatScore {
    let (clocks, jobs) = jobs(seed);
    let load = Load::new(scenario, &jobs, seed, run_s);
    let own = play(&load, keeper(&load, &clocks));
    HeatScore { work: own.work / play(&load, oracle(&load, &clocks)).work, ..own }
}

/// The engine that ships, with a standing limit, for a program that tells it nothing.
pub fn limited<'a>(load: &Load, clocks: &'a [Hertz]) -> Policy<'a> {
    let (mut engine, mut now) = (start(load).engine, Duration::ZERO);
    engine.set_standing_limits(now, Limit::MaxTemp(Celsius(Chip::drawn(load).limit_c)).into());
    Box::new(move |chip, moment| {
        let board = &mut engine.actuator.board;
        (board.temp_c, board.load) = (Some(chip.reading_c()), moment.weight.min(1.0).ceil());
        if engine.next_wake().is_some_and(|due| due <= now) {
            engine.tick(now);
        }
        let (board, tick) = (&mut engine.actuator.board, Duration::from_secs_f64(TICK_S));
        let step = clocks.binary_search(&board.requests[0].effective().max).unwrap();
        board.draw(Watts(moment.power_w(step)), tick);
        now += tick;
        step
    })
}

/// Takes the lowest clock at the limit, and the top one 2 °C under it. It looks four times a second.
pub fn thermostat<'a>(_: &Load, clocks: &'a [Hertz]) -> Policy<'a> {
    let mut is_on = true;
    Box::new(move |chip, _| {
        if chip.ticks.is_multiple_of(25) {
            is_on = chip.reading_c() < chip.limit_c - if is_on { 0.0 } else { 2.0 };
        }
        if is_on { clocks.len() - 1 } else { 0 }
    })
}

/// Knows the chip and the load. At every tick it takes the fastest clock that would keep the chip under
/// the limit once the quick part has followed.
pub fn oracle<'a>(_: &Load, clocks: &'a [Hertz]) -> Policy<'a> {
    Box::new(move |chip, moment| {
        let room_w = (chip.limit_c - chip.ambient_c - chip.slow_c) / chip.quick_c_per_w;
        (0..clocks.len()).rfind(|step| moment.power_without_ripple_w(*step) <= room_w).unwrap_or(0)
    })
}
