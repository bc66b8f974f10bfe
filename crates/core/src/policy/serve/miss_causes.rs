//! Why requests were late.

use std::collections::BTreeMap;

use super::tally::Judged;
use super::tuning::TUNING;
use crate::measure::Finished;
use crate::outcome::MissCause;
use crate::policy::Bid;
use crate::search::View;
use crate::types::{CapReason, Limit, Metric, Targets};

impl MissCause {
    /// What a request that has just ended under `bid` met with, whether or not it was late.
    pub(super) fn of(
        finished: &Finished,
        judged: &Judged,
        targets: &Targets,
        bid: Bid,
        view: &View,
    ) -> Self {
        let cap = view.capabilities.cap;
        let wanted = if bid.is_hurried { Some(cap) } else { bid.wishes.pins().gpu_hz };
        let (from, to) = (finished.request.arrived, view.traffic.totals);
        let top_s = to.top_s.prefill - from.top_s.prefill + to.top_s.decode - from.top_s.decode;
        let speed = top_s / (to.at_s - from.at_s).max(1e-9);
        let late = judged.late(targets);
        let is_late_anyway =
            late.and_then(|it| judged.share(it, targets)).is_some_and(|it| it * speed > 1.0);
        let completion = finished.completion;
        let is_whole =
            completion.first_token_s.is_none() && completion.tokens.is_some_and(|it| it > 1);
        match view.applied.clock().map(|(clock, _)| clock) {
            _ if view.applied.is_throttled => Self::Heat,
            Some(clock) if Some(clock) < wanted && view.applied.is_over_limit(cap) => {
                match view.applied.ceiling.map(|ceiling| ceiling.cause) {
                    Some(Limit::MaxTemp(_)) => Self::MaxTemp,
                    _ => Self::Budget,
                }
            }
            clock
                if clock < Some(cap) && !is_late_anyway && speed * TUNING.near_top_limit < 1.0 =>
            {
                Self::Saving
            }
            _ if is_whole && late == Some(Metric::FirstToken) => Self::Unstreamed,
            _ if matches!(view.capabilities.cap_reason, Some(CapReason::MaxClock { .. })) => {
                Self::MaxClock
            }
            _ => Self::TopClock,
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
