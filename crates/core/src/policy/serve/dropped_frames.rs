//! The frames that a camera has made, and its loop has not taken.

use super::tuning::TUNING;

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
