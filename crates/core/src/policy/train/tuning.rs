//! The constants of the policy for training and for frames.

use std::time::Duration;

pub struct RefineTuning {
    /// A choice is told with its saving, which has no margin, only if that is this sure.
    pub most_told_std_dev: f64,
    /// This much time is kept back for the job's end.
    pub deadline_reserve_s: f64,
    /// So is this share of the whole time.
    pub deadline_reserve_share: f64,
    /// As long as the job took to start is kept back too, up to this share of the whole time.
    pub most_share_for_saving: f64,
    /// So much is used of the time that is likely to be spare, but not surely.
    pub share_of_unsure_slack: f64,
    /// The share of the whole time that a pause is taken to last, until one has been seen.
    pub unseen_pause_share: f64,
    /// The rest of the job may take longer than it seems, by this share.
    pub std_dev_of_rest: f64,
    /// Early on it may be longer still, by a share that is this time over the time trained so far.
    pub early_error_s: f64,
    /// The share of the slack that one probe may use up.
    pub probe_share_of_slack: f64,
    /// Nothing is probed with less slack than one visit takes.
    pub least_slack_s: f64,
    /// The share of the time that is left that one trial may take.
    pub trial_share_of_rest: f64,
    /// A deadline is not called unmeetable for a slow start of this length.
    pub deadline_grace_s: f64,
    /// That grace is at most this share of the whole time.
    pub deadline_grace_share: f64,
    /// Near its end a job may change its clock often, and that is told only this often.
    pub least_quiet: Duration,
    /// This many in a row are no passing disturbance.
    pub most_spoiled_trials: u32,
    /// The steps are taken to grow by as much as they have, less this many standard errors.
    pub growth_std_errors: f64,

    // Frames.
    /// A loop that runs as fast as it can keeps this share of the stock governor's speed.
    pub least_speed: f64,
    /// Energy is first expected to be least at this share of the top clock.
    pub frames_hint_share: f64,
    /// Two clocks, or two times, differ if one is this multiple of the other.
    pub distinct_clocks: f64,
    pub distinct_times: f64,
    /// Two times must also differ by this share of the frames' scatter.
    pub blurred_share: f64,
    /// A loop is paced if its time follows the clock to no more than this power.
    pub paced_elasticity: f64,
    /// Where the clocks can't show that, a loop is free if it makes up for less than this share of a
    /// long frame with the next, by so many standard errors. A camera's makes up for half.
    pub made_up_share: f64,
    pub succession_std_errors: f64,
    /// A free loop at a load under this mostly waits for the CPU.
    pub waiting_load: f64,
    /// A probe goes one step under the clocks known so far, or this far.
    pub cautious_stride: f64,
    /// The loop is late once it is this many frames behind.
    pub late_frames: f64,
    /// One frame adds no more than this to that, since a hiccup is not the clock's doing.
    pub most_lost_at_once: f64,
    /// The rate to keep is known only to within this share.
    pub rate_tolerance: f64,
    /// A report of more frames than this may have been rounded.
    pub many_frames: f64,
    /// This many frames get the top clock after that. They end before the next trial is timed.
    pub hurried_frames: f64,
    /// A setting is too slow if the loop is late again within this time, or within so many frames.
    pub soon: Duration,
    pub soon_frames: f64,
    /// The stock governor takes over after this long at the clock that it first had.
    pub lead_in: Duration,
    /// A setting that was too slow is tried again after this, and then after twice as long each time.
    pub first_retry: Duration,
    pub longest_retry: Duration,
}

pub const TUNING: RefineTuning = RefineTuning {
    most_told_std_dev: 0.03,
    deadline_reserve_s: 0.5,
    deadline_reserve_share: 0.001,
    most_share_for_saving: 0.02,
    share_of_unsure_slack: 0.5,
    unseen_pause_share: 0.005,
    std_dev_of_rest: 0.005,
    early_error_s: 0.5,
    probe_share_of_slack: 0.1,
    least_slack_s: 2.0,
    trial_share_of_rest: 0.1,
    deadline_grace_s: 15.0,
    deadline_grace_share: 0.05,
    least_quiet: Duration::from_secs(120),
    most_spoiled_trials: 8,
    growth_std_errors: 3.0,
    least_speed: 0.95,
    frames_hint_share: 0.6,
    distinct_clocks: 1.05,
    distinct_times: 1.03,
    blurred_share: 0.4,
    paced_elasticity: 0.08,
    made_up_share: 0.25,
    succession_std_errors: 2.0,
    waiting_load: 0.5,
    cautious_stride: 1.1,
    late_frames: 0.5,
    most_lost_at_once: 0.3,
    rate_tolerance: 0.005,
    many_frames: 4.0,
    hurried_frames: 3.0,
    soon: Duration::from_secs(2),
    soon_frames: 12.0,
    lead_in: Duration::from_millis(200),
    first_retry: Duration::from_secs(60),
    longest_retry: Duration::from_secs(3600),
};
