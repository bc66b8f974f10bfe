//! What a job's first passes say of its sweep: when it can begin, and how long it will take.

use std::time::Duration;

use jetgov_core::outcome::Visit;
use jetgov_core::search::Timing;
use jetgov_core::types::{Capabilities, JobEvent};

const WARM_UP_PASSES: usize = 3;
/// The share of a pass that is taken to stretch as the clock falls, until windows have been timed.
const CLOCK_BOUND_SHARE: f64 = 0.7;
/// What is left of each earlier window's weight, as a job's pace can change.
const KEPT_SHARE: f64 = 0.85;
/// The forecast counts as this many timed windows.
const FORECAST_WINDOWS: f64 = 1.0;

#[derive(Default)]
pub struct WarmUp {
    /// When each pass ended, and its tokens.
    passes: Vec<(Duration, Option<u64>)>,
    has_own_passes: bool,
    steps: u32,
}

impl WarmUp {
    pub fn hear(&mut self, now: Duration, event: &JobEvent) {
        match *event {
            JobEvent::Pass { shape, .. } => {
                self.has_own_passes = true;
                self.passes.push((now, shape.tokens));
            }
            JobEvent::Step { tokens } => {
                self.steps += 1;
                self.passes.extend((!self.has_own_passes).then_some((now, tokens)));
            }
            JobEvent::Steps(_) | JobEvent::Frames(_) => {
                self.hear(now, &JobEvent::Step { tokens: None })
            }
            _ => {}
        }
    }

    /// Phases need whole steps.
    pub fn is_over(&self, length: Duration, timing: Timing) -> bool {
        let count = if timing.whole_steps { self.steps as usize } else { self.passes.len() };
        count >= WARM_UP_PASSES && self.span(0) >= length
    }

    pub fn is_even(&self) -> bool {
        self.passes.windows(2).all(|pair| pair[0].1 == pair[1].1)
    }

    /// The time from the pass at `index` to the last.
    fn span(&self, index: usize) -> Duration {
        let ends = self.passes.get(index).zip(self.passes.last());
        ends.map_or(Duration::ZERO, |(first, last)| last.0 - first.0)
    }

    /// The first half may be a cold start.
    pub fn pacing(&self, now: Duration, timing: Timing) -> Pacing {
        let middle = self.passes.len().saturating_sub(1) / 2;
        let pass_s =
            self.span(middle).as_secs_f64() / (self.passes.len() - middle - 1).max(1) as f64;
        let passes_a_step = self.passes.len() as f64 / f64::from(self.steps.max(1));
        let each_s = if timing.whole_steps { pass_s * passes_a_step } else { pass_s };
        Pacing { timing, each_s, counted_at: now, taken_s: 0.0, forecast_s: 0.0, windows: 0.0 }
    }
}

pub struct Pacing {
    timing: Timing,
    /// The time of one pass, or one whole step, at the top clock.
    each_s: f64,
    counted_at: Duration,
    /// The time of the windows that are done, the latest weighing most.
    taken_s: f64,
    forecast_s: f64,
    windows: f64,
}

impl Pacing {
    fn forecast_s(&self, visit: &Visit, board: &Capabilities) -> f64 {
        let stretch = board.cap.mhz() / visit.setting.gpu_hz.unwrap_or(board.cap).mhz() - 1.0;
        self.timing.length_s(board.sensor_lag, self.each_s * (1.0 + CLOCK_BOUND_SHARE * stretch))
    }

    pub fn count(&mut self, visit: &Visit, now: Duration, board: &Capabilities) {
        self.taken_s = KEPT_SHARE * self.taken_s + (now - self.counted_at).as_secs_f64();
        self.forecast_s = KEPT_SHARE * self.forecast_s + self.forecast_s(visit, board);
        self.counted_at = now;
        self.windows += 1.0;
    }

    /// The forecast for `visits`, scaled by how it has fared so far.
    pub fn time_for_s(&self, visits: &[Visit], board: &Capabilities) -> f64 {
        let left_s: f64 = visits.iter().map(|visit| self.forecast_s(visit, board)).sum();
        if self.windows == 0.0 {
            return left_s;
        }
        let fared = self.taken_s / self.forecast_s;
        left_s * (FORECAST_WINDOWS + self.windows * fared) / (FORECAST_WINDOWS + self.windows)
    }
}

#[cfg(test)]
mod tests {
    use jetgov_core::policy::sweep;

    use super::*;
    use crate::experiment::{CollectMethod, Collection, JobFate, WARM_UP, collect};
    use crate::job::JobRunner;
    use crate::sim::{ENOUGH_STEPS, Extent, Simulator, Task};

    #[test]
    fn the_first_passes_foretell_how_long_a_sweep_takes() {
        for pass_s in [0.15, 1.0, 10.0] {
            let mut sim = Simulator::replay(&crate::dataset::shipped()[0], ENOUGH_STEPS, 1);
            sim.job.tasks =
                [Task { extent: Extent::Work(pass_s / 0.15), ..sim.job.tasks[0].clone() }].into();
            let (board, timing) = (sim.capabilities().unwrap(), Timing::default());
            let (mut warm_up, mut now) = (WarmUp::default(), Duration::ZERO);
            while !warm_up.is_over(WARM_UP, timing) {
                now += Duration::from_secs_f64(pass_s);
                warm_up.hear(now, &JobEvent::Step { tokens: None });
            }
            let visits = sweep::shuffled_rounds(&sweep::settings(&board), 3, 0);
            let foretold_s = warm_up.pacing(now, timing).time_for_s(&visits, &board);

            let method = CollectMethod::Sweep { warm_up: WARM_UP, timing, fate: JobFate::End };
            let (workload, command_id, flags, knobs) = Default::default();
            let collection =
                Collection { workload, command_id, flags, knobs, repeats: None, method, seed: 0 };
            collect(&mut sim, &collection, &mut Vec::new()).unwrap();
            let ratio = (sim.now() - now).as_secs_f64() / foretold_s;
            assert!((0.8..1.2).contains(&ratio), "{pass_s}: {ratio}");
        }
    }
}
