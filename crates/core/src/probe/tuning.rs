//! The constants of the loop that tries a setting.

use std::time::Duration;

pub struct ProbeTuning {
    // Timing.
    /// After a switch, this long and one pass are not timed: work may be queued at the old clock,
    /// and a sensor's first moments are the least like a simple lag.
    pub settle: Duration,
    /// Even the first pass after a switch is timed, where passes take this long.
    pub long_pass_s: f64,
    /// The share of a switch's effect that a sensor may still lack where its lag is not undone.
    pub settled_error: f64,
    /// A stretch is this short after a switch, so that a disturbance spoils little...
    pub shortest_stretch_s: f64,
    /// ...and grows to this while nothing changes, so that the history reaches far back.
    pub longest_stretch_s: f64,
    /// A stretch that a pause cuts shorter than this has too few readings.
    pub least_stretch_s: f64,
    /// The sensors are read often for this long after a switch, while their readings change fast.
    pub transient: Duration,
    /// A job is hopeless after this many pauses in a row with nothing timed between them.
    pub most_fruitless_pauses: u32,

    // History.
    /// A fit's time grows with the first, and with the square of the second.
    pub most_stretches: usize,
    pub most_arms: usize,
    /// Of the passes that count as the job's usual ones: many rounds of a length-grouped loader.
    pub usual_half_life_s: f64,

    // The ledger. A pair is of time, and of energy.
    /// Between passes the GPU is taken to idle at this share of its power in them.
    pub idle_share: f64,
    /// Evaluation is taken to follow the clock as training does, but is never compared. The doubt
    /// of its time and of its energy, as shares of them for each unit of the clock's logarithm.
    pub pause_doubt: [f64; 2],
    /// The doubt, as a share of their cost, of passes that ran at an unknown clock.
    pub disturbed_doubt: f64,
    /// What no fit sees, as a share of the effect: a rail's gain, and heat that builds up slowly.
    pub least_doubt: [f64; 2],
    /// The fit smooths over the knee where short batches begin to wait for the CPU. The doubt, as
    /// a share, for each unit of the sizes' spread and of the clock's logarithm.
    pub shape_doubt: f64,
    /// Likewise of the time alone, for passes of a size that the baseline never ran.
    pub unseen_doubt: f64,
    /// Of a server's energy: as a share of the effect, since short spells blur into each other, and
    /// as a share of what is allowed for batching.
    pub serving_doubt: [f64; 2],
    /// In points. Switching, and jetgov's own work, are in no fit.
    pub least_margin_pct: f64,
    /// A wider margin, in points, says nothing.
    pub widest_margin_pct: f64,
    /// No claim is made if more of the time than this share was disturbed.
    pub most_disturbed_share: f64,
}

pub const TUNING: ProbeTuning = ProbeTuning {
    settle: Duration::from_millis(250),
    long_pass_s: 2.5,
    settled_error: 0.01,
    shortest_stretch_s: 0.7,
    longest_stretch_s: 8.0,
    least_stretch_s: 0.3,
    transient: Duration::from_millis(1200),
    most_fruitless_pauses: 6,
    most_stretches: 320,
    most_arms: 72,
    usual_half_life_s: 120.0,
    idle_share: 0.4,
    pause_doubt: [0.2, 0.25],
    disturbed_doubt: 0.15,
    least_doubt: [0.004, 0.018],
    shape_doubt: 0.004,
    unseen_doubt: 0.03,
    serving_doubt: [0.07, 0.25],
    least_margin_pct: 0.2,
    widest_margin_pct: 15.0,
    most_disturbed_share: 0.2,
};
