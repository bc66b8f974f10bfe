//! The shapes of a job's batches. The figures are assumed.

use jetgov::sim::gaussian;

/// Lengths are log-normal, and a batch is padded to its longest row.
#[derive(Clone, Copy, Debug)]
pub struct Batches {
    pub name: &'static str,
    pub rows: u64,
    pub median_length: f64,
    pub sigma: f64,
    /// The rows of this many batches are sorted from long to short.
    pub sorted_batches: usize,
    /// Of the GPU's work at the top clock, for a batch of the median length.
    pub pass_s: f64,
    /// The share of that which no length changes.
    pub fixed_share: f64,
    pub passes_a_step: usize,
}

pub const EVEN: Batches = Batches {
    name: "even",
    rows: 16,
    median_length: 128.0,
    sigma: 0.0,
    sorted_batches: 1,
    pass_s: 0.15,
    fixed_share: 0.3,
    passes_a_step: 1,
};

pub const PADDED: Batches = Batches {
    name: "padded",
    rows: 8,
    median_length: 40.0,
    sigma: 0.6,
    pass_s: 0.25,
    fixed_share: 0.5,
    ..EVEN
};

pub const GROUPED: Batches = Batches {
    name: "grouped",
    median_length: 80.0,
    sigma: 0.7,
    sorted_batches: 50,
    fixed_share: 0.4,
    ..PADDED
};

pub const ACCUMULATED: Batches = Batches {
    name: "accumulated",
    rows: 1,
    median_length: 180.0,
    sigma: 0.7,
    pass_s: 0.4,
    passes_a_step: 16,
    ..EVEN
};

pub const KINDS: [Batches; 4] = [EVEN, PADDED, GROUPED, ACCUMULATED];

const LONGEST_ROW: f64 = 512.0;
/// Of the work that grows with the length, at the median.
const ATTENTION_SHARE: f64 = 0.1;

impl Batches {
    /// Each batch's padded length, without end.
    pub fn lengths(self, seed: u64) -> impl Iterator<Item = u64> {
        let mut random = fastrand::Rng::with_seed(seed ^ 0xba7c);
        let rows = self.rows as usize;
        let group = move || {
            let mut row = || self.median_length * (self.sigma * gaussian(&mut random)).exp();
            let lengths = (0..rows * self.sorted_batches).map(|_| row().clamp(4.0, LONGEST_ROW));
            let mut lengths = Vec::from_iter(lengths.map(|length| length as u64));
            lengths.sort_by(|a, b| b.cmp(a));
            lengths.into_iter().step_by(rows)
        };
        std::iter::repeat_with(group).flatten()
    }

    /// The GPU's work on a batch of `length`, at the top clock.
    pub fn gpu_s(self, length: u64) -> f64 {
        // The longest of 8 rows lies about 1.4 sigma above the median.
        let is_padded = self.sorted_batches == 1 && self.rows > 1;
        let typical = self.median_length * if is_padded { (1.4 * self.sigma).exp() } else { 1.0 };
        let size = length as f64 / typical;
        let growing = (1.0 - ATTENTION_SHARE) * size + ATTENTION_SHARE * size * size;
        self.pass_s * (self.fixed_share + (1.0 - self.fixed_share) * growing)
    }
}
