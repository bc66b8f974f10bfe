//! Tells a target that can't be met from a passing queue.

/// The late requests at the fastest setting, since the percentile last held there.
#[derive(Default)]
pub struct LateRequests {
    since_s: f64,
    requests: f64,
    excess: f64,
}

impl LateRequests {
    /// Says whether they are too many for a passing queue.
    pub fn add(&mut self, now_s: f64, tail: f64, is_late: bool) -> bool {
        if self.excess <= 0.0 {
            *self = Self { since_s: now_s, ..Self::default() };
        }
        self.requests += 1.0;
        self.excess += f64::from(is_late) - tail;
        let is_mostly_late = self.excess >= (self.requests / 2.0).max(4.0);
        is_late && (self.excess >= 30.0 || is_mostly_late && now_s - self.since_s >= 2.0)
    }
}
