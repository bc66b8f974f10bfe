//! The requests in flight, and so which class of work the GPU is doing.

use std::collections::VecDeque;
use std::mem;
use std::ops::RangeInclusive;

use super::crowding::{Crowding, FOLLOW_S};
use super::{Pass, PerPhase, ServingPhase};
use crate::types::{Arm, Class, Completion, ModelName, ServerEvent, Shape, WorkKind};

const MOST_IN_FLIGHT: usize = 1024;
/// Each model has books of its own, so further names count as none.
const MOST_MODELS: usize = 6;
/// A request shows its class only when it is answered. Until then it is taken for the class that
/// last came this many times in a row.
const STREAK: u32 = 3;
/// A reply's token takes about as long as this many of a prompt.
const PROMPT_TOKENS_A_TOKEN: u64 = 20;
/// Work that began this long before a switch still counts as done after it.
const SWITCH_S: f64 = 0.02;
/// Replies that slow down by more than this factor have been stalled by a prompt.
const STALL_FACTOR: f64 = 3.0;
/// About this much of a round is shared by the replies in its batch. The rest grows with each of them.
const SHARED_OF_ROUND: f64 = 0.65;
/// Requests that are closer than this, or further apart, are all the same to the stock governor.
const SPACINGS_S: RangeInclusive<f64> = 0.02..=2.0;

/// Running totals, whose difference describes some part of a request's life.
#[derive(Clone, Copy, Debug, Default)]
pub struct RunningTotals {
    pub at_s: f64,
    /// Each phase's time, as the top setting would have had it.
    pub top_s: PerPhase<f64>,
    /// Each phase's time for one request, if all that are in the phase share it equally.
    own_s: PerPhase<f64>,
}

#[derive(Clone, Copy, Debug)]
pub struct InFlight {
    id: Option<u64>,
    pub model: Option<ModelName>,
    pub arrived: RunningTotals,
    pub first_token: Option<RunningTotals>,
    /// The arm that its prompt was computed under, if it was only one.
    prompt_arm: Option<Arm>,
    heard_s: f64,
    /// How long other requests had been waiting without a break when this one came.
    pub backlog_s: f64,
    spacing_s: f64,
}

/// A request that has ended.
#[derive(Clone, Copy, Debug)]
pub struct Finished {
    pub request: InFlight,
    pub completion: Completion,
    /// Its part of the GPU's time.
    pub work_s: f64,
    /// The time since the request before it ended.
    pub interval_s: f64,
}

/// What an event shows of the time just before it.
#[derive(Default)]
pub struct Heard {
    /// The class of that time, with the work that could be timed in it.
    pub work: Option<(Class, Option<Pass>)>,
    pub prompt: Option<Prompt>,
    pub finished: Option<Finished>,
}

/// The prompt of a streamed reply, whose length is known only at the reply's end.
pub struct Prompt {
    pub class: Class,
    pub arm: Arm,
    pub pass: Option<Pass>,
    /// The part of its wait that went to loading a model.
    pub load_s: f64,
}

#[derive(Default)]
pub struct Traffic {
    requests: VecDeque<InFlight>,
    pub totals: RunningTotals,
    pub crowding: Crowding,
    /// The server tells of each arrival, and not only of each end.
    pub announces: bool,
    /// Another job works too. Its requests and these can't be told apart by phase or by model.
    is_shared: bool,
    /// The arm in force and since when, and its speed as a share of the top setting's.
    arm: Option<(Arm, f64)>,
    speed: f64,
    models: Vec<ModelName>,
    /// The class that a waiting request is taken for.
    expected: Option<Class>,
    streak: u32,
    /// The class of the last reply, if it was streamed.
    pub decoding: Option<Class>,
    /// The waiting requests wait for a slot, while the others' replies flow on.
    is_queued: bool,
    round_s: f64,
    waiting_since_s: f64,
    arrived_s: f64,
    /// When the last request ended.
    pub ended_s: Option<f64>,
    /// The time of work that has not been booked yet.
    unbooked_s: f64,
    /// All the time of decoding, and the part of it with only one reply.
    decoding_s: f64,
    decoding_alone_s: f64,
}

impl Traffic {
    pub fn phase(&self) -> Option<ServingPhase> {
        let is_prefill = self.waiting().next().is_some() && !self.is_queued;
        let phase = if is_prefill { ServingPhase::Prefill } else { ServingPhase::Decode };
        (!self.requests.is_empty()).then_some(phase)
    }

    /// The requests that have had no token yet, the oldest first.
    pub fn waiting(&self) -> impl Iterator<Item = &InFlight> {
        self.requests.iter().filter(|request| request.first_token.is_none())
    }

    /// The requests whose tokens flow, the oldest first.
    pub fn replying(&self) -> impl Iterator<Item = &InFlight> {
        self.requests.iter().filter(|request| request.first_token.is_some())
    }

    /// The class of the work just now. The first moments of idling belong to the work before them.
    pub fn class(&self) -> Class {
        match (self.phase(), self.replying().next()) {
            (Some(ServingPhase::Decode), Some(oldest)) => {
                self.class_of(WorkKind::Decode, oldest.model)
            }
            (None, _) if !self.is_shared => self.decoding.unwrap_or(self.waiting_class()),
            _ => self.waiting_class(),
        }
    }

    /// The class that the next request is taken for.
    pub fn waiting_class(&self) -> Class {
        let Class { kind, model, .. } = self.expected.unwrap_or(Class::of(WorkKind::Request));
        self.class_of(kind, model)
    }

    fn class_of(&self, kind: WorkKind, model: Option<ModelName>) -> Class {
        match self.is_shared {
            true => Class { is_shared: true, ..Class::of(WorkKind::Request) },
            false => Class { kind, model, is_shared: false },
        }
    }

    /// The power to which decoding's busy time follows the time of a round. Slower replies overlap
    /// more and share their rounds, unless each request waits for the end of another.
    pub fn decode_elasticity(&self) -> f64 {
        let following = self.crowding.following_share;
        let alone =
            if self.decoding_s > 0.0 { self.decoding_alone_s / self.decoding_s } else { 1.0 };
        1.0 - SHARED_OF_ROUND * (1.0 - following) * (1.0 - alone)
    }

    pub fn share(&mut self, is_shared: bool) {
        self.is_shared = is_shared;
    }

    /// From now on the work runs under `arm`, at `speed` times the top setting's.
    pub fn follow(&mut self, arm: Arm, speed: f64) {
        if self.arm.is_none_or(|(old, _)| old != arm) {
            self.arm = Some((arm, self.totals.at_s));
        }
        self.speed = speed;
    }

    /// The arm that has been in force since `start_s`, if one has.
    fn arm_since(&self, start_s: f64) -> Option<Arm> {
        self.arm.filter(|(_, since_s)| *since_s <= start_s + SWITCH_S).map(|(arm, _)| arm)
    }

    pub fn take_work_s(&mut self) -> f64 {
        mem::take(&mut self.unbooked_s)
    }

    /// Lets time pass up to `now_s`.
    pub fn advance(&mut self, now_s: f64) {
        let time_s = now_s - mem::replace(&mut self.totals.at_s, now_s);
        let Some(phase) = self.phase() else { return };
        let sharers = match phase {
            ServingPhase::Prefill => self.waiting().count(),
            ServingPhase::Decode => self.replying().count(),
        };
        self.work(phase, time_s, sharers.max(1));
    }

    fn work(&mut self, phase: ServingPhase, time_s: f64, sharers: usize) {
        self.unbooked_s += time_s;
        self.totals.top_s[phase] += time_s * self.speed;
        self.totals.own_s[phase] += time_s / sharers as f64;
        if phase == ServingPhase::Decode {
            self.decoding_s += time_s;
            self.decoding_alone_s += if sharers == 1 { time_s } else { 0.0 };
        }
    }

    pub fn hear(&mut self, event: ServerEvent) -> Heard {
        match event {
            ServerEvent::Ready | ServerEvent::Retraction => {}
            ServerEvent::Arrival { id } => self.arrive(id),
            ServerEvent::Named { id, model } => self.name(id, model),
            ServerEvent::Tokens { id, count } => {
                return Heard { work: self.flow(id, count), ..Heard::default() };
            }
            ServerEvent::Withdrawal { id } => {
                let request = self.remove(id);
                self.unbooked_s -= request.map_or(0.0, |request| self.own_s(&request));
            }
            ServerEvent::Request(completion) => return self.finish(completion),
        }
        Heard::default()
    }

    fn arrive(&mut self, id: Option<u64>) {
        self.announces = true;
        self.crowding.arrive(self.totals.at_s);
        if self.waiting().next().is_none() {
            self.waiting_since_s = self.totals.at_s;
        }
        if self.requests.len() < MOST_IN_FLIGHT {
            let request = self.request(id, self.totals);
            self.requests.push_back(request);
        }
    }

    fn request(&mut self, id: Option<u64>, arrived: RunningTotals) -> InFlight {
        let (heard_s, backlog_s) = (arrived.at_s, arrived.at_s - self.waiting_since_s);
        let (model, first_token, prompt_arm) = Default::default();
        let spacing_s = arrived.at_s - mem::replace(&mut self.arrived_s, arrived.at_s);
        let spacing_s = spacing_s.clamp(*SPACINGS_S.start(), *SPACINGS_S.end());
        InFlight { id, model, arrived, first_token, prompt_arm, heard_s, backlog_s, spacing_s }
    }

    fn name(&mut self, id: Option<u64>, model: ModelName) {
        if !self.models.contains(&model) && self.models.len() < MOST_MODELS {
            self.models.push(model);
        }
        if let Some(request) = self.requests.iter_mut().find(|request| request.id == id) {
            request.model = self.models.contains(&model).then_some(model);
        }
    }

    /// Takes `count` more tokens of a reply. The oldest reply times the rounds of decoding.
    fn flow(&mut self, id: Option<u64>, count: u32) -> Option<(Class, Option<Pass>)> {
        let phase = self.phase()?;
        let index = self.requests.iter().position(|request| request.id == id)?;
        let InFlight { model, arrived, first_token, heard_s, .. } = self.requests[index];
        self.requests[index].heard_s = self.totals.at_s;
        if first_token.is_none() {
            self.requests[index].first_token = Some(self.totals);
            self.requests[index].prompt_arm = self.arm_since(arrived.at_s);
            self.decoding = Some(Class { model, ..Class::of(WorkKind::Decode) });
            let class = self.answer(WorkKind::Prefill, model);
            return (phase == ServingPhase::Prefill).then_some((class, None));
        }
        if self.is_shared || self.replying().next()?.id != id {
            return None;
        }
        let round_s = (self.totals.at_s - heard_s) / f64::from(count.max(1));
        if phase == ServingPhase::Prefill {
            self.is_queued =
                heard_s >= self.waiting_since_s && round_s < STALL_FACTOR * self.round_s;
            return None;
        }
        // Rounds that a prompt or a switch fell into have no time of their own.
        let was_stalled =
            self.replying().filter_map(|it| it.first_token).any(|it| it.at_s > heard_s);
        self.arm_since(heard_s).filter(|_| !was_stalled)?;
        self.round_s = round_s;
        let shape = Shape { rows: Some(self.replying().count() as u64), tokens: None };
        Some((self.class(), Some(Pass::new(shape, count.max(1), Some(self.totals.at_s - heard_s)))))
    }

    /// A request has shown its class, which this gives.
    fn answer(&mut self, kind: WorkKind, model: Option<ModelName>) -> Class {
        let class = Class { model, ..Class::of(kind) };
        self.streak = if self.expected == Some(class) { 0 } else { self.streak + 1 };
        if self.expected.is_none() || self.streak >= STREAK {
            (self.expected, self.streak) = (Some(class), 0);
        }
        self.class_of(kind, model)
    }

    fn finish(&mut self, completion: Completion) -> Heard {
        let now_s = self.totals.at_s;
        let latency_s = completion.latency_s.unwrap_or(0.0);
        let interval_s = self.ended_s.map_or(latency_s, |ended_s| now_s - ended_s);
        let class_before = self.class();
        let request = match self.remove(completion.id) {
            Some(request) => request,
            None => self.unannounced(latency_s, interval_s),
        };
        self.crowding.finish(now_s, latency_s, completion.sees_queue);
        self.ended_s = Some(now_s);

        let load_s = completion.load_s.unwrap_or(0.0).min(self.own_s(&request));
        let work_s = self.own_s(&request) - load_s;
        let finished = Some(Finished { request, completion, work_s, interval_s });
        // A request that was cut short, or that waited for its model, says nothing of the clock.
        let is_usual = completion.latency_s.is_some() && !completion.abandoned && load_s == 0.0;
        if let Some(first_token) = request.first_token.filter(|_| !self.is_shared) {
            let shape = Shape { rows: None, tokens: completion.prompt_tokens };
            let time_s = first_token.own_s.prefill - request.arrived.own_s.prefill;
            let prompt = request.prompt_arm.map(|arm| Prompt {
                class: self.class_of(WorkKind::Prefill, request.model),
                arm,
                pass: (load_s == 0.0).then(|| request.timed(shape, time_s)),
                load_s,
            });
            return Heard { work: Some((class_before, None)), prompt, finished };
        }
        self.unbooked_s -= load_s;
        self.decoding.take_if(|_| request.first_token.is_none());
        let class = self.answer(WorkKind::Request, request.model);
        let tokens = completion.tokens.unwrap_or(0).saturating_mul(PROMPT_TOKENS_A_TOKEN);
        let size = tokens.saturating_add(completion.prompt_tokens.unwrap_or(0));
        let shape = Shape { rows: None, tokens: (size > 0).then_some(size) };
        let is_timed = is_usual && self.arm_since(now_s - latency_s).is_some();
        Heard {
            work: Some((class, is_timed.then(|| request.timed(shape, work_s)))),
            prompt: None,
            finished,
        }
    }

    /// A request's part of the GPU's time so far.
    fn own_s(&self, request: &InFlight) -> f64 {
        let first = request.first_token.unwrap_or(self.totals).own_s;
        first.prefill - request.arrived.own_s.prefill + self.totals.own_s.decode - first.decode
    }

    fn remove(&mut self, id: Option<u64>) -> Option<InFlight> {
        let index = self.requests.iter().position(|request| request.id == id || id.is_none())?;
        self.is_queued = false;
        self.requests.remove(index)
    }

    /// Stands in for a request that was not announced. The GPU turned to it when it came, or when
    /// the one before it left.
    fn unannounced(&mut self, latency_s: f64, interval_s: f64) -> InFlight {
        let mut arrived = self.totals;
        if self.requests.is_empty() {
            self.work(ServingPhase::Prefill, latency_s.min(interval_s), 1);
        }
        arrived.at_s -= latency_s;
        arrived.top_s.prefill = self.totals.top_s.prefill - latency_s * self.speed;
        self.crowding.arrive(arrived.at_s);
        // A client that asks again at once has waited behind nobody.
        if latency_s < interval_s + FOLLOW_S {
            self.waiting_since_s = arrived.at_s;
        }
        self.request(None, arrived)
    }

    /// Forgets the requests that have been silent for `silence_s`.
    pub fn forget_lost(&mut self, silence_s: f64) {
        self.requests.retain(|request| self.totals.at_s - request.heard_s < silence_s);
        self.is_queued = self.is_queued && self.replying().next().is_some();
    }
}

impl InFlight {
    fn timed(&self, shape: Shape, time_s: f64) -> Pass {
        Pass { spacing_s: Some(self.spacing_s), ..Pass::new(shape, 1, Some(time_s)) }
    }
}
