//! One phase's work under one setting, gathered from between the other phase's.

use crate::measure::{Pass, Reading, ShapeHistogram};
use crate::types::{Setting, Shape};

pub struct ServingWindow {
    pub setting: Setting,
    pub opened_s: f64,
    passes: ShapeHistogram,
    /// The count and the time of requests whose size is not known.
    plain: (u32, f64),
    /// The time with requests in flight. Its energy includes what idling at this setting added.
    pub work: Reading,
    /// How long the setting was held, the idling between requests included.
    pub held_s: f64,
    /// The times of prompts whose length only their request's end will tell, by its serial.
    pub prompts: Vec<(u64, f64)>,
    /// The window has enough work, and only waits for its prompts to end.
    pub is_full: bool,
    pub is_spoiled: bool,
}

impl ServingWindow {
    pub fn new(setting: Setting, opened_s: f64) -> Self {
        let (passes, plain, work, held_s, prompts, is_full, is_spoiled) = Default::default();
        Self { setting, opened_s, passes, plain, work, held_s, prompts, is_full, is_spoiled }
    }

    pub fn add(&mut self, shape: Shape, count: u32, time_s: f64) {
        add(&mut self.passes, shape, count, time_s);
    }

    pub fn add_plain(&mut self, time_s: f64) {
        self.plain = (self.plain.0 + 1, self.plain.1 + time_s);
    }

    pub fn has_passes(&self) -> bool {
        !self.passes.is_empty() || !self.prompts.is_empty() || self.plain.0 > 0
    }

    /// Plain requests have their rate for a size: the rarer they are, the more a pin's idling costs
    /// each, and the slower the stock governor is.
    pub fn passes(&self) -> ShapeHistogram {
        let (mut passes, (count, time_s)) = (self.passes.clone(), self.plain);
        if passes.is_empty() && count > 0 {
            let an_hour = 3600.0 * f64::from(count) / self.held_s.max(1e-3);
            add(&mut passes, Shape { rows: None, tokens: Some(an_hour as u64) }, count, time_s);
        }
        passes
    }
}

fn add(passes: &mut ShapeHistogram, shape: Shape, count: u32, time_s: f64) {
    passes.add(&Pass { shape, time_s: None, count, opens_step: true }, time_s.max(1e-6));
}
