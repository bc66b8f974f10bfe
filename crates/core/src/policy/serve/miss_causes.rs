//! Why requests were late.

use std::collections::BTreeMap;

use crate::outcome::MissCause;
use crate::search::View;
use crate::types::Hertz;

impl MissCause {
    /// `is_fastest` says that no setting is known to be faster than the one that was `wanted`.
    pub(super) fn of(view: &View, wanted: Option<Hertz>, is_fastest: bool) -> Self {
        match view.applied.clock() {
            _ if view.applied.is_throttled => Self::Heat,
            Some((clock, _)) if clock >= view.capabilities.cap => Self::TopClock,
            Some((clock, _)) if Some(clock) < wanted => Self::Budget,
            _ if is_fastest => Self::TopClock,
            _ => Self::Saving,
        }
    }
}

/// How many late requests each cause had.
#[derive(Default)]
pub struct MissCauses(BTreeMap<MissCause, u64>);

impl MissCauses {
    pub fn add(&mut self, cause: MissCause) {
        *self.0.entry(cause).or_default() += 1;
    }

    pub fn chief(&self) -> Option<MissCause> {
        self.0.iter().max_by_key(|(_, count)| **count).map(|(cause, _)| *cause)
    }
}
