//! The constants of the ledger. Uncertainties are standard deviations, as shares.

use std::time::Duration;

pub struct AccountTuning {
    // The whole board.
    /// Readings that lie further apart say nothing of the time between, as after a suspend.
    pub longest_board_gap: Duration,
    /// The board idles while its GPU does and it draws at most this multiple of its least power.
    pub most_idle_ratio: f64,
    /// Once the GPU has rested for the first of these, that least power may grow by e in the second.
    pub board_rest: Duration,
    pub idle_rise_time: Duration,

    // What the fit does not see.
    /// A rail's gain, and heat that builds up slowly, make this share of an effect on energy
    /// uncertain. The next is the same for time.
    pub effect_std_dev: f64,
    pub time_effect_std_dev: f64,
    /// A server's short periods of work blur into each other, so its share is larger.
    pub served_effect_std_dev: f64,
    /// The fit smooths over the knee where short batches begin to wait for the CPU. This is for
    /// each unit of the sizes' spread and of the clock's logarithm.
    pub shape_std_dev: f64,
    /// The time of passes of a size that the baseline never ran is uncertain by this much, for each
    /// unit of the clock's logarithm.
    pub unseen_std_dev: f64,
    /// Under this load the stock governor has a choice of clocks, and what came before decides it. So
    /// its energy in a short visit may differ from that of a whole run, by the next share.
    pub steady_stock_load: f64,
    pub unsteady_stock_std_dev: f64,
    /// What is allowed for batching is uncertain by this share of it.
    pub batching_std_dev: f64,
    /// An evaluation's time may follow the clock in full or not at all. It is taken to follow to
    /// this power, and what that takes off the worst case is uncertain by the next share of it.
    pub evaluation_elasticity: f64,
    pub evaluation_std_dev: f64,
    /// The uncertainty of work that ran off the baseline and can't be compared with it.
    pub unjudged_std_dev: f64,
    /// A pin moves the power even of an idle GPU by about this much.
    pub idle_pin_std_dev: f64,

    // The claim.
    /// Every margin is at least this many percentage points, since switching and jetgov's own work
    /// are in no fit.
    pub least_margin_pct: f64,

    // The idle power.
    /// It is read from intervals that last this long, at a load under this share.
    pub least_idle_s: f64,
    pub idle_load: f64,
    /// The time just after a request counts this much beside a rest.
    pub weight_after_work: f64,
    pub idle_half_life_s: f64,
    /// Until it has been read, it is taken to be this share of the mean power.
    pub guessed_idle_share: f64,
    /// A server's power is told if no more than this share of its time was shared with other work.
    pub most_unpriced_share: f64,
    /// Until the server has rested, it is given only up to this much idling for each second of work.
    pub most_unrested_idling: f64,
    /// With no reading of the idle power at all, it is given only up to this much.
    pub most_guessed_idling: f64,
}

pub const TUNING: AccountTuning = AccountTuning {
    longest_board_gap: Duration::from_secs(10),
    most_idle_ratio: 1.25,
    board_rest: Duration::from_secs(60),
    idle_rise_time: Duration::from_secs(1800),
    effect_std_dev: 0.018,
    time_effect_std_dev: 0.004,
    served_effect_std_dev: 0.07,
    shape_std_dev: 0.004,
    unseen_std_dev: 0.03,
    steady_stock_load: 0.9,
    unsteady_stock_std_dev: 0.015,
    batching_std_dev: 0.25,
    evaluation_elasticity: 0.6,
    evaluation_std_dev: 0.7,
    unjudged_std_dev: 0.18,
    idle_pin_std_dev: 0.02,
    least_margin_pct: 0.4,
    least_idle_s: 1.0,
    idle_load: 0.1,
    weight_after_work: 0.02,
    idle_half_life_s: 15.0,
    guessed_idle_share: 0.4,
    most_unrested_idling: 2.0,
    most_guessed_idling: 0.4,
    most_unpriced_share: 0.05,
};
