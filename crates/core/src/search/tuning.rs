//! The constants of the prober and the ranking. Costs are natural logarithms, so 0.01 is about 1%.

use std::time::Duration;

pub struct SearchTuning {
    // Timing.
    /// After a switch, this long and one pass are not timed: work may be queued at the old clock,
    /// and a sensor's first moments are the least like a simple lag.
    pub settle: Duration,
    /// Even the first pass after a switch is timed, where passes take this long.
    pub long_pass_s: f64,
    /// The share of a switch's effect that a sensor may still lack where its lag is not undone.
    pub settled_error: f64,
    /// An observation is this short after a switch, so that a disturbance spoils little.
    pub shortest_observation_s: f64,
    /// An observation grows to this length while nothing changes, so that the fit reaches far back.
    pub longest_observation_s: f64,
    /// An observation that a pause cuts shorter than this has too few readings.
    pub least_observation_s: f64,
    /// The sensors are read often for this long after a switch, while their readings change fast.
    pub transient: Duration,
    /// A job is hopeless after this many pauses in a row with nothing timed between them.
    pub most_fruitless_pauses: u32,

    // The ranking.
    /// A probe goes at most this far beyond the clocks known so far.
    pub stride_factor: f64,
    /// A longer table of the GPU's clocks is thinned to this many.
    pub most_gpu_clocks: usize,
    /// A longer table of the CPU's or the memory's clocks is thinned to this many.
    pub most_other_clocks: usize,
    /// With several knobs, the GPU's clock moves by at most this many steps at once.
    pub gpu_steps_at_once: usize,
    /// Each other clock moves by at most this many.
    pub other_steps_at_once: usize,
    /// Of two settings that take the same energy, this favours the faster.
    pub price_of_time: f64,
    /// A challenger takes over once it leads by this much, and by this share of its uncertainty.
    pub least_lead: f64,
    pub lead_std_devs: f64,
    /// The stock governor needs no root and suits any load, so a clock must beat it by this much.
    pub lead_on_stock: f64,
    /// A clock stays the incumbent while it beats the stock governor by this many standard
    /// deviations.
    pub std_devs_to_stay: f64,
    /// It takes over from the stock governor once it leads by this many.
    pub std_devs_to_leave_stock: f64,
    /// The fit's uncertainties are widened by this, for what it does not model.
    pub humility: f64,
    pub probes_in_view: f64,
    /// No probe looks for a gain that is smaller than this.
    pub indifference: f64,
    /// Even a probe at no loss keeps the sensors and the CPU busy.
    pub least_price: f64,
}

pub const TUNING: SearchTuning = SearchTuning {
    settle: Duration::from_millis(250),
    long_pass_s: 2.5,
    settled_error: 0.01,
    shortest_observation_s: 0.7,
    longest_observation_s: 8.0,
    least_observation_s: 0.3,
    transient: Duration::from_millis(1200),
    most_fruitless_pauses: 6,
    stride_factor: 1.45,
    most_gpu_clocks: 24,
    most_other_clocks: 32,
    gpu_steps_at_once: 3,
    other_steps_at_once: 6,
    price_of_time: 0.02,
    least_lead: 0.001,
    lead_std_devs: 0.3,
    lead_on_stock: 0.003,
    std_devs_to_stay: 0.5,
    std_devs_to_leave_stock: 1.0,
    humility: 1.15,
    probes_in_view: 4.0,
    indifference: 0.002,
    least_price: 0.005,
};
