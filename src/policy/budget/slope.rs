//! How power rises with the clock, learnt from the switches made so far.

use std::time::Duration;

use crate::units::Hertz;

/// Before anything is learnt, power grows by e to this from no clock to the table's top: about
/// 11% a step on an AGX Orin, as its fine-tuning curves imply.
const PRIOR: f64 = 1.35;
/// Power never falls as the clock rises, and never rises much faster than its cube.
const PLAUSIBLE: (f64, f64) = (0.1, 4.0);
/// The shares of a surprise that are put down to the whole curve, and to the stretch crossed.
const COMMON_GAIN: f64 = 0.2;
const LOCAL_GAIN: f64 = 0.5;
/// A wrong lesson would bar a clock for good, as that clock is never tried again.
const MEMORY: Duration = Duration::from_secs(300);

/// The logarithm of power, in straight pieces between clocks. It holds for any size of load.
pub struct PowerSlope {
    top_mhz: f64,
    common: f64,
    pieces: Vec<Piece>,
}

struct Piece {
    from: Hertz,
    to: Hertz,
    /// Added to the common slope.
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
        Self { top_mhz: top.mhz(), common: PRIOR, pieces: pieces.collect() }
    }

    /// What a switch multiplies power by.
    pub fn ratio(&self, from: Hertz, to: Hertz) -> f64 {
        let rise = |piece: &Piece| {
            (self.common + piece.own).clamp(PLAUSIBLE.0, PLAUSIBLE.1) * piece.crossed_mhz(from, to)
        };
        (self.pieces.iter().map(rise).sum::<f64>() / self.top_mhz).exp()
    }

    /// Takes the `ratio` that a switch gave, which may be off by the share `std_dev`.
    pub fn learn(&mut self, from: Hertz, to: Hertz, ratio: f64, std_dev: f64) {
        let distance = (to.mhz() - from.mhz()) / self.top_mhz;
        // No clock explains more than this: the load changed at the same moment.
        if !(-PRIOR / 2.0..PLAUSIBLE.1).contains(&(ratio.ln() / distance)) {
            return;
        }
        let trust = 1.0 / (1.0 + (std_dev / (distance * PRIOR / 2.0)).powi(2));
        let innovation = trust * (ratio / self.ratio(from, to)).ln() / distance;
        self.common = (self.common + COMMON_GAIN * innovation).clamp(PLAUSIBLE.0, PLAUSIBLE.1);
        for piece in self.pieces.iter_mut().filter(|piece| piece.crossed_mhz(from, to) != 0.0) {
            piece.own += LOCAL_GAIN * innovation;
        }
    }

    pub fn forget(&mut self, passed: Duration) {
        let kept = (-passed.div_duration_f64(MEMORY)).exp();
        // Only pessimism fades: optimism is corrected by the next try.
        self.common = self.common.min(PRIOR + (self.common - PRIOR) * kept);
        for piece in &mut self.pieces {
            piece.own = piece.own.min(piece.own * kept);
        }
    }
}
