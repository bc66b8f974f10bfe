//! A percentage as people write it in flags and config files.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const MAX: f64 = 10_000.0;

/// From 0% to 10,000%. It is text to serde, such as "0.6%".
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Percent(f64);

impl Percent {
    /// 0.6 for 0.6%.
    pub fn pct(self) -> f64 {
        self.0
    }
}

impl FromStr for Percent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let signed = text.trim().strip_suffix('%');
        match signed.unwrap_or(text).trim().parse::<f64>() {
            Ok(pct) if !(0.0..=MAX).contains(&pct) => {
                Err(format!("{text:?} is out of range; give 0% to {MAX}%"))
            }
            Ok(pct) if signed.is_some() || pct == 0.0 => Ok(Self(pct.abs())),
            Ok(pct) => Err(format!(
                "{text:?} could be a fraction or a percentage; write it with its sign, as in {pct}%{}",
                if pct < 1.0 {
                    format!(" or {}%", (pct * 1e8).round() / 1e6)
                } else {
                    String::new()
                }
            )),
            Err(_) => Err(format!("{text:?} is not a percentage; write it as in 5% or 0.6%")),
        }
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}%", self.0))
    }
}

impl TryFrom<String> for Percent {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Percent> for String {
    fn from(percent: Percent) -> Self {
        percent.to_string()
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
