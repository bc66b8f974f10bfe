//! What a server's own reports leave out: a queue in front of it, and frames that it never got.

use super::tuning::TUNING;
use crate::types::Completion;

/// Means over the recent requests, which show a queue that the server does not time.
#[derive(Default)]
pub struct Crowding {
    requests: f64,
    /// The last end, and how soon after it an arrival counts as following it.
    ended: Option<(f64, f64)>,
    /// Their next request came the moment that one ended, as from a queue or a waiting client.
    pub following_share: f64,
    overlapping_share: f64,
    latency_s: f64,
    interval_s: f64,
}

fn blend(mean: &mut f64, value: f64, count: f64) {
    *mean += (value - *mean) / count.clamp(1.0, TUNING.recent_requests);
}

impl Crowding {
    pub fn arrive(&mut self, at_s: f64) {
        let follows = self.ended.is_some_and(|(ended_s, soon_s)| (at_s - ended_s).abs() <= soon_s);
        // It starts from none, since a few requests prove nothing.
        let count = if follows { TUNING.recent_requests } else { self.requests };
        blend(&mut self.following_share, follows.into(), count);
    }

    pub fn finish(&mut self, now_s: f64, latency_s: f64) {
        let soon_s = TUNING.follow_s.max(TUNING.follow_share * latency_s);
        let Some((ended_s, _)) = self.ended.replace((now_s, soon_s)) else { return };
        self.requests += 1.0;
        let interval_s = now_s - ended_s;
        // An overlap is remembered for longer, as a light load has few.
        self.overlapping_share *= 1.0 - 0.25 / TUNING.recent_requests;
        if latency_s > interval_s + soon_s {
            self.overlapping_share = 1.0;
        }
        blend(&mut self.latency_s, latency_s, self.requests);
        // A long rest would hide the rush that follows it.
        blend(&mut self.interval_s, interval_s.min(10.0 * self.latency_s), self.requests);
    }

    /// The share of the time that the work fills, if a request could then be waiting unseen.
    pub fn hidden_load(&self, completion: &Completion) -> f64 {
        if completion.sees_queue || completion.fps.is_some() {
            return 0.0;
        }
        let takes_turns = self.overlapping_share < 0.1 && self.requests >= TUNING.recent_requests;
        let busy_share = if takes_turns { self.latency_s / self.interval_s.max(1e-9) } else { 0.0 };
        busy_share.max(self.following_share).min(1.0)
    }
}

/// The frames that a camera has made and its loop has not taken.
#[derive(Default)]
pub struct Backlog(f64);

impl Backlog {
    /// Gives those that were dropped in the `interval_s` since the last frame's end.
    pub fn dropped(&mut self, fps: f64, interval_s: f64, latency_s: f64) -> u64 {
        if interval_s - latency_s > TUNING.paused_camera_s.max(3.0 / fps) {
            self.0 = 0.0;
            return 0;
        }
        // A frame may end up to a period early or late without any being lost.
        self.0 = (self.0 + interval_s * fps - 1.0).max(-1.0);
        let dropped = self.0.floor().max(0.0);
        self.0 -= dropped;
        dropped as u64
    }
}
