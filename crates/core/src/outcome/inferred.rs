//! What an inference loop achieved.

use serde::{Deserialize, Serialize};

use crate::types::FrameRate;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inferred {
    pub count: u64,
    /// The rate and the energy are of the time in which the loop ran, without its start and its pauses.
    pub per_second: Option<f64>,
    pub joules_per_frame: Option<f64>,
    pub fps_target: Option<FrameRate>,
    /// Whether something other than the clock sets the rate, as a camera does. It is None until the
    /// clocks that were tried have shown it.
    pub is_paced: Option<bool>,
    /// The loop runs as fast as it can, and the GPU mostly waits for the CPU, whose clock is not tuned.
    pub waits_for_cpu: bool,
}

impl Inferred {
    /// A rate within this share of the target keeps it.
    pub const TOLERANCE: f64 = 0.01;

    pub fn misses_target(self) -> bool {
        let both = self.per_second.zip(self.fps_target);
        both.is_some_and(|(rate, target)| rate < (1.0 - Self::TOLERANCE) * target.per_s())
    }
}
