//! Times the steps of a loop that runs ahead of the GPU.
//!
//! Such a loop reports a step when it has queued it. When it next waits for the GPU, one step is
//! long and those after it are short. Only the ends of those waits are on the GPU's time, so the
//! steps between two of them are timed together.

use super::Pass;
use crate::types::Shape;

/// A step is a wait if it takes this many times the usual one, both as a whole and for each token,
/// so that no shape explains it.
const LONG: f64 = 1.6;
const SHORT: f64 = 0.5;
/// Less than this is the scheduler's doing.
const LEAST_WAIT_S: f64 = 0.05;
/// Each wait counts 1, and this share of the count is left after each step. It takes two waits, as
/// one can be jetgov's own delay.
const KEPT_OF_WAITS: f64 = 0.99;
const ENOUGH_WAITS: f64 = 1.3;
const MOST_STEPS: u32 = 120;
/// The usual step is the mean of about this many.
const USUAL_STEPS: f64 = 40.0;

#[derive(Debug, Default)]
pub(super) struct Bursts {
    seen: f64,
    usual_s: f64,
    usual_tokens: f64,
    was_long: bool,
    waits: f64,
    /// The steps since the last wait, with their tokens summed.
    run: Option<Pass>,
}

impl Bursts {
    /// Gives `step`, or the run that it ends, or nothing yet.
    pub fn add(&mut self, step: Pass) -> Option<Pass> {
        let Some(time_s) = step.time_s else {
            self.run = None;
            return Some(step);
        };
        let tokens = step.shape.tokens.map_or(self.usual_tokens.max(1.0), |tokens| tokens as f64);
        let whole = time_s / self.usual_s;
        let by_token = whole * self.usual_tokens / tokens;
        let is_long = whole.min(by_token) > LONG && time_s > self.usual_s + LEAST_WAIT_S;
        let is_wait = self.was_long && whole.max(by_token) < SHORT;
        self.waits = self.waits * KEPT_OF_WAITS + f64::from(is_wait);
        self.was_long = is_long;
        self.seen = (self.seen + 1.0).min(USUAL_STEPS);
        self.usual_s += (time_s - self.usual_s) / self.seen;
        self.usual_tokens += (tokens - self.usual_tokens) / self.seen;

        let run = match self.run.take() {
            Some(run) => joined(run, step),
            None if is_wait && self.waits >= ENOUGH_WAITS => step,
            None => return Some(step),
        };
        if !is_long && run.count < MOST_STEPS {
            self.run = Some(run);
            return None;
        }
        let tokens = run.shape.tokens.map(|tokens| tokens / u64::from(run.count));
        Some(Pass { shape: Shape { tokens, ..run.shape }, ..run })
    }
}

fn joined(run: Pass, step: Pass) -> Pass {
    let tokens = run.shape.tokens.zip(step.shape.tokens).map(|(a, b)| a.saturating_add(b));
    Pass {
        shape: Shape { tokens, ..step.shape },
        time_s: run.time_s.zip(step.time_s).map(|(a, b)| a + b),
        count: run.count + 1,
        opens_step: true,
        spacing_s: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The count and the milliseconds of each pass that comes out.
    fn timed(steps: impl Iterator<Item = (f64, u64)>) -> Vec<(u32, u64)> {
        let mut bursts = Bursts::default();
        let passes = steps.filter_map(|(time_s, tokens)| {
            let shape = Shape { rows: None, tokens: Some(tokens) };
            bursts.add(Pass::new(shape, 1, Some(time_s)))
        });
        passes.map(|pass| (pass.count, (1e3 * pass.time_s.unwrap()).round() as u64)).collect()
    }

    #[test]
    fn the_steps_between_two_waits_are_timed_together() {
        let time_s = |step| match step % 20 {
            0..3 => 0.0,
            19 => 0.4,
            _ => 0.1,
        };
        let passes = timed((0..200).map(|step| (time_s(step), 64)));
        assert!(passes.ends_with(&[(20, 2000); 7]), "{passes:?}");
    }

    #[test]
    fn long_batches_and_slow_steps_are_no_waits() {
        let uneven = (0..200).map(|step| if step % 5 == 0 { (0.5, 500) } else { (0.02, 20) });
        let logging = (0..200).map(|step| (if step % 10 == 0 { 0.5 } else { 0.1 }, 64));
        assert_eq!([timed(uneven).len(), timed(logging).len()], [200, 200]);
    }
}
