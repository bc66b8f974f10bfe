//! The constants of the fit. Sizes of effects are standard deviations of natural logarithms, so
//! 0.01 is about 1%. They only say what is likely: a few seconds of a job outweigh any of them.

use super::regression::Noise;

/// The prior of a response along one clock's logarithm.
pub struct AxisPrior {
    pub slope: f64,
    pub curvature: f64,
    /// The height and length of smooth waves.
    pub waves: f64,
    pub wavelength: f64,
}

/// The prior of one response: time or power.
pub struct ResponsePrior {
    pub gpu: AxisPrior,
    /// The prior along the CPU's clock, and along the memory's.
    pub other: AxisPrior,
    /// How far the clocks' effects may depend on each other.
    pub together: f64,
    /// How far one setting may lie off the smooth curve.
    pub own_step: f64,
    /// How far the stock governor may lie from the top clock.
    pub stock_step: f64,
    /// The expected slope of the response against the logarithm of a pass's size. The next two are
    /// that slope's standard deviation, and the size of a bend in it.
    pub size_slope: f64,
    pub size_slope_std_dev: f64,
    pub size_bend: f64,
    /// The size of a local departure from that line.
    pub bump: f64,
    /// How far that slope may change with the clock's logarithm, and under the stock governor.
    pub by_depth: f64,
    pub by_stock: f64,
    /// The usual noise of one pass's time, or of one second's power.
    pub noise: Noise,
}

pub struct FitTuning {
    pub time: ResponsePrior,
    pub power: ResponsePrior,

    // The expected curve.
    /// The share of a pass that takes longer as the GPU's clock falls, and as another's does.
    pub gpu_bound_share: f64,
    pub other_bound_share: f64,
    /// The curvature of energy's U, which is about as deep as in the shipped curves.
    pub gpu_curvature: f64,
    /// The other clocks matter less, and are first looked for this far under their top.
    pub other_curvature: f64,
    pub other_hint: f64,
    /// An arm that changes clock within a step is like no other.
    pub mixed_step: f64,
    /// How far the stock governor may lie from a pin at its mean clock, where work comes and goes.
    pub served_stock_step: f64,

    // Shapes.
    /// Bumps lie this far apart in the logarithm of the size. That is fine enough for the knee
    /// where a batch waits for the CPU.
    pub bump_spacing: f64,
    /// There are at most this many bumps, as each costs four weights.
    pub most_bumps: usize,
    /// A bump's dependence on the arm, as a share of the slope's.
    pub bump_share: f64,
    /// The effect of the rows, of opening a step, and of not telling the size.
    pub other_shape: f64,
    /// Takes the place of `by_stock` for a server, whose load decides that governor's clock.
    pub request_by_stock: f64,
    /// The effect of the logarithm of the time between requests.
    pub by_spacing: f64,

    /// Idling is taken to draw at most this share of what any work does.
    pub most_idle_share: f64,

    // Noise.
    /// A server's requests scatter this many times more than a training job's passes.
    pub request_scatter_factor: f64,
    /// Its rounds of decoding scatter this many times more.
    pub decode_scatter_factor: f64,
    /// The standard deviation of the sensor's lag about the stated one. Sensors of one kind differ,
    /// and so does a kernel's averaging.
    pub lag_std_dev_s: f64,
    /// Beyond this many passes and seconds, what the model lacks no longer averages out.
    pub most_passes: f64,
    pub most_seconds: f64,
    /// How far the logarithm of a job's noise may lie under and over the usual one's.
    pub quieter_spread: f64,
    pub noisier_spread: f64,
    /// The estimate moves by this factor, and stays above a floor that no real job is under.
    pub noise_step: f64,
    pub least_noise: f64,
    /// A surprise beyond this is a jump of the level.
    pub jump_std_devs: f64,
    /// Each refit estimates the noise and the jumps this many times. The jumps carry over, so a few
    /// are enough.
    pub reweightings: usize,
    /// The uncertainty that evidence gains for each second of its age.
    pub ageing_per_s: f64,
    /// Evidence from when the job ran this far from its present level, as in a cold start, is of
    /// another job: half of the distance beyond is added to its uncertainty.
    pub same_level: f64,

    // What is kept.
    /// A fit takes time in proportion to its observations, and to the square of its arms.
    pub most_observations: usize,
    pub most_arms: usize,
    /// A pass's weight among the job's usual ones halves in this time, which spans many rounds of a
    /// loader that groups by length.
    pub usual_half_life_s: f64,
    /// An observation that is longer than this, amid others of its arm, is the first to be dropped.
    pub redundant_s: f64,
}

pub const TUNING: FitTuning = FitTuning {
    time: ResponsePrior {
        gpu: AxisPrior { slope: 0.3, curvature: 0.15, waves: 0.03, wavelength: 0.35 },
        other: AxisPrior { slope: 0.2, curvature: 0.12, waves: 0.04, wavelength: 0.6 },
        together: 0.08,
        own_step: 0.012,
        stock_step: 0.06,
        size_slope: 0.65,
        size_slope_std_dev: 0.35,
        size_bend: 0.12,
        bump: 0.05,
        by_depth: 0.2,
        by_stock: 0.01,
        noise: Noise { scatter: 0.015, wander: 0.002 },
    },
    power: ResponsePrior {
        gpu: AxisPrior { slope: 0.35, curvature: 0.2, waves: 0.03, wavelength: 0.35 },
        other: AxisPrior { slope: 0.2, curvature: 0.1, waves: 0.04, wavelength: 0.6 },
        together: 0.06,
        own_step: 0.03,
        stock_step: 0.15,
        size_slope: 0.05,
        size_slope_std_dev: 0.2,
        size_bend: 0.06,
        bump: 0.04,
        by_depth: 0.15,
        by_stock: 0.18,
        noise: Noise { scatter: 0.008, wander: 0.005 },
    },
    gpu_bound_share: 0.7,
    other_bound_share: 0.12,
    gpu_curvature: 0.45,
    other_curvature: 0.1,
    other_hint: 0.5,
    mixed_step: 0.3,
    served_stock_step: 0.15,
    bump_spacing: 0.4,
    most_bumps: 8,
    bump_share: 0.4,
    other_shape: 0.3,
    request_by_stock: 0.18,
    by_spacing: 0.15,
    most_idle_share: 0.9,
    request_scatter_factor: 6.0,
    decode_scatter_factor: 2.0,
    lag_std_dev_s: 0.25,
    most_passes: 12.0,
    most_seconds: 2.0,
    quieter_spread: 0.5,
    noisier_spread: 1.2,
    noise_step: 1.3,
    least_noise: 0.0005,
    jump_std_devs: 2.5,
    reweightings: 2,
    ageing_per_s: 1e-5,
    same_level: 0.15,
    most_observations: 320,
    most_arms: 72,
    usual_half_life_s: 120.0,
    redundant_s: 2.0,
};
