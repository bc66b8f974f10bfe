//! What the history keeps of one run, or of one period of serving or of frames.

use std::ops::Add;

use serde::{Deserialize, Serialize};

use super::AgainstStock;
use crate::types::{Cost, Features, Joules, Labels, Platform, Setting, Watts};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobKind {
    #[default]
    Run,
    Serving,
    /// A camera or another inference loop.
    Frames,
    /// A run of `collect`, `compare` or `doctor`.
    Measurement,
}

impl JobKind {
    /// Whether such a job may run for ever, and so is recorded in periods.
    pub fn has_periods(self) -> bool {
        matches!(self, Self::Serving | Self::Frames)
    }
}

/// One record of the history. The names of its fields are keys of the history's file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HistoryRecord {
    /// The program and its script, without any other argument.
    pub command: String,
    #[serde(default)]
    pub kind: JobKind,
    #[serde(flatten)]
    pub labels: Labels,
    #[serde(default)]
    pub features: Features,
    #[serde(flatten)]
    pub platform: Platform,
    /// The last setting that was chosen.
    #[serde(flatten)]
    pub setting: Setting,
    pub time_s: f64,
    /// The part of that time which no service saw, so that its energy is missing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gap_s: Option<f64>,
    /// The job's share of the energy, with the base power.
    pub energy_j: Option<Joules>,
    pub base_power_w: Option<Watts>,
    pub steps: Option<u64>,
    pub requests: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub frames: Option<u64>,
    pub against_stock: Option<AgainstStock>,
}

impl HistoryRecord {
    /// The time whose energy is known.
    pub fn seen_s(&self) -> f64 {
        self.time_s - self.gap_s.unwrap_or(0.0)
    }

    /// Adds time that no service saw.
    pub fn add_gap(&mut self, gap_s: f64) {
        self.time_s += gap_s;
        *self.gap_s.get_or_insert(0.0) += gap_s;
    }

    /// Joins this record to the `earlier` part of the same run.
    pub fn after(self, earlier: &Self) -> Self {
        fn sum<T: Add<Output = T>>(parts: [Option<T>; 2]) -> Option<T> {
            parts.into_iter().flatten().reduce(Add::add)
        }
        Self {
            time_s: earlier.time_s + self.time_s,
            gap_s: sum([earlier.gap_s, self.gap_s]),
            energy_j: sum([earlier.energy_j, self.energy_j]),
            steps: sum([earlier.steps, self.steps]),
            requests: sum([earlier.requests, self.requests]),
            frames: sum([earlier.frames, self.frames]),
            against_stock: AgainstStock::of_parts([earlier, &self].map(Self::part)),
            ..self
        }
    }

    pub(super) fn part(&self) -> (Cost, Option<AgainstStock>) {
        (
            Cost { time_s: self.seen_s(), energy_j: self.energy_j.unwrap_or_default() },
            self.against_stock,
        )
    }

    pub fn saved_j(&self) -> Option<Joules> {
        Some(self.against_stock?.saved_j)
    }

    /// How much longer it took than under the stock governor. A server is up for as long either way.
    pub fn extra_s(&self) -> Option<f64> {
        Some(self.against_stock.filter(|_| self.kind != JobKind::Serving)?.extra_s(self.seen_s()))
    }
}
