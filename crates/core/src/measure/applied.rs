//! The clock that the GPU really has, which another job or a limit may have decided.

use std::time::Duration;

use crate::types::{Ceiling, Hertz};

#[derive(Clone, Copy, Debug, Default)]
pub struct Applied {
    pin: Option<(Hertz, Duration)>,
    pub is_throttled: bool,
    /// The lowest of the limits' ceilings just now.
    pub ceiling: Option<Ceiling>,
    /// The highest clock that the stock governor has reached since it got the GPU, and when.
    peak: Option<(Hertz, Duration)>,
}

impl Applied {
    pub fn record(&mut self, now: Duration, clock: Option<Hertz>) {
        if self.pin.map(|(pin, _)| pin) != clock {
            self.pin = clock.map(|clock| (clock, now));
            self.peak = None;
        }
    }

    /// Takes a reading of the GPU's clock.
    pub fn see(&mut self, now: Duration, clock: Hertz) {
        match self.peak {
            None => self.peak = Some((clock, Duration::ZERO)),
            Some((peak, _)) if clock > peak && self.pin.is_none() => self.peak = Some((clock, now)),
            Some(_) => {}
        }
    }

    /// When the stock governor was last seen to climb higher than before. Where the GPU often waits,
    /// it takes a second or two to find its level.
    pub fn climbed_at(self) -> Duration {
        self.peak.map_or(Duration::ZERO, |(_, at)| at)
    }

    pub fn is_over_limit(self, clock: Hertz) -> bool {
        self.ceiling.is_some_and(|ceiling| clock > ceiling.gpu_hz)
    }

    /// The clock as a share of `cap`.
    pub fn speed(self, cap: Hertz) -> f64 {
        self.pin.map_or(1.0, |(clock, _)| clock.mhz() / cap.mhz())
    }

    /// The pinned clock, and since when it has held. The stock governor and heat both hide the
    /// clock, and give None.
    pub fn clock(self) -> Option<(Hertz, Duration)> {
        if self.is_throttled { None } else { self.pin }
    }
}
