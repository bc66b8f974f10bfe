//! A type for each physical quantity.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, Mul, Sub};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{BadValue, Expected};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Hertz(pub u64);

impl Hertz {
    /// No GPU runs outside this range, so such a value was given in the wrong unit.
    pub const PLAUSIBLE: std::ops::RangeInclusive<Self> = Self(1_000_000)..=Self(100_000_000_000);

    pub fn from_mhz(mhz: f64) -> Self {
        Self((mhz * 1e6).round() as u64)
    }

    pub fn mhz(self) -> f64 {
        self.0 as f64 / 1e6
    }

    /// The closest of `clocks`, and of two equally close the faster.
    pub fn nearest(self, clocks: impl IntoIterator<Item = Self>) -> Option<Self> {
        clocks.into_iter().min_by_key(|clock| (clock.0.abs_diff(self.0), std::cmp::Reverse(*clock)))
    }

    /// People and tegrastats round clocks: 1300 MHz means the 1300.5 step, and 611 the 612 step.
    pub fn means(self, step: Self) -> bool {
        self.0.abs_diff(step.0) <= step.0 / 200
    }
}

impl fmt::Display for Hertz {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{} MHz", self.mhz()))
    }
}

impl FromStr for Hertz {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let lower = text.trim().to_ascii_lowercase();
        let (number, scale) = [("ghz", 1e9), ("mhz", 1e6), ("khz", 1e3), ("hz", 1.0)]
            .into_iter()
            .find_map(|(unit, scale)| Some((lower.strip_suffix(unit)?, scale)))
            .unwrap_or((&lower, 1.0));
        number
            .trim()
            .parse::<f64>()
            .ok()
            .map(|value| Self((value * scale).round() as u64))
            .filter(|clock| Self::PLAUSIBLE.contains(clock))
            .ok_or_else(|| BadValue::new(text, Expected::Clock))
    }
}

macro_rules! quantity {
    ($name:ident) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub f64);

        impl Add for $name {
            type Output = Self;
            fn add(self, other: Self) -> Self {
                Self(self.0 + other.0)
            }
        }

        impl AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                self.0 += other.0;
            }
        }

        impl Sub for $name {
            type Output = Self;
            fn sub(self, other: Self) -> Self {
                Self(self.0 - other.0)
            }
        }

        impl Div for $name {
            type Output = f64;
            fn div(self, other: Self) -> f64 {
                self.0 / other.0
            }
        }

        impl Sum for $name {
            fn sum<I: Iterator<Item = Self>>(values: I) -> Self {
                values.fold(Self(0.0), Add::add)
            }
        }
    };
}

quantity!(Watts);
quantity!(Joules);

impl Watts {
    /// The lowest of those that are given.
    pub fn least(powers: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        powers.into_iter().flatten().min_by(|a, b| a.0.total_cmp(&b.0))
    }
}

impl FromStr for Watts {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let lower = text.trim().to_ascii_lowercase();
        let units = [("mw", 1e3), ("w", 1.0)].into_iter();
        let watts = units.filter_map(|(unit, per_watt)| {
            Some(lower.strip_suffix(unit)?.trim().parse::<f64>().ok()? / per_watt)
        });
        let plausible = watts.map(Self).find(|power| (0.1..=5000.0).contains(&power.0));
        plausible.ok_or_else(|| BadValue::new(text, Expected::Power))
    }
}

impl Mul<Duration> for Watts {
    type Output = Joules;
    fn mul(self, time: Duration) -> Joules {
        Joules(self.0 * time.as_secs_f64())
    }
}

impl fmt::Display for Watts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:.1} W", self.0))
    }
}

impl fmt::Display for Joules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (value, unit) = match self.0.abs() {
            size if size >= 1e4 => (self.0 / 1e3, "kJ"),
            size if size >= 1.0 || size == 0.0 => (self.0, "J"),
            size if size >= 1e-3 => (self.0 * 1e3, "mJ"),
            _ => (self.0 * 1e6, "µJ"),
        };
        let decimals = if value.abs() < 10.0 { 2 } else { 1 };
        f.pad(&format!("{value:.decimals$} {unit}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Celsius(pub f64);

impl FromStr for Celsius {
    type Err = BadValue;

    /// No module idles under this range, and every one has shut down soon above it.
    fn from_str(text: &str) -> Result<Self, BadValue> {
        let number =
            text.trim().strip_suffix(['C', 'c', '℃']).map(|it| it.trim_end_matches(['°', 'º']));
        let degrees = number.and_then(|number| number.trim().parse().ok());
        let plausible = degrees.filter(|degrees| (30.0..=110.0).contains(degrees));
        plausible.map(Self).ok_or_else(|| BadValue::new(text, Expected::Temperature))
    }
}

impl fmt::Display for Celsius {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:.1} °C", self.0))
    }
}

/// What some work takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub time_s: f64,
    pub energy_j: Joules,
}

impl Cost {
    pub fn power(self) -> Watts {
        Watts(self.energy_j.0 / self.time_s)
    }

    /// Adds the power `base` for all of the time.
    pub fn with_base(self, base: Watts) -> Self {
        Self { energy_j: self.energy_j + Joules(base.0 * self.time_s), ..self }
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.time_s += other.time_s;
        self.energy_j += other.energy_j;
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        let mut sum = Self::default();
        costs.for_each(|cost| sum += cost);
        sum
    }
}

/// How some work stands to a baseline.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gain {
    /// This is negative where the work takes more energy.
    pub saving_pct: f64,
    pub slowdown_pct: Option<f64>,
}

impl Gain {
    /// Takes the energy and the time as multiples of the baseline's.
    pub fn of_ratios(energy: f64, time: Option<f64>) -> Self {
        Self {
            saving_pct: 100.0 * (1.0 - energy),
            slowdown_pct: time.map(|time| 100.0 * (time - 1.0)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Watts, *};

    #[test]
    fn clocks_parse_in_any_unit() {
        for text in ["612MHz", "612 mhz", "0.612GHz", "612000kHz", "612000000", "6.12e8"] {
            assert_eq!(text.parse(), Ok(Hertz(612_000_000)), "{text}");
        }
    }

    #[test]
    fn a_clock_in_the_wrong_unit_is_refused() {
        for text in ["612", "-612MHz", "NaNMHz", "infHz", "612GHz", "fast", ""] {
            assert!(text.parse::<Hertz>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_power_needs_its_unit() {
        for text in ["7.5W", " 7.5 w", "7500mW"] {
            assert_eq!(text.parse(), Ok(Watts(7.5)), "{text}");
        }
        for text in ["30", "0W", "-30W", "NaNW", "infW", "30mW", "30kW", "W"] {
            assert!(text.parse::<Watts>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_temperature_needs_its_unit_and_must_be_one_that_a_module_can_have() {
        for text in ["70C", "70 c", "70°C", " 70.0 °C", "70℃"] {
            assert_eq!(text.parse(), Ok(Celsius(70.0)), "{text}");
        }
        for text in ["70", "700C", "7C", "158F", "NaNC", "C"] {
            assert!(text.parse::<Celsius>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_rounded_clock_means_its_step_but_not_a_neighbour() {
        let mhz = Hertz::from_mhz;
        assert!(mhz(1300.0).means(mhz(1300.5)));
        assert!(mhz(611.0).means(mhz(612.0)));
        assert!(!mhz(612.0).means(mhz(624.75)));
    }
}
