//! The module's true power over the last second, as well as its sensor lets it be known.

use std::collections::VecDeque;
use std::time::Duration;

use super::filter::{Hypothesis, KalmanBank};
use super::tuning::TUNING;
use crate::types::SensorLag;

/// The budget holds for the mean over any stretch of this length.
pub const WINDOW: Duration = Duration::from_secs(1);

/// A stretch of time at one clock.
struct Segment {
    end: Duration,
    time_s: f64,
    power_w: f64,
    /// The power of its clock over that of the present one, under the same load.
    relative: f64,
}

pub struct PowerTracker {
    /// There is one bank of filters for each candidate lag. The first is for the lag that the board
    /// states.
    filters: Vec<KalmanBank>,
    /// The recent segments, the newest first.
    segments: VecDeque<Segment>,
    readings_w: VecDeque<f64>,
    until: Duration,
    scale_w: f64,
    noise_w: f64,
}

impl PowerTracker {
    pub fn new(lag: SensorLag, now: Duration, reading_w: f64, scale_w: f64) -> Self {
        let lags_s = [lag.seconds()].into_iter().chain(TUNING.other_lags_s);
        Self {
            filters: lags_s.map(|lag_s| KalmanBank::new(lag_s, now, reading_w, scale_w)).collect(),
            segments: VecDeque::new(),
            readings_w: VecDeque::new(),
            until: now,
            scale_w,
            noise_w: TUNING.first_noise_share * scale_w,
        }
    }

    pub fn present(&self) -> Hypothesis {
        let usual = &self.filters[0];
        let rivals =
            self.filters.iter().filter(|it| it.evidence > usual.evidence + TUNING.lag_prejudice);
        rivals.max_by(|a, b| a.evidence.total_cmp(&b.evidence)).unwrap_or(usual).best()
    }

    /// The length and energy of ever longer stretches that end now, up to the window.
    pub fn trailing(&self) -> impl Iterator<Item = (f64, f64)> {
        self.segments.iter().scan((0.0, 0.0), |(time_s, energy_j), segment| {
            let counted_s = segment.time_s.min(WINDOW.as_secs_f64() - *time_s);
            *time_s += counted_s;
            *energy_j += counted_s * segment.power_w;
            Some((*time_s, *energy_j))
        })
    }

    /// The mean power of the last second, once a whole second has been seen.
    pub fn window_mean_w(&self) -> Option<f64> {
        let (time_s, energy_j) = self.trailing().last()?;
        (time_s > 0.99 * WINDOW.as_secs_f64()).then(|| energy_j / time_s)
    }

    /// The mean of the last `span_s`, had all of it run at the present clock.
    pub fn level_w(&self, span_s: f64) -> f64 {
        let mut left_s = span_s;
        let mut energy_j = 0.0;
        for segment in &self.segments {
            let counted_s = segment.time_s.min(left_s);
            left_s -= counted_s;
            energy_j += counted_s * segment.power_w / segment.relative;
        }
        energy_j / span_s
    }

    pub fn switch(&mut self, now: Duration, ratio: f64) {
        self.pass(now);
        self.filters.iter_mut().for_each(|filter| filter.switch(ratio));
        self.segments.iter_mut().for_each(|segment| segment.relative /= ratio);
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
        for segment in self.segments.iter_mut().take_while(|segment| segment.end > present.since) {
            segment.power_w = present.power_w * segment.relative;
        }
    }

    fn pass(&mut self, now: Duration) {
        let time_s = now.saturating_sub(self.until).as_secs_f64();
        if time_s > 0.0 {
            self.until = now;
            self.filters.iter_mut().for_each(|filter| filter.pass(time_s, self.scale_w));
            let power_w = self.present().power_w;
            self.segments.push_front(Segment { end: now, time_s, power_w, relative: 1.0 });
            self.segments.retain(|segment| segment.end + WINDOW > now);
        }
    }

    /// A second difference ignores trends, and the clamp keeps jumps from counting for much.
    fn judge_noise(&mut self, reading_w: f64) {
        self.readings_w.push_front(reading_w);
        self.readings_w.truncate(2 * TUNING.noise_span_readings + 1);
        if let Some(oldest_w) = self.readings_w.get(2 * TUNING.noise_span_readings) {
            let bend_w = reading_w - 2.0 * self.readings_w[TUNING.noise_span_readings] + oldest_w;
            // For white noise the mean bend is about twice the standard deviation.
            let seen_w = (bend_w.abs() / 2.0).min(2.5 * self.noise_w);
            self.noise_w += TUNING.noise_gain * (seen_w - self.noise_w);
        }
        self.noise_w = self.noise_w.max(TUNING.least_noise_share * self.scale_w);
    }
}
