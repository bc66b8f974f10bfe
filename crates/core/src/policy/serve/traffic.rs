//! The requests in flight, and so what the GPU is working on.

use std::collections::VecDeque;

use super::phase::{PerPhase, ServingPhase};
use super::tuning::TUNING;
use crate::types::Completion;

const MOST_IN_FLIGHT: usize = 1024;

/// Running totals, whose difference describes some part of a request's life.
#[derive(Clone, Copy, Debug, Default)]
pub struct RunningTotals {
    pub at_s: f64,
    /// Each phase's time, as the top setting would have had it.
    pub top_s: PerPhase<f64>,
    /// The time of prefill, as the setting that is being measured would have had it.
    pub trial_s: f64,
    /// The integral of the requests in flight.
    pub request_s: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct InFlight {
    id: Option<u64>,
    /// A number for the request. Unlike an id, it is never used again.
    pub serial: u64,
    pub arrived: RunningTotals,
    pub first_token: Option<RunningTotals>,
    heard_s: f64,
    /// How long other requests had been waiting without a break when this one came.
    pub backlog_s: f64,
}

/// Some tokens of the oldest reply, which was in a batch of `rows`.
pub struct Rounds {
    pub count: u32,
    pub since_s: f64,
    pub rows: usize,
}

pub enum TokenProgress {
    FirstToken(InFlight),
    Rounds(Rounds),
}

#[derive(Default)]
pub struct Traffic {
    requests: VecDeque<InFlight>,
    serials: u64,
    pub totals: RunningTotals,
    pub announces: bool,
    pub streams: bool,
    /// The waiting requests wait for a slot, while the others' replies flow on.
    pub is_queued: bool,
    waiting_since_s: f64,
    /// When the last request ended.
    pub ended_s: Option<f64>,
}

impl Traffic {
    pub fn phase(&self) -> Option<ServingPhase> {
        let is_prefill = self.waiting().next().is_some() && !self.is_queued;
        (!self.requests.is_empty()).then_some(if is_prefill {
            ServingPhase::Prefill
        } else {
            ServingPhase::Decode
        })
    }

    pub fn in_flight(&self) -> usize {
        self.requests.len()
    }

    /// The requests that have had no token yet, the oldest first.
    pub fn waiting(&self) -> impl Iterator<Item = &InFlight> {
        self.requests.iter().filter(|request| request.first_token.is_none())
    }

    pub fn has(&self, serial: u64) -> bool {
        self.requests.iter().any(|request| request.serial == serial)
    }

    pub fn arrive(&mut self, id: Option<u64>) {
        self.announces = true;
        if self.waiting().next().is_none() {
            self.waiting_since_s = self.totals.at_s;
        }
        if self.requests.len() < MOST_IN_FLIGHT {
            let request = self.request(id, self.totals);
            self.requests.push_back(request);
        }
    }

    fn request(&mut self, id: Option<u64>, arrived: RunningTotals) -> InFlight {
        self.serials += 1;
        let (heard_s, backlog_s) = (arrived.at_s, arrived.at_s - self.waiting_since_s);
        InFlight { id, serial: self.serials, arrived, first_token: None, heard_s, backlog_s }
    }

    pub fn flow(&mut self, id: Option<u64>, count: u32) -> Option<TokenProgress> {
        self.streams = true;
        let index = self.requests.iter().position(|request| request.id == id)?;
        let request = &mut self.requests[index];
        let since_s = std::mem::replace(&mut request.heard_s, self.totals.at_s);
        if request.first_token.is_none() {
            request.first_token = Some(self.totals);
            return Some(TokenProgress::FirstToken(*request));
        }
        let is_oldest = self.requests.iter().position(|it| it.first_token.is_some()) == Some(index);
        let rows = self.requests.len() - self.waiting().count();
        is_oldest.then_some(TokenProgress::Rounds(Rounds { count, since_s, rows }))
    }

    pub fn remove(&mut self, id: Option<u64>) -> Option<InFlight> {
        let index = self.requests.iter().position(|request| request.id == id || id.is_none())?;
        self.is_queued = false;
        self.requests.remove(index)
    }

    /// Stands in for a request that was not announced, at a speed that is a share of the top's.
    pub fn unannounced(&mut self, completion: &Completion, speed: f64) -> InFlight {
        let latency_s = completion.latency_s.unwrap_or(0.0);
        let mut arrived = self.totals;
        arrived.at_s -= latency_s;
        arrived.top_s.prefill -= latency_s * speed;
        arrived.trial_s -= latency_s;
        // A client that asks again at once has waited behind nobody.
        if self.ended_s.is_none_or(|ended_s| ended_s < arrived.at_s + TUNING.follow_s) {
            self.waiting_since_s = arrived.at_s;
        }
        self.request(None, arrived)
    }

    pub fn forget_lost(&mut self, latency_target_s: Option<f64>) {
        let silence_s = latency_target_s.map_or(TUNING.untargeted_lost_after_s, |target_s| {
            TUNING.least_lost_after_s.max(TUNING.lost_after_targets * target_s)
        });
        self.requests.retain(|request| self.totals.at_s - request.heard_s < silence_s);
        self.is_queued &= self.waiting().count() < self.requests.len();
    }
}
