//! The question that a split asks of a job.

use serde::de::{Error, Unexpected};
use serde::{Deserialize, Deserializer, Serialize};

use crate::types::{Expected, Feature, Features, Value};

/// Whether `feature` is at most a count, or is a category.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "StoredCondition")]
pub struct Condition {
    pub feature: Feature,
    pub value: Value,
}

impl Condition {
    /// Whether the job meets the condition. Gives `None` where the job lacks the feature.
    pub fn holds(&self, features: &Features) -> Option<bool> {
        Some(match (features.get(self.feature)?, self.value) {
            (Value::Count(count), Value::Count(limit)) => count <= limit,
            (value, category) => value == category,
        })
    }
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

impl<'de> Deserialize<'de> for Condition {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let StoredCondition { feature, at_most, is } = StoredCondition::deserialize(from)?;
        let is_category = matches!(feature, Feature::Architecture | Feature::Precision);
        let text = match (is_category, at_most, is) {
            (true, None, Some(kind)) => kind,
            (false, Some(limit), None) => limit.to_string(),
            (true, Some(_), _) => return Err(Error::unknown_field("at_most", &["is"])),
            (false, _, Some(_)) => return Err(Error::unknown_field("is", &["at_most"])),
            (true, None, None) => return Err(Error::missing_field("is")),
            (false, None, None) => return Err(Error::missing_field("at_most")),
        };
        let mut parsed = Features::default();
        parsed.set(feature, &text).map_err(|bad| match bad.expected {
            Expected::OneOf(kinds) => Error::unknown_variant(&text, kinds),
            _ => Error::invalid_value(Unexpected::Other(&text), &"1..1e15"),
        })?;
        let value = parsed.get(feature).expect("it was just set");
        Ok(Self { feature, value })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
