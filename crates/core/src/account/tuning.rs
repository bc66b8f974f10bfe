//! The constants of the ledger.

use super::RelativeError;

pub struct AccountTuning {
    /// Between passes the GPU is taken to idle at this share of its power in them.
    pub idle_share: f64,
    /// Evaluation is taken to follow the clock as training does, but is never compared. The
    /// uncertainty of its time and of its energy, as shares of them for each unit of the clock's
    /// logarithm.
    pub pause_std_dev: RelativeError,
    /// The uncertainty, as a share of their cost, of passes that ran at an unknown clock.
    pub disturbed_std_dev: f64,
    /// What no fit sees, as a share of the effect: a rail's gain, and heat that builds up slowly.
    pub least_std_dev: RelativeError,
    /// The fit smooths over the knee where short batches begin to wait for the CPU. The
    /// uncertainty, as a share, for each unit of the sizes' spread and of the clock's logarithm.
    pub shape_std_dev: f64,
    /// The time of passes of a size that the baseline never ran is uncertain by this share, for
    /// each unit of the clock's logarithm.
    pub unseen_std_dev: f64,
    /// A server's short periods of work blur into each other, so its saving is uncertain by this
    /// share.
    pub serving_effect_std_dev: f64,
    /// What is allowed for batching is uncertain by this share.
    pub batching_std_dev: f64,
    /// Every margin is at least this many percentage points, since switching and jetgov's own work
    /// are in no fit.
    pub least_margin_pct: f64,
    /// A wider margin, in points, says nothing.
    pub widest_margin_pct: f64,
    /// No claim is made if more of the time than this share was disturbed.
    pub most_disturbed_share: f64,
}

pub const TUNING: AccountTuning = AccountTuning {
    idle_share: 0.4,
    pause_std_dev: RelativeError { time: 0.2, energy: 0.25 },
    disturbed_std_dev: 0.15,
    least_std_dev: RelativeError { time: 0.004, energy: 0.018 },
    shape_std_dev: 0.004,
    unseen_std_dev: 0.03,
    serving_effect_std_dev: 0.07,
    batching_std_dev: 0.25,
    least_margin_pct: 0.2,
    widest_margin_pct: 15.0,
    most_disturbed_share: 0.2,
};
