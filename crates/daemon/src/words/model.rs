//! A tree's rules, and how a job differs from what the tree has seen.

use jetgov_core::model::{
    Condition, MAX_DEPTH, MAX_NODES, Model, ModelFault, Outlier, Prediction, Seen, Unfamiliar,
};
use jetgov_core::types::{Feature, Value, short_count};

use super::Describe;
use crate::text::printable;

/// One answer to a condition: "layers > 18", "not decoder".
pub fn phrase(condition: &Condition, holds: bool) -> String {
    let feature = condition.feature;
    match (condition.value, holds) {
        (Value::Count(limit), true) => format!("{feature} ≤ {}", short_count(limit)),
        (Value::Count(limit), false) => format!("{feature} > {}", short_count(limit)),
        (Value::Category(name), true) => name.to_owned(),
        (Value::Category(name), false) => format!("not {name}"),
    }
}

impl Describe for Condition {
    fn describe(&self) -> String {
        phrase(self, true)
    }
}

/// Why this clock, as one short phrase: "decoder, 6 < layers ≤ 18".
impl Describe for Prediction {
    fn describe(&self) -> String {
        const SINGLE: &str = "the tree's best single clock";
        match (self.path.is_empty(), self.missing) {
            (true, None) => "the tree's only clock".to_owned(),
            (true, Some(_)) if self.is_featureless => {
                format!("{SINGLE}, as no feature of the job is known")
            }
            (true, Some(feature)) => format!("{SINGLE}, as the job's {feature} is not known"),
            (false, None) => rules(&self.path),
            (false, Some(feature)) => format!("{}, {feature} not known", rules(&self.path)),
        }
    }
}

/// One phrase a feature, however often the path asks about it.
fn rules(path: &[(Condition, bool)]) -> String {
    let mut features = Vec::new();
    for (condition, _) in path {
        if !features.contains(&condition.feature) {
            features.push(condition.feature);
        }
    }
    Vec::from_iter(features.into_iter().map(|feature| rule(path, feature))).join(", ")
}

fn rule(path: &[(Condition, bool)], feature: Feature) -> String {
    let answered = |answer: bool| {
        let steps = path.iter().filter(move |(_, holds)| *holds == answer);
        steps.map(|(condition, _)| condition).filter(move |condition| condition.feature == feature)
    };
    let upper = answered(true).min_by_key(|condition| condition.value);
    let lower = answered(false).max_by_key(|condition| condition.value);
    match (lower, upper) {
        (Some(Condition { value: Value::Count(limit), .. }), Some(upper)) => {
            format!("{} < {}", short_count(*limit), upper.describe())
        }
        (_, Some(upper)) => upper.describe(),
        (Some(lower @ Condition { value: Value::Count(_), .. }), None) => phrase(lower, false),
        (_, None) => {
            format!("not {}", Vec::from_iter(answered(false).map(Describe::describe)).join(" or "))
        }
    }
}

impl Describe for Seen {
    fn describe(&self) -> String {
        let about = |count: u64| match count {
            ..1_000_000 => count.to_string(),
            _ => short_count((count + 50_000) / 100_000 * 100_000),
        };
        match self {
            Self::Range { min, max } if min == max => format!("only {}", about(*min)),
            Self::Range { min, max } => format!("{} to {}", about(*min), about(*max)),
            Self::Kinds(kinds) => {
                Vec::from_iter(kinds.iter().map(|kind| printable(kind))).join(" and ")
            }
        }
    }
}

impl Describe for Unfamiliar {
    fn describe(&self) -> String {
        let differs = |what: &str, trained: &str, actual: &str| {
            printable(&format!(
                "the tree was trained on the {what} {trained}, but this is {actual}"
            ))
        };
        let cause = match self {
            Self::Job(outliers) => {
                let each = outliers.iter().map(|Outlier { feature, value, seen }| {
                    format!("{feature} is {value}, seen {}", seen.describe())
                });
                let all = Vec::from_iter(each).join("; ");
                format!("the job lies outside what the tree has seen ({all})")
            }
            Self::Board { trained, actual } => differs("board", trained, actual),
            Self::PowerMode { trained, actual } => differs("power mode", trained, actual),
            Self::Rails { trained, actual } => differs("rails", trained, actual),
        };
        format!(
            "{cause}, so its clock may not be the best; measure the job with `jetgov collect` and \
             fit a tree with `jetgov train`"
        )
    }
}

impl Describe for ModelFault {
    fn describe(&self) -> String {
        match self {
            Self::Version(0) => "there is no format version 0".to_owned(),
            Self::Version(version) => format!(
                "the model's format version {version} is newer than this jetgov, which reads up to \
                 version {}",
                Model::VERSION
            ),
            Self::TooLarge => {
                format!("the tree is past the limit of {MAX_DEPTH} levels and {MAX_NODES} nodes")
            }
        }
    }
}
