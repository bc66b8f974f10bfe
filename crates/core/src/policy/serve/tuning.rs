//! The constants of the serving policy. A tail is the share of requests that may be late.

use core::time::Duration;

pub struct ServingTuning {
    // Letting go.
    /// How long the clock is kept after a request, for a server that announces arrivals and so gets
    /// it back within milliseconds.
    pub announced_patience: Duration,
    /// The same for one that gets it back only once a request has finished without it.
    pub patience: Duration,
    /// Patience doubles each time that letting go makes a request late, up to this many times.
    pub most_doublings: u32,
    /// An arrival whose end is never reported must not hold the clock for longer than this...
    pub lost_after_targets: f64,
    /// ...or than this, whichever is more.
    pub lost_after_s: f64,
    /// Warnings and changes of clock are told no more often in the end, to spare the log.
    pub quiet_time: Duration,

    // Choosing a clock.
    /// Just under two sample periods, so that a choice comes with every other sample.
    pub choice_period: Duration,
    /// A clock is kept this long, so that its power can be measured...
    pub dwell: Duration,
    /// ...unless another saves this share of the power.
    pub far_better_share: f64,
    /// After that, a smaller saving is not worth a switch.
    pub better_share: f64,
    /// Counted in an untried clock's favour, which is what gets it tried.
    pub hope_std_devs: f64,
    /// Where the sensor can't tell clocks apart the lower one wins, by this over the whole table.
    pub tilt_share: f64,
    /// A longer table is thinned, as each clock is weighed at each choice.
    pub most_clocks: usize,
    /// A GPU that is busier may be kept so by clients that wait for each answer.
    pub busy_share: f64,
    /// No saving is worth more late requests than the top clock has plus this...
    pub leeway_tails: f64,
    /// ...and with a full error budget, plus this again.
    pub bold_leeway_tails: f64,
    /// With this many late even at the top clock, that clock is all there is to do.
    pub hopeless_tails: f64,

    // Alarms.
    /// The top clock comes at once for such a latency, seen or queued...
    pub far_too_late_targets: f64,
    /// ...or for a run of late requests this unlikely: 3 where none were expected, 14 where 5%
    /// were.
    pub surprise_nats: f64,
    /// A late request leaves a queue, and so makes the next one likelier to be late.
    pub clustering_factor: f64,
    /// How long the top clock then stays: until the next choice has seen the new load.
    pub alarm_time: Duration,

    // The error budget.
    /// What may be spent. The rest is for surprises.
    pub spent_tails: f64,
    /// The budget, and its debt, is limited to what this long pays in, so that a quiet night can't
    /// be saved up for a bad morning...
    pub horizon_s: f64,
    /// ...but it always has room for a long queue's worth of late requests.
    pub least_limit_requests: f64,
    /// With an empty budget, using the whole tail must save this share of the power.
    pub price_share: f64,
    /// A full budget makes the price e to the power of this times lower.
    pub price_steepness: f64,
    /// A debt of this share of the limit is more than chance explains.
    pub spent_at_share: f64,

    // The fits over the clocks.
    /// A curve over the clocks is a trend plus this many bumps, so no shape is ruled out.
    pub bumps: usize,
    /// Of the top clock: just under their spacing, so that neighbours overlap.
    pub bump_width_share: f64,
    /// What was learnt fades in about a day, so that a clock once found bad is tried again.
    pub fade_s: f64,

    // The power model.
    /// A window starts once the sensor lacks only this share of a switch.
    pub settled_share: f64,
    /// Short enough for a dwell to hold one after settling.
    pub power_window: Duration,
    /// The scatter of one window's power until it is measured; few requests make it large.
    pub first_noise_share: f64,
    /// It is never taken to be less, as the sensor's steps are coarse.
    pub least_noise_share: f64,
    /// The scatter is a mean over about a minute.
    pub noise_windows: f64,
    /// How far the prior may be off from the top clock to the lowest...
    pub trend_share: f64,
    /// ...and at any one.
    pub bump_share: f64,

    // The time of a request.
    /// Requests are learnt from in batches, as their mean is steadier than any one.
    pub batch_requests: usize,
    /// Until it is measured, time goes as the clock to minus this power. At 1 it only computes.
    pub time_exponent: f64,
    /// So that anything from waiting on memory to computing alone is likely enough.
    pub time_exponent_std_dev: f64,
    /// How far the mean size may be off, in logarithms, once a batch has been seen.
    pub size_spread: f64,
    /// A run of errors to one side, this large in all, means that the requests have changed.
    pub shift_std_devs: f64,
    /// The sizes are those of this many: enough to have some in the tail.
    pub size_requests: f64,
    /// Bins 13% wide keep the sum over sizes short.
    pub size_bins_per_e: f64,

    // Arrivals.
    /// Kingman's formula has no answer for a GPU that is always busy, yet clients that wait for
    /// each answer keep it so. Past this it scales the waits that were seen.
    pub saturated_share: f64,
    /// Waits come in clumps, so their mean needs this many.
    pub wait_requests: f64,
    /// A steady rate is then known to about 3%.
    pub rate_arrivals: f64,
    /// At which a change of rate is believed. Chance reaches it once in thousands of arrivals.
    pub change_evidence_nats: f64,
    /// Each scale sees periods from a few of its bins to half of them. A day is whole in the last
    /// two.
    pub bin_widths_s: [f64; 4],
    /// So that the last scale holds three weeks.
    pub bins: usize,
    /// A shorter one is left to the finer scale.
    pub shortest_period_bins: usize,
    /// At its period, a history differs from itself by less than this share of what it does at
    /// shorter lags.
    pub likeness_share: f32,
    /// How far ahead it looks: a tick of the governor, and a bin's worth of slip.
    pub lead_s: f64,
}

pub const TUNING: ServingTuning = ServingTuning {
    announced_patience: Duration::from_secs(2),
    patience: Duration::from_secs(5),
    most_doublings: 5,
    lost_after_targets: 10.0,
    lost_after_s: 10.0,
    quiet_time: Duration::from_secs(600),
    choice_period: Duration::from_millis(900),
    dwell: Duration::from_secs(7),
    far_better_share: 0.05,
    better_share: 0.002,
    hope_std_devs: 0.5,
    tilt_share: 0.04,
    most_clocks: 24,
    busy_share: 0.85,
    leeway_tails: 1.0,
    bold_leeway_tails: 1.0,
    hopeless_tails: 4.0,
    far_too_late_targets: 3.0,
    surprise_nats: 19.0,
    clustering_factor: 5.0,
    alarm_time: Duration::from_secs(1),
    spent_tails: 0.75,
    horizon_s: 600.0,
    least_limit_requests: 100.0,
    price_share: 0.25,
    price_steepness: 3.0,
    spent_at_share: 0.9,
    bumps: 10,
    bump_width_share: 0.08,
    fade_s: 86_400.0,
    settled_share: 0.03,
    power_window: Duration::from_secs(3),
    first_noise_share: 0.12,
    least_noise_share: 0.02,
    noise_windows: 20.0,
    trend_share: 0.7,
    bump_share: 0.2,
    batch_requests: 8,
    time_exponent: 0.6,
    time_exponent_std_dev: 0.4,
    size_spread: 0.1,
    shift_std_devs: 5.5,
    size_requests: 500.0,
    size_bins_per_e: 8.0,
    saturated_share: 0.95,
    wait_requests: 1000.0,
    rate_arrivals: 1000.0,
    change_evidence_nats: 7.0,
    bin_widths_s: [1.0, 20.0, 400.0, 3600.0],
    bins: 512,
    shortest_period_bins: 4,
    likeness_share: 0.4,
    lead_s: 1.5,
};
