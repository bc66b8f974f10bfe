//! Whether a job and a board resemble those that the tree was fitted to.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Model;
use crate::types::{Feature, Features, Platform, Value, short_count};

/// The values that one feature took in the training data.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, expecting = "{\"min\": N, \"max\": N} | [KIND, ...]")]
pub enum Seen {
    Range { min: u64, max: u64 },
    Kinds(BTreeSet<String>),
}

impl Seen {
    /// Gives `None` if there are no values.
    pub fn of(values: impl IntoIterator<Item = Value>) -> Option<Self> {
        let values = BTreeSet::from_iter(values);
        Some(match (*values.first()?, *values.last()?) {
            (Value::Count(min), Value::Count(max)) => Self::Range { min, max },
            _ => Self::Kinds(values.iter().map(Value::to_string).collect()),
        })
    }

    fn covers(&self, value: Value) -> bool {
        match (self, value) {
            // People round: 135M is the model of 134,516,160 parameters.
            (&Self::Range { min, max }, Value::Count(count)) => {
                (min - min / 100..=max.saturating_add(max / 100)).contains(&count)
            }
            (Self::Kinds(kinds), Value::Category(name)) => kinds.contains(name),
            _ => false,
        }
    }
}

/// How a job or a board differs from all that a tree was fitted to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unfamiliar {
    Job(Vec<Outlier>),
    Board { trained: String, actual: String },
    PowerMode { trained: String, actual: String },
    Rails { trained: String, actual: String },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outlier {
    pub feature: Feature,
    /// The job's value, as model cards write it.
    pub value: String,
    pub seen: Seen,
}

impl Model {
    /// Whether the board and the power mode are known to be those of its data.
    pub fn was_measured_on(&self, platform: &Platform) -> bool {
        let agree = |own: &Option<String>, other: &Option<String>| {
            own.as_ref().zip(other.as_ref()).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b))
        };
        agree(&self.board, &platform.board) && agree(&self.power_mode, &platform.power_mode)
    }

    /// Gives at most one way in which the job differs from what the model has seen, and one in
    /// which the board does. What is unknown, to the model or to the caller, is not judged.
    pub fn unfamiliar(
        &self,
        features: &Features,
        board: Option<&str>,
        power_mode: Option<&str>,
    ) -> Vec<Unfamiliar> {
        let mut differences = Vec::new();
        let outliers = self.outliers(features);
        if !outliers.is_empty() {
            differences.push(Unfamiliar::Job(outliers));
        }
        if let Some((trained, actual)) = if_different(self.board.as_deref(), board) {
            differences.push(Unfamiliar::Board { trained, actual });
        } else if let Some((trained, actual)) = if_different(self.power_mode.as_deref(), power_mode)
        {
            differences.push(Unfamiliar::PowerMode { trained, actual });
        }
        differences
    }

    fn outliers(&self, features: &Features) -> Vec<Outlier> {
        let outliers = self.features.iter().filter_map(|(&feature, seen)| {
            let value = match features.get(feature).filter(|&value| !seen.covers(value))? {
                Value::Count(count) => short_count(count),
                Value::Category(name) => name.to_owned(),
            };
            Some(Outlier { feature, value, seen: seen.clone() })
        });
        outliers.collect()
    }
}

fn if_different(trained: Option<&str>, actual: Option<&str>) -> Option<(String, String)> {
    let (trained, actual) = trained.zip(actual)?;
    (!trained.eq_ignore_ascii_case(actual)).then(|| (trained.to_owned(), actual.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_board_or_power_mode_is_named_once() {
        let judge = |board, mode| Model::shipped().unfamiliar(&Features::default(), board, mode);
        assert!(judge(Some("agx-orin"), Some("maxn")).is_empty());
        assert!(judge(None, None).is_empty());
        assert_eq!(
            judge(Some("agx-orin"), Some("MODE_15W")),
            [Unfamiliar::PowerMode { trained: "MAXN".into(), actual: "MODE_15W".into() }]
        );
        assert_eq!(
            judge(Some("orin-nano"), Some("MODE_15W")),
            [Unfamiliar::Board { trained: "agx-orin".into(), actual: "orin-nano".into() }]
        );
    }
}
