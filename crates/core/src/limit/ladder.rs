//! The steps by which a limit lowers the clocks: first the GPU's, and under its lowest the CPU's.

use super::tuning::TUNING;
use crate::types::{Capabilities, Ceiling, Hertz, Knob, Limit, thinned};

#[derive(Clone, Copy, Debug)]
struct Rung {
    height: f64,
    gpu_hz: Hertz,
    cpu_hz: Option<Hertz>,
}

/// A height is the GPU's clock as a share of the top of its table. The CPU's rungs lie beneath.
pub struct Ladder {
    /// The rungs, the lowest first. There is at least one.
    rungs: Vec<Rung>,
    top_mhz: f64,
}

impl Ladder {
    pub fn of(board: &Capabilities) -> Self {
        let top_mhz = board.table.last().unwrap_or(&board.cap).mhz();
        let cpu = board.others.get(&Knob::Cpu).map(|all| thinned(all, TUNING.most_cpu_clocks));
        let mut cpu = cpu.unwrap_or_default();
        let cpu_top_mhz = cpu.pop().map_or(1.0, Hertz::mhz);
        let under_floor = cpu.into_iter().map(|clock| Rung {
            height: board.floor.mhz() / top_mhz
                - TUNING.cpu_height * (1.0 - clock.mhz() / cpu_top_mhz),
            gpu_hz: board.floor,
            cpu_hz: Some(clock),
        });
        let gpu = thinned(&board.clocks(), TUNING.most_clocks);
        let from_floor = gpu.into_iter().map(|gpu_hz| Rung {
            height: gpu_hz.mhz() / top_mhz,
            gpu_hz,
            cpu_hz: None,
        });
        Self { rungs: under_floor.chain(from_floor).collect(), top_mhz }
    }

    pub fn gpu_clocks(&self) -> Vec<Hertz> {
        self.rungs.iter().filter(|rung| rung.cpu_hz.is_none()).map(|rung| rung.gpu_hz).collect()
    }

    pub fn height_of(&self, gpu_hz: Hertz) -> f64 {
        gpu_hz.mhz() / self.top_mhz
    }

    pub fn bottom(&self) -> f64 {
        self.rungs[0].height
    }

    /// The height of the GPU's lowest clock, with the CPU free.
    pub fn floor(&self) -> f64 {
        self.height_of(self.rungs[0].gpu_hz)
    }

    pub fn top(&self) -> f64 {
        self.rungs[self.rungs.len() - 1].height
    }

    /// The height of the next rung above `height`, if there is one.
    pub fn above(&self, height: f64) -> Option<f64> {
        self.rungs.iter().map(|rung| rung.height).find(|own| *own > height)
    }

    /// The height of the rung that is nearest to `height`.
    pub fn snap(&self, height: f64) -> f64 {
        self.nearest(height).height
    }

    pub fn ceiling(&self, height: f64, cause: Limit) -> Ceiling {
        let Rung { gpu_hz, cpu_hz, .. } = self.nearest(height);
        Ceiling { cause, gpu_hz, cpu_hz }
    }

    fn nearest(&self, height: f64) -> Rung {
        let distance = |rung: &&Rung| (rung.height - height.min(self.top())).abs();
        *self
            .rungs
            .iter()
            .min_by(|a, b| distance(a).total_cmp(&distance(b)))
            .unwrap_or(&self.rungs[0])
    }
}
