//! Whether a job and a board resemble those that the tree was fitted to.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Model;
use super::condition::short;
use crate::text::printable;
use crate::workload::{Features, Value};

const REMEDY: &str = "measure the job with `jetgov collect` and fit a tree with `jetgov train`";

/// The values that one feature took in the training data.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a feature's `min` and `max`, or a list of its kinds")]
pub enum Seen {
    Range { min: u64, max: u64 },
    Kinds(BTreeSet<String>),
}

impl Seen {
    /// `None` if there are no values.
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

impl fmt::Display for Seen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Range { min, max } if min == max => write!(f, "only {}", short(*min)),
            Self::Range { min, max } => write!(f, "{} to {}", short(*min), short(*max)),
            Self::Kinds(kinds) => {
                f.pad(&kinds.iter().map(|kind| printable(kind)).collect::<Vec<_>>().join(" and "))
            }
        }
    }
}

impl Model {
    /// At most one warning about the job and one about the board. What is unknown, to the model or
    /// to the caller, is not judged.
    pub fn unfamiliar(
        &self,
        features: &Features,
        board: Option<&str>,
        power_mode: Option<&str>,
    ) -> Vec<String> {
        let platform = differs("board", self.board.as_deref(), board)
            .or_else(|| differs("power mode", self.power_mode.as_deref(), power_mode));
        [self.unfamiliar_job(features), platform]
            .into_iter()
            .flatten()
            .map(|cause| format!("{cause}, so its clock may not be the best; {REMEDY}"))
            .collect()
    }

    fn unfamiliar_job(&self, features: &Features) -> Option<String> {
        let outside = self.features.iter().filter_map(|(&feature, seen)| {
            let shown = match features.get(feature).filter(|&value| !seen.covers(value))? {
                Value::Count(count) => short(count),
                Value::Category(name) => name.to_owned(),
            };
            Some(format!("{feature} is {shown}, seen {seen}"))
        });
        let outside = outside.collect::<Vec<_>>().join("; ");
        (!outside.is_empty())
            .then(|| format!("the job lies outside what the model has seen ({outside})"))
    }
}

fn differs(what: &str, trained: Option<&str>, actual: Option<&str>) -> Option<String> {
    let (trained, actual) = (printable(trained?), printable(actual?));
    (!trained.eq_ignore_ascii_case(&actual))
        .then(|| format!("the model was trained on the {what} {trained}, but this is {actual}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_board_or_power_mode_is_named_once() {
        let warnings = |board, mode| Model::shipped().unfamiliar(&Features::default(), board, mode);
        assert!(warnings(Some("agx-orin"), Some("maxn")).is_empty());
        assert!(warnings(None, None).is_empty());
        for (board, cause) in [
            ("agx-orin", "power mode MAXN, but this is MODE_15W"),
            ("orin-nano", "board agx-orin, but this is orin-nano"),
        ] {
            let warnings = warnings(Some(board), Some("MODE_15W"));
            assert!(matches!(&warnings[..], [only] if only.contains(cause)), "{warnings:?}");
        }
    }
}
