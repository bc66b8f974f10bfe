//! Passes on only the requests that are work for this GPU.
//!
//! Tokens prove work, and so does a load that no likelier request explains. One look can miss a
//! short request or blame a poll, so each route keeps a credit over its requests. Where the load
//! shows nothing, only the likeliest kind of request that the server has had is taken for work.

use std::collections::BTreeMap;
use std::time::Duration;

use jetgov_core::types::{Completion, ServerEvent};

use super::{RequestNews, Sign};

/// The driver's load is of about the last 25 ms, so looks this close miss nothing.
const LOOK_PERIOD: Duration = Duration::from_millis(10);
/// The looks go on for this long after a request's end.
const AFTERGLOW: Duration = Duration::from_millis(60);
/// A look keeps the GPU awake, so a settled route or an old request gets one only this often.
const RARE_PERIOD: Duration = Duration::from_secs(5);
/// The first looks, which show whether the sensors move at all, come within this time.
const STARTING: Duration = Duration::from_secs(2);
/// A request is no work once the GPU has idled for this long under it.
pub const LONG: Duration = Duration::from_secs(2);
/// A bare request that is answered this soon is a poll, unless the load says otherwise.
const QUICK: Duration = Duration::from_millis(20);
/// Where there is no load, input that takes this long is taken for work.
const SLOW: Duration = Duration::from_millis(100);
/// A shorter wait is the server's usual overhead, and no loading of a model.
pub const LEAST_LOAD_S: f64 = 0.5;
/// Seen work gives its route this much credit, and each request without takes one away.
const CREDIT_FOR_WORK: i8 = 4;
/// With this much credit, or as much debt, a route is settled.
const MOST_CREDIT: i8 = 8;
const MOST_ROUTES: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GpuLoad {
    Busy,
    Idle,
    /// The load reads as idle, but no sensor has ever moved.
    Frozen,
    /// There is no load to read, as on a Thor that is awake.
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Default)]
struct Route {
    credit: i8,
    has_tokens: bool,
    /// Until then, its short requests are not looked at.
    trusted_until: Duration,
}

struct PendingRequest {
    route: u64,
    sign: Sign,
    arrived: Duration,
    ended: Option<Duration>,
    /// The request's end, while that waits for the last looks.
    answer: Option<Completion>,
    is_announced: bool,
    is_named: bool,
    /// When the load is next looked at for this request, if it needs that.
    look_due: Option<Duration>,
    looked_at: Duration,
    /// The time that the GPU was seen to work for it, and to idle.
    busy: Duration,
    idle: Duration,
    /// The part of the latter since the GPU last worked for anything.
    idle_lately: Duration,
    was_gpu_busy: bool,
}

pub struct Witness {
    requests: BTreeMap<u64, PendingRequest>,
    routes: BTreeMap<u64, Route>,
    /// The likeliest kind of request that has counted.
    best: Sign,
    /// Whether the requests that have counted were all only presumed to be work. This is None
    /// before any.
    are_all_presumed: Option<bool>,
    look: GpuLoad,
    looked_at: Duration,
    events: Vec<ServerEvent>,
}

impl Default for Witness {
    fn default() -> Self {
        let (requests, routes, are_all_presumed, look, looked_at) = Default::default();
        let events = vec![ServerEvent::Ready];
        Self { requests, routes, best: Sign::Bare, are_all_presumed, look, looked_at, events }
    }
}

impl PendingRequest {
    fn age(&self, now: Duration) -> Duration {
        self.ended.unwrap_or(now).saturating_sub(self.arrived)
    }

    /// Something else may use the GPU for a moment of a long request.
    fn is_proven(&self, now: Duration) -> bool {
        let age = self.age(now);
        self.sign >= Sign::Tokens || (!self.busy.is_zero() && (age < LONG || self.busy > age / 4))
    }

    fn is_refuted(&self) -> bool {
        self.sign == Sign::Feed || self.idle_lately >= LONG
    }
}

impl Witness {
    pub fn hear(&mut self, now: Duration, report: RequestNews) {
        let RequestNews { id, route, sign, model, event } = report;
        if self.routes.len() >= MOST_ROUTES && !self.routes.contains_key(&route) {
            self.routes.pop_first();
        }
        let known = self.routes.entry(route).or_default();
        let is_trusted = known.has_tokens || now < known.trusted_until;
        let request = self.requests.entry(id).or_insert_with(|| PendingRequest {
            route,
            sign,
            arrived: now,
            ended: None,
            answer: None,
            is_announced: false,
            is_named: false,
            look_due: Some(now + if is_trusted { SLOW } else { LOOK_PERIOD }),
            looked_at: now,
            busy: Duration::ZERO,
            idle: Duration::ZERO,
            idle_lately: Duration::ZERO,
            was_gpu_busy: false,
        });
        request.sign = sign;
        if let Some(model) = model.filter(|_| request.is_announced && !request.is_named) {
            request.is_named = true;
            self.events.push(ServerEvent::Named { id: Some(id), model });
        }
        match event {
            ServerEvent::Request(answer) => {
                (request.ended, request.answer) = (Some(now), Some(answer))
            }
            ServerEvent::Withdrawal { .. } => request.ended = Some(now),
            _ => {}
        }
        let is_unwatched = is_trusted && request.looked_at == request.arrived;
        if sign >= Sign::Tokens || (request.ended.is_some() && is_unwatched) {
            request.look_due = None;
        } else if request.ended.is_some() {
            request.look_due = request.look_due.min(Some(now + LOOK_PERIOD));
        }
        if sign == Sign::Tokens {
            (known.has_tokens, known.credit) = (true, MOST_CREDIT);
            self.count(sign, true);
        }
        self.tell(id, now, false);
        self.events.extend(matches!(event, ServerEvent::Tokens { .. }).then_some(event));
    }

    /// When [`Self::see`] is next needed.
    pub fn next_look(&self) -> Option<Duration> {
        let is_starting =
            self.looked_at < STARTING && (self.look == GpuLoad::Frozen || self.looked_at.is_zero());
        let dues = self.requests.values().filter_map(|request| request.look_due);
        dues.chain(is_starting.then_some(self.looked_at + SLOW)).min()
    }

    pub fn see(&mut self, now: Duration, look: GpuLoad) {
        (self.look, self.looked_at) = (look, now);
        let rank = |request: &PendingRequest| {
            let route = self.routes.get(&request.route).copied().unwrap_or_default();
            let sign = if route.has_tokens { Sign::Tokens } else { request.sign };
            (sign, route.credit, request.idle < SLOW)
        };
        // Between routes that are as likely as each other, the load proves nothing.
        let likeliest = self.requests.values().max_by_key(|request| rank(request));
        let has_rival = |best: &PendingRequest| {
            self.requests
                .values()
                .any(|other| other.route != best.route && rank(other) == rank(best))
        };
        let cause = likeliest.filter(|best| !has_rival(best)).map(|best| best.route);
        for request in self.requests.values_mut().filter(|request| request.look_due.is_some()) {
            let passed = now - std::mem::replace(&mut request.looked_at, now);
            let age = request.age(now);
            match look {
                GpuLoad::Busy if Some(request.route) == cause => request.busy += passed,
                GpuLoad::Unknown if request.sign == Sign::Input && age >= SLOW => {
                    request.busy += passed
                }
                GpuLoad::Idle if request.ended.is_none() => request.idle += passed,
                _ => {}
            }
            request.was_gpu_busy |= look == GpuLoad::Busy;
            request.idle_lately =
                if look == GpuLoad::Idle { request.idle_lately + passed } else { Duration::ZERO };
            let period = if request.ended.is_some() { LOOK_PERIOD } else { age / 8 };
            request.look_due = Some(now + period.clamp(LOOK_PERIOD, RARE_PERIOD));
        }
        for id in Vec::from_iter(self.requests.keys().copied()) {
            self.tell(id, now, false);
        }
    }

    /// Gives the governor's events. With `is_last`, nothing waits for another look.
    pub fn take(&mut self, now: Duration, is_last: bool) -> Vec<ServerEvent> {
        let is_over = |request: &PendingRequest| {
            request.ended.is_some_and(|at| is_last || now >= at + AFTERGLOW)
        };
        let over = self.requests.iter().filter(|(_, request)| is_over(request));
        for id in Vec::from_iter(over.map(|(id, _)| *id)) {
            self.tell(id, now, true);
            let Some(request) = self.requests.remove(&id) else { continue };
            let Some(route) = self.routes.get_mut(&request.route) else { continue };
            if request.look_due.is_none() {
                continue;
            }
            if request.is_proven(now) {
                route.credit = MOST_CREDIT.min(route.credit.max(0) + CREDIT_FOR_WORK);
            } else if (self.look == GpuLoad::Idle && !request.was_gpu_busy)
                || request.sign < self.best
            {
                route.credit = (route.credit - 1).max(-MOST_CREDIT);
            }
            if route.credit.abs() == MOST_CREDIT {
                route.trusted_until = now + RARE_PERIOD;
            }
        }
        std::mem::take(&mut self.events)
    }

    /// Brings the governor up to date on one request. `is_over` ends the wait for more looks.
    fn tell(&mut self, id: u64, now: Duration, is_over: bool) {
        let Some(request) = self.requests.get_mut(&id) else { return };
        let route = self.routes.get(&request.route).copied().unwrap_or_default();
        // Where other replies have tokens, one that comes at once without any is an error.
        let has_credit = route.credit > 0 && !(route.has_tokens && request.age(now) < QUICK);
        let is_proven = request.is_proven(now) || (has_credit && !request.is_refuted());
        let is_open = route.credit >= 0 && !request.is_refuted();
        let is_in_flight = request.ended.is_none();
        if is_in_flight {
            // A model's request may wait for the model to be loaded.
            let is_expected =
                is_proven || route.has_tokens || (is_open && request.sign == Sign::Input);
            if std::mem::replace(&mut request.is_announced, is_expected) != is_expected {
                self.events.push(match is_expected {
                    true => ServerEvent::Arrival { id: Some(id) },
                    false => ServerEvent::Withdrawal { id: Some(id) },
                });
            }
            return;
        }
        let was_announced = request.is_announced;
        let has_verdict =
            is_over || is_proven || matches!(self.look, GpuLoad::Frozen | GpuLoad::Unknown);
        if request.answer.is_some() && !has_verdict {
            return;
        }
        let is_presumed = is_open
            && request.sign >= self.best
            && (request.sign == Sign::Input || (QUICK..LONG).contains(&request.age(now)))
            && (self.look != GpuLoad::Idle || request.was_gpu_busy);
        request.is_announced = false;
        if let Some(mut answer) = request.answer.take().filter(|_| is_proven || is_presumed) {
            let idle_s = request.idle.as_secs_f64();
            let wait_s = answer.first_token_s.or(answer.latency_s).unwrap_or(0.0);
            if request.sign == Sign::Tokens && idle_s >= LEAST_LOAD_S.max(wait_s / 2.0) {
                answer.load_s = answer.load_s.or(Some(idle_s));
            }
            let sign = request.sign;
            self.count(sign, is_proven);
            self.events.push(ServerEvent::Request(answer));
        } else if was_announced {
            self.events.push(ServerEvent::Withdrawal { id: Some(id) });
        }
    }

    fn count(&mut self, sign: Sign, is_proven: bool) {
        if sign > self.best && sign != Sign::Counted {
            self.best = sign;
            if self.are_all_presumed.take_if(|are_all| *are_all).is_some() {
                self.events.push(ServerEvent::Retraction);
            }
        }
        *self.are_all_presumed.get_or_insert(true) &= !is_proven;
    }
}

#[cfg(test)]
mod tests;
