//! The constants of the limits. A height is a share of the GPU's top clock. Any other share is of the
//! budget, unless it says otherwise.

use std::time::Duration;

/// The constants of one controller; feedback.rs has its equations.
pub struct Gains {
    pub smoothing_s: f64,
    pub lead_s: f64,
    /// The height a second, for a whole budget or one degree of room.
    pub gain_per_s: f64,
    /// The ceiling climbs no more often than this.
    pub dwell: Duration,
    /// It may leap, though, to this far under the height that looks safe.
    pub reserve: f64,
    /// Without readings for this long, nothing is known.
    pub blindness: Duration,
    /// A limit can't be met if the lowest rung has been over it for this long, and would still be
    /// after so many times that, at the pace at which the reading falls.
    pub patience: Duration,
    pub foresight: f64,
}

pub struct LimitTuning {
    // The ladder.
    /// Finer steps than these would only make the clocks fidget.
    pub most_clocks: usize,
    pub most_cpu_clocks: usize,
    /// A climb is by one rung, or by this height where the rungs are closer.
    pub rise: f64,
    /// The CPU's whole clock counts for this much height.
    pub cpu_height: f64,
    /// The CPU is capped only once the GPU has had its lowest clock for this long.
    pub cpu_patience: Duration,

    // Pauses.
    /// No ceiling climbs while the GPU rests, unless that has lasted for longer than this.
    pub longest_pause: Duration,
    /// Nor does it until the sensors show the work that follows.
    pub after_pause: Duration,
    /// Rests with less work than this between them count as one.
    pub shortest_work: Duration,

    // Telling.
    /// Readings count as disturbed until the sensor holds only this share of a lowered clock.
    pub aftermath_share: f64,
    /// A limit is said to bind once it has for the first of these, with no break as long as the second.
    pub binding_time: Duration,
    pub unbinding_time: Duration,

    // Temperature.
    pub heat: Gains,
    /// The controller aims this far under the limit, since one step of the clock shows at once.
    pub margin_c: f64,
    /// The whole height is taken to heat the chip by this much, before the controller can act.
    pub quick_heat_c: f64,

    // Power.
    pub power: Gains,
    /// Those gains need a reading that lags by about this much.
    pub least_lag_s: f64,
    /// The controller aims at this share, which leaves room for its own ripple.
    pub aim_share: f64,
    /// Power is taken to grow by e to this over the whole height: 11% a step on an AGX Orin.
    pub power_slope: f64,
    /// On a board that shows no load, the GPU is taken to rest while power is under this share.
    pub resting_share: f64,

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
}

pub const TUNING: LimitTuning = LimitTuning {
    most_clocks: 24,
    most_cpu_clocks: 10,
    rise: 0.07,
    cpu_height: 0.7,
    cpu_patience: Duration::from_secs(1),
    longest_pause: Duration::from_secs(10),
    after_pause: Duration::from_millis(800),
    shortest_work: Duration::from_secs(3),
    aftermath_share: 0.05,
    binding_time: Duration::from_secs(1),
    unbinding_time: Duration::from_secs(60),
    heat: Gains {
        smoothing_s: 0.21,
        lead_s: 1.5,
        gain_per_s: 0.13,
        // nvfancontrol looks every 2 s, and should have had its turn before the next climb.
        dwell: Duration::from_secs(3),
        reserve: 1.0,
        blindness: Duration::from_secs(3),
        patience: Duration::from_secs(10),
        foresight: 12.0,
    },
    margin_c: 1.1,
    quick_heat_c: 8.0,
    power: Gains {
        smoothing_s: 0.16,
        lead_s: 0.55,
        gain_per_s: 12.0,
        dwell: Duration::from_millis(245),
        // A pause shows in the power before it does in the load, and must not look like room.
        reserve: f64::INFINITY,
        blindness: Duration::from_millis(1200),
        patience: Duration::from_secs(2),
        foresight: 0.0,
    },
    least_lag_s: 0.4,
    aim_share: 0.945,
    power_slope: 1.35,
    resting_share: 0.6,
    idle_time: Duration::from_secs(2),
    idle_power_share: 0.8,
    wake_share: 0.06,
    idle_gain: 0.25,
    first_bar: Duration::from_secs(10),
    longest_bar: Duration::from_secs(600),
    alarm_delay: Duration::from_millis(200),
    dip_share: 0.5,
    dip_again_share: 0.7,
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
};
