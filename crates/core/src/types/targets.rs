//! A server's targets and a camera's rate, as people write them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{BadValue, Expected};

/// A latency target, from a millisecond to an hour.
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
        (1e-3..=3600.0).contains(&seconds).then_some(Self(seconds)).ok_or("0.001..3600")
    }
}

impl FromStr for Latency {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let time = humantime::parse_duration(text.trim()).ok();
        time.and_then(|time| time.as_secs_f64().try_into().ok())
            .ok_or_else(|| BadValue::new(text, Expected::Latency))
    }
}

/// Tokens a second, from 0.1 to 100,000.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct TokenRate(f64);

impl TokenRate {
    pub fn per_s(self) -> f64 {
        self.0
    }
}

impl TryFrom<f64> for TokenRate {
    type Error = &'static str;

    fn try_from(per_s: f64) -> Result<Self, Self::Error> {
        (0.1..=1e5).contains(&per_s).then_some(Self(per_s)).ok_or("0.1..100000")
    }
}

impl FromStr for TokenRate {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let per_s = text.trim().parse::<f64>().ok();
        per_s
            .and_then(|per_s| per_s.try_into().ok())
            .ok_or_else(|| BadValue::new(text, Expected::TokenRate))
    }
}

/// Frames a second, from 0.01 to 10,000.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct FrameRate(f64);

impl FrameRate {
    pub fn per_s(self) -> f64 {
        self.0
    }
}

impl TryFrom<f64> for FrameRate {
    type Error = &'static str;

    fn try_from(per_s: f64) -> Result<Self, Self::Error> {
        (0.01..=1e4).contains(&per_s).then_some(Self(per_s)).ok_or("0.01..10000")
    }
}

impl FromStr for FrameRate {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let per_s = text.trim().trim_end_matches("fps").trim().parse::<f64>().ok();
        per_s
            .and_then(|per_s| per_s.try_into().ok())
            .ok_or_else(|| BadValue::new(text, Expected::FrameRate))
    }
}

/// The percentile that a target holds for, from 50 to 99.99.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Percentile(f64);

impl Percentile {
    pub fn pct(self) -> f64 {
        self.0
    }

    pub fn share(self) -> f64 {
        self.0 / 100.0
    }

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
        (50.0..=99.99).contains(&pct).then_some(Self(pct)).ok_or("50..99.99")
    }
}

impl FromStr for Percentile {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let number = text.trim().trim_start_matches(['p', 'P']).trim_end_matches('%').trim();
        number
            .parse::<f64>()
            .ok()
            .and_then(|pct| pct.try_into().ok())
            .ok_or_else(|| BadValue::new(text, Expected::Percentile))
    }
}

impl fmt::Display for Percentile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "p{}", self.0)
    }
}

/// What a target can be set for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Metric {
    Latency,
    FirstToken,
    /// The mean time from one token of a reply to the next.
    TokenGap,
    /// The time that a frame keeps its loop from the next.
    Frame,
}

impl Metric {
    pub const ALL: [Self; 4] = [Self::Latency, Self::FirstToken, Self::TokenGap, Self::Frame];
}

/// Each holds by itself, for `percentile` of the requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Targets {
    pub latency_s: Option<f64>,
    pub first_token_s: Option<f64>,
    pub tokens_per_s: Option<f64>,
    pub fps: Option<f64>,
    pub percentile: Percentile,
}

impl Targets {
    pub fn limit_s(&self, metric: Metric) -> Option<f64> {
        match metric {
            Metric::Latency => self.latency_s,
            Metric::FirstToken => self.first_token_s,
            Metric::TokenGap => self.tokens_per_s.map(f64::recip),
            Metric::Frame => self.fps.map(f64::recip),
        }
    }

    pub fn is_any_set(&self) -> bool {
        Metric::ALL.iter().any(|metric| self.limit_s(*metric).is_some())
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
