//! Makes timed passes of whatever a job reports, and notices when the next one is overdue.

use std::mem;
use std::time::Duration;

use super::bursts::Bursts;
use crate::types::Shape;

/// A job has stalled once it is silent for this many of its longest recent passes, and this more.
const OVERDUE_PASSES: f64 = 2.5;
const GRACE_S: f64 = 0.6;
/// What is left of the longest pass after each other one. A job grouped by length has a long one
/// in every 50.
const KEPT_OF_LONGEST: f64 = 0.99;
/// A report may come this many passes late, as when the job runs ahead of the GPU.
const LATE_PASSES: f64 = 2.0;

/// A forward and backward pass, or a whole step of a job that reports no passes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pass {
    pub shape: Shape,
    /// The time since the pass before. It is unknown if a pause lies between them.
    pub time_s: Option<f64>,
    /// More than 1 where only a run of steps can be timed. The shape is then their mean.
    pub count: u32,
    pub opens_step: bool,
    /// For a request, the time since the one before it arrived.
    pub spacing_s: Option<f64>,
}

impl Pass {
    /// `count` passes that each open a step, and take `time_s` together.
    pub fn new(shape: Shape, count: u32, time_s: Option<f64>) -> Self {
        Self { shape, time_s, count, opens_step: true, spacing_s: None }
    }
}

#[derive(Debug, Default)]
pub struct Pace {
    heard_at: Option<Duration>,
    /// Since then the job has said that it pauses, or has fallen silent.
    has_paused: bool,
    has_stalled: bool,
    is_in_step: bool,
    longest_s: f64,
    /// The least that the top clock could have made of it.
    longest_at_top_s: f64,
    bursts: Bursts,
    /// The time that the job has left out of the times that it gave, and the number of those.
    untold_s: f64,
    told_passes: f64,
}

impl Pace {
    /// Whether a step that ends now had no pass of its own, and so is one.
    pub fn end_step(&mut self) -> bool {
        !mem::take(&mut self.is_in_step)
    }

    /// Takes a pass that the job reported. `speed` is the GPU's clock as a share of its top.
    pub fn pass(&mut self, now: Duration, shape: Shape, own_s: Option<f64>, speed: f64) -> Pass {
        let opens_step = !mem::replace(&mut self.is_in_step, true);
        Pass { opens_step, shape, ..self.counted(now, 1, own_s, speed) }
    }

    /// Takes a step that stands for a pass. Gives none until its time can be trusted.
    pub fn step(&mut self, now: Duration, shape: Shape, speed: f64) -> Option<Pass> {
        let gap_s = self.gap_s(now);
        let pass = self.bursts.add(Pass::new(shape, 1, gap_s))?;
        // A run of steps ends in a long wait, which is no stall.
        self.has_stalled &= pass.count == 1;
        Some(Pass { time_s: self.timed(pass.time_s, speed), ..pass })
    }

    /// Takes steps or frames that were counted together, and so are known to have ended.
    pub fn counted(&mut self, now: Duration, count: u32, own_s: Option<f64>, speed: f64) -> Pass {
        let gap_s = self.gap_s(now);
        let time_s = gap_s.map(|gap_s| own_s.map_or(gap_s, |own_s| self.with_gap(own_s, gap_s)));
        Pass::new(Shape::default(), count, self.timed(time_s, speed))
    }

    /// A job may time only its work, and then wait unannounced. The mean wait belongs to each pass.
    /// Reports that merely come late add up to next to nothing.
    fn with_gap(&mut self, own_s: f64, gap_s: f64) -> f64 {
        if !self.has_stalled {
            self.untold_s += gap_s - own_s;
            self.told_passes += 1.0;
        }
        let late_s = LATE_PASSES * self.longest_s.max(own_s);
        own_s + (self.untold_s - late_s).max(0.0) / self.told_passes.max(1.0)
    }

    /// Whether the job has said that it pauses, or is overdue.
    pub fn is_pausing(&self) -> bool {
        self.has_paused || self.has_stalled
    }

    /// Whether the next pass is expected.
    pub fn is_running(&self) -> bool {
        self.longest_s > 0.0 && !self.is_pausing()
    }

    pub fn pause(&mut self) {
        self.has_paused = true;
    }

    /// Notices whether the next pass has become overdue. Not every job reports its pauses, and a
    /// stopped process can't.
    pub fn note_time(&mut self, now: Duration, speed: f64) {
        let silent_s = self.heard_at.map_or(0.0, |at| now.saturating_sub(at).as_secs_f64());
        self.has_stalled |= silent_s > self.patience_s(speed) && !self.has_paused;
    }

    fn gap_s(&mut self, now: Duration) -> Option<f64> {
        let heard_at = self.heard_at.replace(now);
        let has_paused = mem::take(&mut self.has_paused);
        if has_paused { None } else { Some(now.saturating_sub(heard_at?).as_secs_f64()) }
    }

    /// Gives `time_s` back, unless the pass was a stall.
    fn timed(&mut self, time_s: Option<f64>, speed: f64) -> Option<f64> {
        let has_stalled = mem::take(&mut self.has_stalled);
        // Stalls that keep coming are the job's pace after all.
        let believed_s = time_s?.min(self.patience_s(speed));
        let believed_s = if has_stalled { believed_s / 2.0 } else { believed_s };
        self.longest_s = believed_s.max(self.longest_s * KEPT_OF_LONGEST);
        self.longest_at_top_s = (believed_s * speed).max(self.longest_at_top_s * KEPT_OF_LONGEST);
        if has_stalled { None } else { time_s }
    }

    fn patience_s(&self, speed: f64) -> f64 {
        if self.longest_s == 0.0 {
            return f64::INFINITY;
        }
        GRACE_S + OVERDUE_PASSES * self.longest_s.max(self.longest_at_top_s / speed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(time_s: f64) -> Duration {
        Duration::from_secs_f64(time_s)
    }

    fn step(pace: &mut Pace, time_s: f64) -> Option<f64> {
        pace.step(at(time_s), Shape::default(), 1.0).unwrap().time_s
    }

    fn stalls(pace: &mut Pace, time_s: f64, speed: f64) -> bool {
        pace.note_time(at(time_s), speed);
        pace.is_pausing()
    }

    #[test]
    fn neither_a_pause_nor_a_stall_is_timed() {
        let mut pace = Pace::default();
        assert_eq!([step(&mut pace, 5.0), step(&mut pace, 6.0)], [None, Some(1.0)]);
        pace.pause();
        assert_eq!([step(&mut pace, 21.0), step(&mut pace, 22.0)], [None, Some(1.0)]);
        assert!(!stalls(&mut pace, 24.0, 1.0) && stalls(&mut pace, 26.0, 1.0));
        assert_eq!([step(&mut pace, 28.0), step(&mut pace, 29.0)], [None, Some(1.0)]);
    }

    #[test]
    fn a_lower_clock_is_given_longer() {
        let mut pace = Pace::default();
        for time_s in [0.0, 1.0] {
            step(&mut pace, time_s);
        }
        assert!(!stalls(&mut pace, 9.0, 0.25) && stalls(&mut pace, 9.0, 1.0));
    }

    #[test]
    fn a_passs_own_time_outranks_its_arrival() {
        let mut pace = Pace::default();
        let first = pace.pass(at(1.0), Shape::default(), Some(0.9), 1.0);
        let second = pace.pass(at(1.1), Shape::default(), Some(0.4), 1.0);
        assert_eq!((first.time_s, first.opens_step), (None, true));
        assert_eq!((second.time_s, second.opens_step), (Some(0.4), false));
        assert_eq!([pace.end_step(), pace.end_step()], [false, true]);
    }
}
