//! The module's true power over the last second, as well as its sensor lets it be known.

use std::collections::VecDeque;
use std::time::Duration;

use super::filter::{Hypothesis, KalmanBank};

/// The budget holds for the mean over any stretch of this length.
pub const WINDOW: Duration = Duration::from_secs(1);
/// The Orin's lag, then others: undoing a lag that a sensor lacks would make the clock swing.
const LAGS_S: [f64; 4] = [0.43, 0.02, 0.2, 0.8];
/// The log likelihood by which another lag must beat the Orin's.
const LAG_PREJUDICE: f64 = 15.0;
/// The readings' scatter, in shares of the budget: at first, and at least.
const FIRST_NOISE: f64 = 0.015;
const LEAST_NOISE: f64 = 0.005;
/// Scatter is judged across this many readings each way, so that it includes a step's ripple.
const NOISE_SPAN: usize = 3;
const NOISE_GAIN: f64 = 0.02;

/// A stretch of time at one clock.
struct Slice {
    end: Duration,
    time_s: f64,
    power_w: f64,
    /// The power of its clock over that of the present one, under the same load.
    relative: f64,
}

pub struct PowerTracker {
    filters: [KalmanBank; LAGS_S.len()],
    /// The newest first.
    slices: VecDeque<Slice>,
    readings_w: VecDeque<f64>,
    until: Duration,
    scale_w: f64,
    pub noise_w: f64,
}

impl PowerTracker {
    pub fn new(now: Duration, reading_w: f64, scale_w: f64) -> Self {
        Self {
            filters: LAGS_S.map(|lag_s| KalmanBank::new(lag_s, now, reading_w, scale_w)),
            slices: VecDeque::new(),
            readings_w: VecDeque::new(),
            until: now,
            scale_w,
            noise_w: FIRST_NOISE * scale_w,
        }
    }

    pub fn present(&self) -> Hypothesis {
        let [usual, others @ ..] = &self.filters;
        let rivals = others.iter().filter(|other| other.evidence > usual.evidence + LAG_PREJUDICE);
        rivals.max_by(|a, b| a.evidence.total_cmp(&b.evidence)).unwrap_or(usual).best()
    }

    /// The length and energy of ever longer stretches that end now, up to the window.
    pub fn trailing(&self) -> impl Iterator<Item = (f64, f64)> {
        self.slices.iter().scan((0.0, 0.0), |(time_s, energy_j), slice| {
            let counted_s = slice.time_s.min(WINDOW.as_secs_f64() - *time_s);
            (*time_s, *energy_j) = (*time_s + counted_s, *energy_j + counted_s * slice.power_w);
            Some((*time_s, *energy_j))
        })
    }

    /// None until a whole window has been seen.
    pub fn window_mean_w(&self) -> Option<f64> {
        let (time_s, energy_j) = self.trailing().last()?;
        (time_s > 0.99 * WINDOW.as_secs_f64()).then(|| energy_j / time_s)
    }

    /// The mean of the last `span_s`, had all of it run at the present clock.
    pub fn level_w(&self, span_s: f64) -> f64 {
        let (mut left_s, mut energy_j) = (span_s, 0.0);
        for slice in &self.slices {
            let counted_s = slice.time_s.min(left_s);
            left_s -= counted_s;
            energy_j += counted_s * slice.power_w / slice.relative;
        }
        energy_j / span_s
    }

    pub fn switch(&mut self, now: Duration, ratio: f64) {
        self.pass(now);
        self.filters.iter_mut().for_each(|filter| filter.switch(ratio));
        self.slices.iter_mut().for_each(|slice| slice.relative /= ratio);
    }

    pub fn read(&mut self, now: Duration, reading_w: f64, scale_w: f64) {
        self.scale_w = scale_w;
        self.pass(now);
        self.judge_noise(reading_w);
        for filter in &mut self.filters {
            filter.read(now, reading_w, self.noise_w, scale_w);
        }
        // Hindsight: all since the last jump had the load that is believed now.
        let present = self.present();
        for slice in self.slices.iter_mut().take_while(|slice| slice.end > present.since) {
            slice.power_w = present.power_w * slice.relative;
        }
    }

    fn pass(&mut self, now: Duration) {
        let time_s = now.saturating_sub(self.until).as_secs_f64();
        if time_s > 0.0 {
            self.until = now;
            self.filters.iter_mut().for_each(|filter| filter.pass(time_s, self.scale_w));
            let power_w = self.present().power_w;
            self.slices.push_front(Slice { end: now, time_s, power_w, relative: 1.0 });
            self.slices.retain(|slice| slice.end + WINDOW > now);
        }
    }

    /// A second difference ignores trends, and the clamp keeps jumps from counting for much.
    fn judge_noise(&mut self, reading_w: f64) {
        self.readings_w.push_front(reading_w);
        self.readings_w.truncate(2 * NOISE_SPAN + 1);
        if let Some(oldest_w) = self.readings_w.get(2 * NOISE_SPAN) {
            let bend_w = reading_w - 2.0 * self.readings_w[NOISE_SPAN] + oldest_w;
            // For white noise the mean bend is about twice the standard deviation.
            let seen_w = (bend_w.abs() / 2.0).min(2.5 * self.noise_w);
            self.noise_w += NOISE_GAIN * (seen_w - self.noise_w);
        }
        self.noise_w = self.noise_w.max(LEAST_NOISE * self.scale_w);
    }
}
