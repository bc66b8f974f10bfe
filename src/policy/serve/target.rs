//! A latency target, as people write it.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// From a millisecond to an hour.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Latency(f64);

impl Latency {
    pub fn seconds(self) -> f64 {
        self.0
    }
}

impl TryFrom<f64> for Latency {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        (1e-3..=3600.0).contains(&seconds).then_some(Self(seconds)).ok_or("not from 1ms to 1h")
    }
}

impl FromStr for Latency {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let time = humantime::parse_duration(text.trim()).ok();
        time.and_then(|time| time.as_secs_f64().try_into().ok()).ok_or_else(|| {
            format!("{text:?} is not a latency from 1ms to 1h; write it with a unit, as in 200ms")
        })
    }
}

/// From 50 to 99.99.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Percentile(f64);

impl Percentile {
    /// The share of requests that may be late.
    pub fn tail(self) -> f64 {
        (100.0 - self.0) / 100.0
    }
}

impl Default for Percentile {
    fn default() -> Self {
        Self(95.0)
    }
}

impl TryFrom<f64> for Percentile {
    type Error = &'static str;

    fn try_from(pct: f64) -> Result<Self, Self::Error> {
        (50.0..=99.99).contains(&pct).then_some(Self(pct)).ok_or("not from 50 to 99.99")
    }
}

impl FromStr for Percentile {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.trim().trim_start_matches(['p', 'P']).trim_end_matches('%').trim();
        number.parse::<f64>().ok().and_then(|pct| pct.try_into().ok()).ok_or_else(|| {
            format!("{text:?} is not a percentile from 50 to 99.99; write it as in 99 or 99.9")
        })
    }
}

impl fmt::Display for Percentile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "p{}", self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LatencyTarget {
    pub latency_s: f64,
    pub percentile: Percentile,
}

impl fmt::Display for LatencyTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} within {}", self.percentile, shown(self.latency_s))
    }
}

/// "8.4 ms", "200 ms", "1.25 s".
pub fn shown(latency_s: f64) -> String {
    if latency_s < 1.0 {
        format!("{} ms", (latency_s * 1e4).round() / 10.0)
    } else {
        format!("{} s", (latency_s * 100.0).round() / 100.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_latency_needs_a_unit_and_a_sane_size() {
        for text in ["200ms", " 200 ms", "0.2s"] {
            assert_eq!(text.parse().map(Latency::seconds), Ok(0.2), "{text}");
        }
        for text in ["200", "0", "0ms", "-1s", "2h", "5us", "soon", ""] {
            assert!(text.parse::<Latency>().is_err(), "{text}");
        }
        assert!(serde_json::from_str::<Latency>("0").is_err());
    }

    #[test]
    fn a_percentile_is_never_a_fraction() {
        for text in ["99", "p99", "99%", "99.0"] {
            assert_eq!(text.parse().map(Percentile::tail), Ok(0.01), "{text}");
        }
        for text in ["0.95", "100", "NaN", "median"] {
            assert!(text.parse::<Percentile>().is_err(), "{text}");
        }
    }
}
