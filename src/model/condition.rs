//! The question that a split asks of a job.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::workload::{Feature, Features, Value};

/// Whether `feature` is at most a count, or is a category.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "StoredCondition", into = "StoredCondition")]
pub struct Condition {
    pub feature: Feature,
    pub value: Value,
}

impl Condition {
    /// `None` where the job lacks the feature.
    pub fn holds(&self, features: &Features) -> Option<bool> {
        Some(match (features.get(self.feature)?, self.value) {
            (Value::Count(count), Value::Count(limit)) => count <= limit,
            (value, category) => value == category,
        })
    }

    /// One answer as a phrase: "layers > 18", "not decoder".
    pub fn phrase(&self, holds: bool) -> String {
        match (self.value, holds) {
            (Value::Count(limit), true) => format!("{} ≤ {}", self.feature, short(limit)),
            (Value::Count(limit), false) => format!("{} > {}", self.feature, short(limit)),
            (Value::Category(name), true) => name.to_owned(),
            (Value::Category(name), false) => format!("not {name}"),
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.phrase(true))
    }
}

/// A count as model cards write it, where that loses nothing: 1.5B, 70M, 768.
pub(super) fn short(count: u64) -> String {
    [(1_000_000_000, 'B'), (1_000_000, 'M')]
        .into_iter()
        .find(|&(unit, _)| count >= unit && count.is_multiple_of(unit / 100))
        .map_or_else(
            || count.to_string(),
            |(unit, suffix)| format!("{}{suffix}", count as f64 / unit as f64),
        )
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredCondition {
    feature: Feature,
    #[serde(skip_serializing_if = "Option::is_none")]
    at_most: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    is: Option<String>,
}

impl From<Condition> for StoredCondition {
    fn from(Condition { feature, value }: Condition) -> Self {
        match value {
            Value::Count(limit) => Self { feature, at_most: Some(limit), is: None },
            Value::Category(name) => Self { feature, at_most: None, is: Some(name.to_owned()) },
        }
    }
}

impl TryFrom<StoredCondition> for Condition {
    type Error = String;

    fn try_from(StoredCondition { feature, at_most, is }: StoredCondition) -> Result<Self, String> {
        let mut parsed = Features::default();
        if let Some(text) = at_most.map(|limit| limit.to_string()).xor(is) {
            parsed.set(feature, &text)?;
        }
        match parsed.get(feature) {
            Some(value) if matches!(value, Value::Count(_)) == at_most.is_some() => {
                Ok(Self { feature, value })
            }
            _ => Err(format!(
                "the condition on {feature} needs either `at_most` for a count or `is` for a kind"
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_shortened_only_where_that_is_exact() {
        let shown = [768, 70_000_000, 1_250_000_000, 109_483_778].map(short);
        assert_eq!(shown, ["768", "70M", "1.25B", "109483778"]);
    }

    #[test]
    fn a_condition_must_suit_its_feature() {
        for text in [
            r#"{"feature":"layers"}"#,
            r#"{"feature":"layers","is":"12"}"#,
            r#"{"feature":"layers","at_most":12,"is":"12"}"#,
            r#"{"feature":"architecture","at_most":12}"#,
            r#"{"feature":"architecture","is":"mamba"}"#,
        ] {
            assert!(serde_json::from_str::<Condition>(text).is_err(), "{text}");
        }
    }
}
