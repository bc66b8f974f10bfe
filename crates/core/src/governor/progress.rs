//! How far a job has come, from what it reports of its work.

use std::time::Duration;

use super::tuning::TUNING;
use crate::measure::{Integral, Pace, Pass, Work};
use crate::types::{Features, FrameRate, Frames, JobLength, Shape, WorkKind};

#[derive(Default)]
pub(super) struct Progress {
    pub work: Work,
    pace: Pace,
    last: Option<LastWork>,
    /// The job's latest work was a frame.
    infers: bool,
    /// The rate that the job itself has asked for, and the one that it has had between its pauses.
    pub fps: Option<FrameRate>,
    pub frame_rate: Integral,
    /// The job's own count of its steps, as it last stated it.
    stated_steps: u64,
    /// What `work.steps` was at that moment.
    steps_when_stated: u64,
    /// Steps and their times: two earlier ones, each at half the age of the next, and the latest.
    marks: Option<[(u64, Duration); 3]>,
}

#[derive(Clone, Copy)]
struct LastWork {
    at: Duration,
    took: Duration,
}

impl Progress {
    /// `speed` is the GPU's clock as a share of its top.
    pub fn pass(&mut self, now: Duration, shape: Shape, own_s: Option<f64>, speed: f64) -> Pass {
        self.count(now, shape.tokens);
        self.pace.pass(now, shape, own_s, speed)
    }

    /// Gives the pass that the step stands for, if it had none of its own and can be timed yet.
    pub fn step(
        &mut self,
        now: Duration,
        tokens: Option<u64>,
        features: Features,
        speed: f64,
    ) -> Option<Pass> {
        self.add_steps(now, 1);
        if !self.pace.end_step() {
            return None;
        }
        self.count(now, tokens);
        // A job that counts no tokens may still say when its batches change length.
        let stated = features.seq_len.filter(|_| self.work.tokens == 0);
        let stated = stated.map(|length| length.saturating_mul(features.batch_size.unwrap_or(1)));
        self.pace.step(now, Shape { rows: None, tokens: tokens.or(stated) }, speed)
    }

    pub fn steps(&mut self, now: Duration, count: u32, speed: f64) -> Pass {
        self.count(now, None);
        self.add_steps(now, count.into());
        self.work.passes += u64::from(count - 1);
        self.pace.counted(now, count, None, speed)
    }

    pub fn frames(&mut self, now: Duration, frames: Frames, speed: f64) -> Pass {
        let count = frames.count.max(1);
        self.count(now, None);
        self.work.frames += u64::from(count);
        self.work.passes += u64::from(count - 1);
        (self.infers, self.fps) = (true, frames.fps);
        let pass = self.pace.counted(now, count, frames.time_s, speed);
        pass.time_s
            .into_iter()
            .for_each(|time_s| self.frame_rate.add(f64::from(count) / time_s.max(1e-6), time_s));
        pass
    }

    /// The kind of work that the job's loop does.
    pub fn kind(&self) -> WorkKind {
        if self.infers { WorkKind::Frame } else { WorkKind::Pass }
    }

    fn add_steps(&mut self, now: Duration, count: u64) {
        self.work.steps += count;
        let mark = (self.work.steps, now);
        let [older, newer, latest] = self.marks.get_or_insert([mark; 3]);
        *latest = mark;
        if mark.0 >= 2 * newer.0 {
            *older = std::mem::replace(newer, mark);
        }
    }

    pub fn set_steps_done(&mut self, length: JobLength) {
        if let Some(done) = length.steps_done {
            (self.stated_steps, self.steps_when_stated) = (done, self.work.steps);
        }
    }

    pub fn steps_done(&self) -> u64 {
        self.stated_steps.saturating_add(self.work.steps_or_frames() - self.steps_when_stated)
    }

    pub fn steps_left(&self, length: JobLength) -> Option<u64> {
        Some(length.total_steps?.saturating_sub(self.steps_done()))
    }

    /// The time that the job still needs, at the pace of its later half or so, pauses included.
    pub fn left_s(&self, length: JobLength) -> Option<f64> {
        let [(from, since), _, (to, until)] = self.marks.filter(|marks| marks[0].0 < marks[2].0)?;
        let steps = self.steps_left(length)?.saturating_add(length.closing_steps.unwrap_or(0));
        Some(steps as f64 * (until - since).as_secs_f64() / (to - from) as f64)
    }

    pub fn is_running(&self) -> bool {
        self.pace.is_running()
    }

    fn count(&mut self, now: Duration, tokens: Option<u64>) {
        self.work.add_pass(tokens);
        self.infers = false;
        let took = match self.last {
            Some(last) if !self.is_silent(now) || last.took.is_zero() => now - last.at,
            // A silence that keeps coming back is the job's pace.
            Some(last) => (now - last.at).min(last.took * TUNING.silent_steps),
            None => Duration::ZERO,
        };
        self.last = Some(LastWork { at: now, took });
    }

    pub fn pause(&mut self) {
        self.pace.pause();
    }

    pub fn is_pausing(&self) -> bool {
        self.pace.is_pausing()
    }

    /// Notices whether the next pass has become overdue.
    pub fn note_stall(&mut self, now: Duration, speed: f64) {
        self.pace.note_time(now, speed);
    }

    /// The job has described itself anew, and may load a model before it goes on.
    pub fn forget_last(&mut self) {
        (self.last, self.infers) = (None, false);
    }

    pub fn has_worked(&self) -> bool {
        self.last.is_some()
    }

    pub fn is_silent(&self, now: Duration) -> bool {
        self.last.is_some_and(|it| now - it.at >= TUNING.silence.max(it.took * TUNING.silent_steps))
    }
}
