//! A percentage as people write it in flags and config files.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{BadValue, Expected};

const MAX: f64 = 10_000.0;

/// A percentage from 0% to 10,000%. Serde reads and writes it as text, such as "0.6%".
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Percent(f64);

impl Percent {
    /// Gives 0.6 for 0.6%.
    pub fn pct(self) -> f64 {
        self.0
    }
}

impl FromStr for Percent {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let signed = text.trim().strip_suffix('%');
        let expected = match signed.unwrap_or(text).trim().parse::<f64>() {
            Ok(pct) if !(0.0..=MAX).contains(&pct) => Expected::PercentUpTo(MAX),
            Ok(pct) if signed.is_some() || pct == 0.0 => return Ok(Self(pct.abs())),
            Ok(number) => Expected::PercentSign(number),
            Err(_) => Expected::Percent,
        };
        Err(BadValue::new(text, expected))
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}%", self.0))
    }
}

impl Serialize for Percent {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Percent {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = String::deserialize(from)?;
        text.parse()
            .map_err(|_| de::Error::invalid_value(de::Unexpected::Str(&text), &"0%..10000%"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_zero_may_go_without_its_sign() {
        for (text, pct) in [("0.6%", 0.6), (" 10 % ", 10.0), ("0", 0.0)] {
            assert_eq!(text.parse().map(Percent::pct), Ok(pct));
        }
        for text in ["5", "0.05", "-1%", "NaN%", "inf%", "%", "5%%", "1e9%"] {
            assert!(text.parse::<Percent>().is_err(), "{text}");
        }
    }

    #[test]
    fn serde_writes_and_checks_the_same_text() {
        let percent: Percent = serde_json::from_str("\"0.6%\"").unwrap();
        assert_eq!(serde_json::to_string(&percent).unwrap(), "\"0.6%\"");
        assert!(serde_json::from_str::<Percent>("\"-1%\"").is_err());
    }
}
