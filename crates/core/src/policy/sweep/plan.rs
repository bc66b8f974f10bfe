//! Which settings a sweep visits, and how often.

use crate::outcome::Visit;
use crate::types::{Capabilities, Hertz, Knob, Setting, thinned};

struct SweepTuning {
    /// A longer table, such as Thor's 141 steps, is thinned to this many clocks.
    most_clocks: usize,
    /// The clocks of the GPU, the CPU and the memory in a grid, whose size is their product.
    grid_clocks: [usize; 3],
    /// Under one part in this many of its top, a CPU or memory clock all but stops the board.
    grid_floor_divisor: u64,
    /// As many windows as fit into 90 s, for a job whose passes are alike, and into 3 minutes.
    even_windows: usize,
    uneven_windows: usize,
    least_rounds: usize,
    most_rounds: usize,
}

const TUNING: SweepTuning = SweepTuning {
    most_clocks: 16,
    grid_clocks: [4, 4, 3],
    grid_floor_divisor: 5,
    even_windows: 40,
    uneven_windows: 64,
    least_rounds: 2,
    most_rounds: 5,
};

/// The usable clocks and, where it has a say, the stock governor.
pub fn settings(capabilities: &Capabilities) -> Vec<Setting> {
    let clocks = thinned(&capabilities.clocks(), TUNING.most_clocks).into_iter().map(Some);
    clocks.chain((!capabilities.found_pinned).then_some(None)).map(Setting::gpu).collect()
}

/// A coarse grid over the GPU's clock and those of `knobs` that the board can set.
pub fn grid(capabilities: &Capabilities, knobs: &[Knob]) -> Vec<Setting> {
    let [gpu_clocks, cpu_clocks, mem_clocks] = TUNING.grid_clocks;
    let coarse = |clocks: &[Hertz], most| {
        let top = clocks.last().map_or(0, |top| top.0);
        thinned(
            &clocks[clocks.partition_point(|clock| clock.0 * TUNING.grid_floor_divisor < top)..],
            most,
        )
    };
    let mut grid: Vec<_> = coarse(&capabilities.clocks(), gpu_clocks)
        .into_iter()
        .map(Some)
        .map(Setting::gpu)
        .collect();
    for (knob, clocks) in capabilities.clocks_of(knobs) {
        let clocks = coarse(clocks, if knob == Knob::Cpu { cpu_clocks } else { mem_clocks });
        let with_each =
            |setting: Setting| clocks.iter().map(move |clock| setting.with(knob, Some(*clock)));
        grid = grid.into_iter().flat_map(with_each).collect();
    }
    grid.retain(|setting| *setting != Setting::gpu(setting.gpu_hz));
    grid
}

/// Passes of many shapes take more rounds, so that each clock meets them all.
pub fn default_rounds(settings: usize, is_even: bool) -> u32 {
    let windows = if is_even { TUNING.even_windows } else { TUNING.uneven_windows };
    (windows / settings.max(1)).clamp(TUNING.least_rounds, TUNING.most_rounds) as u32
}

/// Each round in an order of its own, so that a warming board favours no clock.
pub fn shuffled_rounds(settings: &[Setting], rounds: u32, seed: u64) -> Vec<Visit> {
    let mut random = fastrand::Rng::with_seed(seed);
    let round = |repeat| {
        let mut visits: Vec<_> =
            settings.iter().map(|&setting| Visit::new(setting, repeat)).collect();
        random.shuffle(&mut visits);
        visits
    };
    (1..=rounds).flat_map(round).collect()
}
