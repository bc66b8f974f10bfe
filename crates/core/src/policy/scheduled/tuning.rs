//! The constants of a schedule's trial.

pub struct ScheduleTuning {
    /// By then the job has shown its phases, and the hook has settled on its features.
    pub listening_steps: u32,
    /// Fixed in advance, because looking after every round would find wins that are not there.
    pub rounds: usize,
    /// A disturbance that spoils this many is not passing, and the trial is given up.
    pub most_spoiled_windows: u32,
}

pub const TUNING: ScheduleTuning =
    ScheduleTuning { listening_steps: 5, rounds: 6, most_spoiled_windows: 6 };
