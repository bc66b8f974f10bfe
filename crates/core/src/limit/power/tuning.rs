//! The constants of the power budget. A share is of the budget, unless it says otherwise.

use std::time::Duration;

pub struct BudgetTuning {
    // The room that is left.
    /// Finer steps than these would only make the clock fidget.
    pub most_clocks: usize,
    /// This share of the budget is left unused at all times.
    pub margin_share: f64,
    /// A window that ends sooner than this can't be saved any more.
    pub reaction_s: f64,
    /// How long a higher clock must have looked safe. A load that flickers undoes a quicker climb.
    pub patience: Duration,

    // Idling.
    /// The board is idle once its GPU has idled for this long.
    pub idle_time: Duration,
    /// The board counts as idle only while power is under this share, and no reading is
    /// `wake_share` above the recent ones.
    pub idle_power_share: f64,
    pub wake_share: f64,
    /// The weight of a new reading in the mean of the recent ones.
    pub idle_gain: f64,

    // Alarms and faults.
    /// How long over-current bars a clock. It doubles each time that the alarm comes back.
    pub first_bar: Duration,
    /// A bar lasts no longer than this, as the load may have changed by then.
    pub longest_bar: Duration,
    /// Alarms within this time of the last one may come from before its step down.
    pub alarm_delay: Duration,
    /// Frequent alarms are set against those at this share of the clock, and again once that
    /// evidence has faded to this share.
    pub dip_share: f64,
    pub dip_again_share: f64,
    /// Without readings for longer than a window, nothing is known.
    pub blindness: Duration,
    /// A budget can't be met once the lowest clock has been over it for two windows.
    pub hopeless: Duration,
    /// Readings count as disturbed until the sensor holds only this share of a lowered clock.
    pub aftermath_share: f64,

    // The check of the sensor. Its shares are of the reading.
    /// A current that is frozen still gives this much change in power, through the voltage's jitter.
    pub jitter_share: f64,
    /// The readings are smoothed over the first span, and stand still while they stay within this
    /// share. The clock is smoothed over the second, which is shorter so that it moves first.
    pub standstill_share: f64,
    pub level_span: Duration,
    pub effort_span: Duration,
    /// From this load on, a dip must change the reading at least a little.
    pub least_test_load: f64,
    /// From this load on, there is cause for doubt if the level stands still while the clock rises by
    /// the first share of the top, or if it falls to the second share of itself.
    pub heavy_load: f64,
    pub suspicious_rise: f64,
    pub collapse_share: f64,
    /// How long a doubt must last before the first dip, and before any later one.
    pub sensor_patience: Duration,
    pub longest_sensor_patience: Duration,
    /// A job that ends when the level has been too low for this long is not told that its budget
    /// held.
    pub sensor_first_doubt: Duration,
    /// A dip ends as soon as the reading moves, or else after three of the sensor's lags.
    pub sensor_dip: Duration,

    // The estimate of power.
    /// These lags are tried beside the one that the board states. Too short a lag lets bursts
    /// through, and too long a one makes the clock swing.
    pub other_lags_s: [f64; 4],
    /// The log likelihood by which one of those must beat the board's own. An idle board's readings
    /// favour one by chance, which would misjudge the first burst.
    pub lag_prejudice: f64,
    /// The readings' scatter until it is measured: about one count of the sensor.
    pub first_noise_share: f64,
    /// A sensor that stands on one count is no more exact than this.
    pub least_noise_share: f64,
    /// Scatter is judged across this many readings each way, so that it includes a step's ripple.
    pub noise_span_readings: usize,
    /// The weight of a reading in the scatter, which so spans a few seconds.
    pub noise_gain: f64,
    /// A steady load wanders by this share in a second.
    pub drift_share_per_s: f64,
    /// A change of load is usually this share in size.
    pub jump_share: f64,
    /// The chance that the load changes between two readings, which comes to once in a few seconds.
    pub jump_chance: f64,
    /// This share of a switch's predicted effect may be wrong.
    pub switch_error_share: f64,
    /// This many hypotheses cover the half second in which the sensor shows a jump.
    pub most_hypotheses: usize,
    /// Each reading keeps this share of the evidence for each lag, which so spans about a minute.
    pub evidence_kept: f64,

    // Power against the clock.
    /// Until it is learnt, power grows by e to this from no clock to the top: about 11% a step on
    /// an AGX Orin. That is assumed.
    pub prior_slope: f64,
    /// The slope is at least this, since power never falls as the clock rises.
    pub least_slope: f64,
    /// The slope is at most this, since power never rises much faster than the clock's cube.
    pub most_slope: f64,
    /// A switch teaches only if the power before it was known to within this share of itself.
    pub sure_share: f64,
    /// The share of an error that is put down to the stretch that a switch crossed.
    pub slope_gain: f64,
    /// A slope that was learnt too steep would bar a clock for good, as it is never tried again.
    pub slope_fade: Duration,

    // A server's peak.
    /// A peak is a mean over this long: under the budget's window, so that it is seen in time, and
    /// long enough to even out the estimate's swings.
    pub peak_span_s: f64,
    /// A peak fades by a step of the clock in about a minute.
    pub peak_fade: Duration,
}

pub const TUNING: BudgetTuning = BudgetTuning {
    most_clocks: 24,
    margin_share: 0.015,
    reaction_s: 0.2,
    patience: Duration::from_millis(450),
    idle_time: Duration::from_secs(2),
    idle_power_share: 0.8,
    wake_share: 0.06,
    idle_gain: 0.25,
    first_bar: Duration::from_secs(10),
    longest_bar: Duration::from_secs(600),
    alarm_delay: Duration::from_millis(200),
    dip_share: 0.5,
    dip_again_share: 0.7,
    blindness: Duration::from_millis(1200),
    hopeless: Duration::from_secs(2),
    aftermath_share: 0.05,
    jitter_share: 0.002,
    standstill_share: 0.05,
    level_span: Duration::from_secs(1),
    effort_span: Duration::from_millis(300),
    least_test_load: 0.1,
    heavy_load: 0.5,
    suspicious_rise: 0.3,
    collapse_share: 0.5,
    sensor_patience: Duration::from_secs(2),
    longest_sensor_patience: Duration::from_secs(600),
    sensor_first_doubt: Duration::from_millis(700),
    sensor_dip: Duration::from_millis(1500),
    other_lags_s: [0.02, 0.28, 0.6, 0.8],
    lag_prejudice: 4.0,
    first_noise_share: 0.015,
    least_noise_share: 0.005,
    noise_span_readings: 3,
    noise_gain: 0.02,
    drift_share_per_s: 0.01,
    jump_share: 0.35,
    jump_chance: 0.006,
    switch_error_share: 0.15,
    most_hypotheses: 10,
    evidence_kept: 0.999,
    prior_slope: 1.35,
    least_slope: 0.1,
    most_slope: 4.0,
    sure_share: 0.03,
    slope_gain: 0.25,
    slope_fade: Duration::from_secs(300),
    peak_span_s: 0.6,
    peak_fade: Duration::from_secs(600),
};
