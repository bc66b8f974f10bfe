//! The constants of the search. Costs are in natural logarithms, so 0.01 is about 1%.

use core::time::Duration;

use super::process::{Axis, SquaredExponential};

pub struct RefineTuning {
    // How long it goes on.
    /// Caches fill, and a job's hook learns its typical length, within these.
    pub warm_up_steps: u32,
    /// The most for the GPU's clock alone: twelve windows take under a minute.
    pub one_knob_settings_and_windows: (usize, usize),
    /// The most with the CPU's or the memory's too: under three minutes.
    pub more_knobs_settings_and_windows: (usize, usize),
    /// Added under a slowdown bound, which takes repeats to prove.
    pub bound_windows: usize,
    /// After this many the disturbance is not passing, and the search ends with what it has.
    pub most_spoiled_windows: usize,

    // Where it looks.
    /// A probe goes at most this far beyond the clocks measured so far, as a far one can be dear.
    pub stride_factor: f64,
    /// Where the best CPU or memory clock is first looked for, as a share of its top.
    pub other_centre_share: f64,
    /// Longer tables are thinned, as the candidates are their product.
    pub most_clocks_an_axis: [usize; 3],
    /// Only the most promising are weighed in full, which takes their square in time.
    pub shortlist_settings: usize,
    /// Counted in a setting's favour when the shortlist is drawn up.
    pub hope_std_devs: f64,
    /// An unmeasured setting that is less likely to keep the bound is not shortlisted.
    pub least_chance_of_bound: f64,

    // What a probe is worth.
    /// A window as a share of a half-hour job: what a probe's own excess cost weighs.
    pub probe_share: f64,
    /// The least expected fall in cost that is worth another probe.
    pub least_gain_for_probe: f64,
    /// The least that is worth finding out whether a setting keeps the bound.
    pub least_gain_for_proof: f64,
    /// Settings closer in cost can't be told apart, and the faster is taken.
    pub tie_std_devs: f64,
    /// A setting keeps the bound if it is this far short of `bound_slack` past it. With more knobs,
    /// more settings lie near the bound and get their chance of a lucky window.
    pub sure_std_devs: [f64; 3],
    /// In log time: just under the point by which a bound may be missed.
    pub bound_slack: f64,

    // The prior.
    /// The standard deviation of one window's cost. Assumed.
    pub window_noise: f64,
    /// That of a setting's own offset, as one clock can drag another along.
    pub own_step: f64,
    /// How much the clocks' effects may depend on each other, and over what distance.
    pub interaction: SquaredExponential,
    /// A U about as deep as the shipped curves', for a job that partly waits on memory.
    pub gpu_prior: Axis,
    /// The CPU and the memory matter less, and their shape is less known.
    pub other_prior: Axis,

    // When it searches again.
    /// Long enough to need only two sensor readings a second.
    pub drift_block: Duration,
    /// This many changed blocks in a row start the next search; one can be a passing burst.
    pub drift_blocks: u32,
    /// Far above the noise of a block, and of the window that it is compared with.
    pub real_change_factor: f64,
    /// Even under a tight bound, a smaller change in time may be noise.
    pub least_change_factor: f64,
    /// Dynamic padding moves the tokens of a step more than it moves their cost.
    pub real_shape_change_factor: f64,
}

pub const TUNING: RefineTuning = RefineTuning {
    warm_up_steps: 5,
    one_knob_settings_and_windows: (6, 12),
    more_knobs_settings_and_windows: (30, 40),
    bound_windows: 16,
    most_spoiled_windows: 8,
    stride_factor: 1.45,
    other_centre_share: 0.6,
    most_clocks_an_axis: [24, 16, 16],
    shortlist_settings: 48,
    hope_std_devs: 2.0,
    least_chance_of_bound: 0.2,
    probe_share: 0.002,
    least_gain_for_probe: 3e-5,
    least_gain_for_proof: 0.003,
    tie_std_devs: 1.0,
    sure_std_devs: [2.3, 2.6, 2.8],
    bound_slack: 0.009,
    window_noise: 0.01,
    own_step: 0.02,
    interaction: SquaredExponential { height: 0.08, length: 0.6 },
    gpu_prior: Axis {
        curvature: 0.45,
        time_slope: -0.6,
        slope_std_dev: 0.3,
        curvature_std_dev: 0.2,
        smooth: SquaredExponential { height: 0.03, length: 0.35 },
    },
    other_prior: Axis {
        curvature: 0.1,
        time_slope: -0.1,
        slope_std_dev: 0.15,
        curvature_std_dev: 0.1,
        smooth: SquaredExponential { height: 0.08, length: 0.6 },
    },
    drift_block: Duration::from_secs(10),
    drift_blocks: 2,
    real_change_factor: 1.15,
    least_change_factor: 1.05,
    real_shape_change_factor: 1.4,
};
