//! What a board's sensors read at one moment.

use std::collections::BTreeMap;
use std::iter::Sum;

use crate::types::{Celsius, Hertz, Joules, Watts};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sample {
    /// The clock that the driver asked for, which proves nothing while the GPU idles.
    pub gpu_hz: Option<Hertz>,
    /// The GPU may stay under a pin by itself, as a card does for its power limit or its voltage,
    /// and then that is what the pin gives.
    pub may_sag: bool,
    /// The GPU's load, from 0 to 1. It is one reading, not a mean.
    pub load: Option<f64>,
    /// Each rail's power by its label, or the board's error.
    pub rail_w: BTreeMap<String, Result<Watts, String>>,
    /// The energy counter of a board with one rail.
    pub counted_j: Option<Joules>,
    pub counter_check: CounterCheck,
    /// The GPU's temperature.
    pub temp_c: Option<f64>,
    /// That of the chip's hottest spot, or the board's error. It is read only for a limit on it.
    pub junction_c: Option<Result<Celsius, String>>,
    /// Heat is holding the clock down.
    pub throttled: bool,
    /// What holds the clock back, where the driver names that.
    pub throttle_reasons: Vec<String>,
    pub overcurrent_events: Option<u64>,
}

/// How an energy counter compares with the power readings. Only one that agrees is used.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum CounterCheck {
    #[default]
    Pending,
    Agrees,
    /// The counter's energy is this multiple of the readings' integral.
    Disagrees(f64),
}

impl Sample {
    /// The power of `rails` together.
    pub fn power(&self, rails: &[String]) -> Option<Watts> {
        sum_rails(rails, |label| self.rail_w.get(label)?.as_ref().ok().copied())
    }

    /// Whether the GPU is off `pin` in a way that spoils a measurement.
    pub fn is_off(&self, pin: Hertz) -> bool {
        self.gpu_hz.is_some_and(|actual| !actual.means(pin) && (actual > pin || !self.may_sag))
    }
}

/// Gives None unless there are `rails` and each has a figure, since a part of them would pass for
/// the whole.
pub fn sum_rails<T: Sum>(rails: &[String], of_rail: impl Fn(&str) -> Option<T>) -> Option<T> {
    if rails.is_empty() {
        return None;
    }
    rails.iter().map(|label| of_rail(label)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn power_is_of_the_named_rails_or_unknown() {
        let rails = [("A", Ok(Watts(30.0))), ("B", Ok(Watts(2.0))), ("C", Err(String::new()))];
        let rail_w = rails.map(|(label, power)| (label.to_owned(), power)).into();
        let sample = Sample { rail_w, ..Sample::default() };
        let power = |labels: &str| sample.power(&Vec::from_iter(labels.chars().map(String::from)));
        assert_eq!([power("BA"), power("B")], [Some(Watts(32.0)), Some(Watts(2.0))]);
        assert_eq!([power("AC"), power("AD"), power("")], [None; 3]);
    }
}
