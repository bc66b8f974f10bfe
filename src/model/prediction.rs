//! A job's way down the tree.

use super::condition::short;
use super::{Condition, Model};
use crate::units::Hertz;
use crate::workload::{Feature, Features, Value};

#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    pub gpu_hz: Hertz,
    /// Each condition from the root down, and whether it held.
    pub path: Vec<(Condition, bool)>,
    /// The feature that the next split needed, where the job stopped short of a leaf.
    pub missing: Option<Feature>,
    /// These three are those of the node where the job stopped.
    pub curves: usize,
    pub saving_pct: Option<f64>,
    pub slowdown_pct: Option<f64>,
    featureless: bool,
}

impl Model {
    pub fn predict(&self, features: &Features) -> Prediction {
        let mut node = &self.tree;
        let mut path = Vec::new();
        while let Some(split) = &node.split
            && let Some(holds) = split.condition.holds(features)
        {
            path.push((split.condition, holds));
            node = if holds { &split.yes } else { &split.no };
        }
        Prediction {
            gpu_hz: node.gpu_hz,
            path,
            missing: node.split.as_ref().map(|split| split.condition.feature),
            curves: node.curves,
            saving_pct: node.saving_pct,
            slowdown_pct: node.slowdown_pct,
            featureless: *features == Features::default(),
        }
    }
}

impl Prediction {
    /// Why this clock, as one short phrase: "decoder, 6 < layers ≤ 18".
    pub fn reason(&self) -> String {
        const SINGLE: &str = "the model's best single clock";
        match (self.path.is_empty(), self.missing) {
            (true, None) => "the model's only clock".to_owned(),
            (true, Some(_)) if self.featureless => {
                format!("{SINGLE}, as no feature of the job is known")
            }
            (true, Some(feature)) => format!("{SINGLE}, as the job's {feature} is not known"),
            (false, None) => self.rules(),
            (false, Some(feature)) => format!("{}, {feature} not known", self.rules()),
        }
    }

    /// One phrase a feature, however often the path asks about it.
    fn rules(&self) -> String {
        let mut features = Vec::new();
        for (condition, _) in &self.path {
            if !features.contains(&condition.feature) {
                features.push(condition.feature);
            }
        }
        features.into_iter().map(|feature| self.rule(feature)).collect::<Vec<_>>().join(", ")
    }

    fn rule(&self, feature: Feature) -> String {
        let answered = |answer: bool| {
            let steps = self
                .path
                .iter()
                .filter(move |(condition, holds)| condition.feature == feature && *holds == answer);
            steps.map(|(condition, _)| condition)
        };
        let upper = answered(true).min_by_key(|condition| condition.value);
        let lower = answered(false).max_by_key(|condition| condition.value);
        match (lower, upper) {
            (Some(Condition { value: Value::Count(limit), .. }), Some(upper)) => {
                format!("{} < {upper}", short(*limit))
            }
            (_, Some(upper)) => upper.to_string(),
            (Some(lower @ Condition { value: Value::Count(_), .. }), None) => lower.phrase(false),
            (_, None) => {
                let others: Vec<_> = answered(false).map(Condition::to_string).collect();
                format!("not {}", others.join(" or "))
            }
        }
    }
}
