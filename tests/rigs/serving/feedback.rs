//! The plain rival: a step down after a batch of requests with time to spare, and up after a slow one.

use jetgov_core::governor::Options;
use jetgov_core::types::{Completion, Hertz, Setting};

use super::Metric;

const BATCH: usize = 20;
/// Of the targets, which the batch's slowest request must be under.
const SPARE_SHARE: f64 = 0.8;

pub struct Feedback {
    clocks: Vec<Hertz>,
    step: usize,
    count: usize,
    worst_share: f64,
}

impl Feedback {
    pub fn new(clocks: Vec<Hertz>) -> Self {
        Self { step: clocks.len() - 1, clocks, count: 0, worst_share: 0.0 }
    }

    pub fn setting(&self) -> Setting {
        Setting::gpu(Some(self.clocks[self.step]))
    }

    pub fn add(&mut self, answer: &Completion, options: &Options) {
        let share = |figure: &Metric| Some(figure.of(answer)? / figure.limit_s(options)?);
        self.worst_share = Metric::ALL.iter().filter_map(share).fold(self.worst_share, f64::max);
        self.count += 1;
        if self.worst_share > 1.0 {
            self.step = (self.step + 1).min(self.clocks.len() - 1);
        } else if self.count < BATCH {
            return;
        } else if self.worst_share < SPARE_SHARE {
            self.step = self.step.saturating_sub(1);
        }
        self.count = 0;
        self.worst_share = 0.0;
    }
}
