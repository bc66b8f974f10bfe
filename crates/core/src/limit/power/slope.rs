//! How power rises with the clock, learnt from the switches made so far.

use std::time::Duration;

use super::tuning::TUNING;
use crate::types::Hertz;

/// The logarithm of power, in straight pieces between clocks. It holds for any size of load.
pub struct PowerSlope {
    top_mhz: f64,
    pieces: Vec<Piece>,
}

struct Piece {
    from: Hertz,
    to: Hertz,
    /// What was learnt for this range of clocks. It is added to the prior slope.
    own: f64,
}

impl Piece {
    /// How much of it lies between two clocks; negative on the way down.
    fn crossed_mhz(&self, from: Hertz, to: Hertz) -> f64 {
        to.clamp(self.from, self.to).mhz() - from.clamp(self.from, self.to).mhz()
    }
}

impl PowerSlope {
    pub fn new(clocks: &[Hertz], top: Hertz) -> Self {
        let pieces = clocks.windows(2).map(|pair| Piece { from: pair[0], to: pair[1], own: 0.0 });
        Self { top_mhz: top.mhz(), pieces: pieces.collect() }
    }

    /// What a switch multiplies power by.
    pub fn ratio(&self, from: Hertz, to: Hertz) -> f64 {
        let rise = |piece: &Piece| {
            (TUNING.prior_slope + piece.own).clamp(TUNING.least_slope, TUNING.most_slope)
                * piece.crossed_mhz(from, to)
        };
        libm::exp(self.pieces.iter().map(rise).sum::<f64>() / self.top_mhz)
    }

    /// Takes the `ratio` that a switch gave, which may be off by the share `std_dev`.
    pub fn learn(&mut self, from: Hertz, to: Hertz, ratio: f64, std_dev: f64) {
        let distance = (to.mhz() - from.mhz()) / self.top_mhz;
        // No clock explains a slope outside this range, so the load must have changed at the same
        // moment.
        if !(-TUNING.prior_slope / 2.0..TUNING.most_slope).contains(&(libm::log(ratio) / distance))
        {
            return;
        }
        let trust = 1.0 / (1.0 + (std_dev / (distance * TUNING.prior_slope / 2.0)).powi(2));
        let innovation = trust * libm::log(ratio / self.ratio(from, to)) / distance;
        for piece in self.pieces.iter_mut().filter(|piece| piece.crossed_mhz(from, to) != 0.0) {
            piece.own += TUNING.slope_gain * innovation;
        }
    }

    pub fn forget(&mut self, passed: Duration) {
        let kept = libm::exp(-passed.div_duration_f64(TUNING.slope_fade));
        // Only pessimism fades: optimism is corrected by the next try.
        for piece in &mut self.pieces {
            piece.own = piece.own.min(piece.own * kept);
        }
    }
}
