//! What a server achieved against its targets.

use serde::{Deserialize, Serialize};

use super::AgainstStock;
use crate::types::{Metric, Percentile};

/// What a serving job achieved. The times and the rate are at its percentile.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Served {
    pub requests: u64,
    pub latency_percentile: Percentile,
    pub latency_s: Option<f64>,
    pub latency_target_s: Option<f64>,
    pub first_token_s: Option<f64>,
    pub first_token_target_s: Option<f64>,
    pub tokens_per_second: Option<f64>,
    pub tokens_per_second_target: Option<f64>,
    pub tokens: Option<u64>,
    pub prompt_tokens: Option<u64>,
    /// The energy with requests in flight, that of prompts included, over the replies' tokens.
    pub joules_per_token: Option<f64>,
    /// The part of each model that the replies named.
    pub models: Vec<ServedModel>,
    pub fps_target: Option<f64>,
    pub dropped_frames: Option<u64>,
    /// The figures are too low, because many requests waited in a queue that the server does not
    /// time.
    pub hidden_queue: bool,
    /// What most of the late requests met with, if a target was missed under jetgov.
    pub missed_because: Option<MissCause>,
    pub against_stock: Option<AgainstStock>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServedModel {
    pub model: String,
    pub requests: u64,
    /// The requests that missed any target.
    pub late_requests: u64,
    pub tokens: Option<u64>,
    pub joules_per_token: Option<f64>,
}

impl Served {
    pub fn misses(&self, metric: Metric) -> bool {
        let is_over =
            |own: Option<f64>, most: Option<f64>| own.zip(most).is_some_and(|(a, b)| a > b);
        match metric {
            Metric::Latency => is_over(self.latency_s, self.latency_target_s),
            Metric::FirstToken => is_over(self.first_token_s, self.first_token_target_s),
            Metric::TokenGap => is_over(self.tokens_per_second_target, self.tokens_per_second),
            Metric::Frame => self.dropped_frames.is_some_and(|dropped| {
                dropped as f64 > self.latency_percentile.tail() * (self.requests + dropped) as f64
            }),
        }
    }

    pub fn is_missed(&self) -> bool {
        Metric::ALL.into_iter().any(|metric| self.misses(metric))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MissCause {
    TopClock,
    Budget,
    MaxTemp,
    MaxClock,
    Heat,
    /// jetgov chose a clock under the top, or had let go.
    Saving,
    /// The request would have been on time but for the wait for its model.
    Loading,
    /// The reply was not streamed, so its first token came with its last.
    Unstreamed,
}
