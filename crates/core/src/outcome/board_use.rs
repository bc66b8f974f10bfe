//! What the whole board used in some time. The names of the fields are keys of stored files.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::types::{Cost, LimitKind};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BoardUse {
    /// The time in which a job that jetgov knows of was at work.
    pub jobs: Cost,
    /// The time in which only other programs were at work.
    pub other_work: Cost,
    /// The time in which the GPU had nothing to do, and power was near its least.
    pub idle: Cost,
    /// How long each limit held the clocks down.
    pub limited_s: BTreeMap<LimitKind, f64>,
}

impl BoardUse {
    pub fn total(&self) -> Cost {
        [self.jobs, self.other_work, self.idle].into_iter().sum()
    }
}

impl AddAssign<&Self> for BoardUse {
    fn add_assign(&mut self, other: &Self) {
        self.jobs += other.jobs;
        self.other_work += other.other_work;
        self.idle += other.idle;
        for (kind, time_s) in &other.limited_s {
            *self.limited_s.entry(*kind).or_default() += time_s;
        }
    }
}
