//! The constants of a schedule's A/B test.

use std::time::Duration;

pub struct ScheduleTuning {
    /// After this many steps the job has shown its phases, and the hook has settled on its features.
    pub listening_steps: u32,
    /// The rounds are fixed in advance, because looking after every round would find wins that are
    /// not there.
    pub rounds: usize,
    /// The stock governor is the dearest arm, and is measured in one round of this many.
    pub rounds_a_control: usize,
    /// A disturbance that spoils this many windows is not passing, and the test is given up.
    pub most_spoiled_windows: u32,
    /// Each time that this has passed, one more round checks the verdict.
    pub between_checks: Duration,
}

pub const TUNING: ScheduleTuning = ScheduleTuning {
    listening_steps: 5,
    rounds: 6,
    rounds_a_control: 3,
    most_spoiled_windows: 6,
    between_checks: Duration::from_secs(600),
};
