//! Tells a pause in the GPU's work, through which a ceiling must last, from idling.

use std::time::Duration;

use super::tuning::TUNING;

#[derive(Default)]
pub struct Rests {
    busy_at: Option<Duration>,
    /// When the latest rest began, and when it was last seen.
    rest: Option<(Duration, Duration)>,
}

impl Rests {
    pub fn see(&mut self, now: Duration, works: bool) {
        if works {
            self.busy_at = Some(now);
            return;
        }
        // A camera rests between its frames. That makes one endless rest, and no pause.
        let earlier = self.rest.filter(|(_, seen_at)| now < *seen_at + TUNING.shortest_work);
        self.rest = Some((earlier.map_or(now, |(since, _)| since), now));
    }

    pub fn is_idle(&self, now: Duration) -> bool {
        self.busy_at.is_none_or(|at| now >= at + TUNING.longest_pause)
    }

    pub fn is_pausing(&self, now: Duration) -> bool {
        !self.is_idle(now)
            && self.rest.is_some_and(|(since, seen_at)| {
                now < seen_at + TUNING.after_pause && seen_at < since + TUNING.longest_pause
            })
    }
}
