//! Passes on only the requests that are work for this GPU.
//!
//! Tokens prove work, and so does a load that no likelier request explains. One look can miss a
//! short request or blame a poll, so each route keeps a credit over its requests. Where the load
//! shows nothing, only the likeliest kind of request that the server has had is taken for work.

use std::collections::BTreeMap;
use std::time::Duration;

use jetgov_core::types::{Answer, ServerEvent};

use super::{Report, Sign};

/// The driver's load is of about the last 25 ms, so looks this close miss nothing...
const LOOK_PERIOD: Duration = Duration::from_millis(10);
/// ...if they go on for this long after a request's end.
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
pub enum Look {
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

struct Flight {
    route: u64,
    sign: Sign,
    arrived: Duration,
    ended: Option<Duration>,
    /// Its end, while that waits for the last looks.
    answer: Option<Answer>,
    is_announced: bool,
    /// None while it needs no looks.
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
    flights: BTreeMap<u64, Flight>,
    routes: BTreeMap<u64, Route>,
    /// The likeliest kind of request that has counted.
    best: Sign,
    /// Whether the requests that have counted were all only presumed to be work. None before any.
    are_all_presumed: Option<bool>,
    look: Look,
    looked_at: Duration,
    events: Vec<ServerEvent>,
}

impl Default for Witness {
    fn default() -> Self {
        let (flights, routes, are_all_presumed, look, looked_at) = Default::default();
        let events = vec![ServerEvent::Ready];
        Self { flights, routes, best: Sign::Bare, are_all_presumed, look, looked_at, events }
    }
}

impl Flight {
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
    pub fn hear(&mut self, now: Duration, report: Report) {
        let Report { id, route, sign, event } = report;
        if self.routes.len() >= MOST_ROUTES && !self.routes.contains_key(&route) {
            self.routes.pop_first();
        }
        let known = self.routes.entry(route).or_default();
        let is_trusted = known.has_tokens || now < known.trusted_until;
        let flight = self.flights.entry(id).or_insert_with(|| Flight {
            route,
            sign,
            arrived: now,
            ended: None,
            answer: None,
            is_announced: false,
            look_due: Some(now + if is_trusted { SLOW } else { LOOK_PERIOD }),
            looked_at: now,
            busy: Duration::ZERO,
            idle: Duration::ZERO,
            idle_lately: Duration::ZERO,
            was_gpu_busy: false,
        });
        flight.sign = sign;
        match event {
            ServerEvent::Request(answer) => {
                (flight.ended, flight.answer) = (Some(now), Some(answer))
            }
            ServerEvent::Withdrawal { .. } => flight.ended = Some(now),
            _ => {}
        }
        let is_unwatched = is_trusted && flight.looked_at == flight.arrived;
        if sign >= Sign::Tokens || (flight.ended.is_some() && is_unwatched) {
            flight.look_due = None;
        } else if flight.ended.is_some() {
            flight.look_due = flight.look_due.min(Some(now + LOOK_PERIOD));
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
            self.looked_at < STARTING && (self.look == Look::Frozen || self.looked_at.is_zero());
        let dues = self.flights.values().filter_map(|flight| flight.look_due);
        dues.chain(is_starting.then_some(self.looked_at + SLOW)).min()
    }

    pub fn see(&mut self, now: Duration, look: Look) {
        (self.look, self.looked_at) = (look, now);
        let rank = |flight: &Flight| {
            let route = self.routes.get(&flight.route).copied().unwrap_or_default();
            let sign = if route.has_tokens { Sign::Tokens } else { flight.sign };
            (sign, route.credit, flight.idle < SLOW)
        };
        // Between routes that are as likely as each other, the load proves nothing.
        let likeliest = self.flights.values().max_by_key(|flight| rank(flight));
        let has_rival = |best: &Flight| {
            self.flights
                .values()
                .any(|other| other.route != best.route && rank(other) == rank(best))
        };
        let cause = likeliest.filter(|best| !has_rival(best)).map(|best| best.route);
        for flight in self.flights.values_mut().filter(|flight| flight.look_due.is_some()) {
            let passed = now - std::mem::replace(&mut flight.looked_at, now);
            let age = flight.age(now);
            match look {
                Look::Busy if Some(flight.route) == cause => flight.busy += passed,
                Look::Unknown if flight.sign == Sign::Input && age >= SLOW => flight.busy += passed,
                Look::Idle if flight.ended.is_none() => flight.idle += passed,
                _ => {}
            }
            flight.was_gpu_busy |= look == Look::Busy;
            flight.idle_lately =
                if look == Look::Idle { flight.idle_lately + passed } else { Duration::ZERO };
            let period = if flight.ended.is_some() { LOOK_PERIOD } else { age / 8 };
            flight.look_due = Some(now + period.clamp(LOOK_PERIOD, RARE_PERIOD));
        }
        for id in Vec::from_iter(self.flights.keys().copied()) {
            self.tell(id, now, false);
        }
    }

    /// Gives the governor's events. With `is_last`, nothing waits for another look.
    pub fn take(&mut self, now: Duration, is_last: bool) -> Vec<ServerEvent> {
        let is_over =
            |flight: &Flight| flight.ended.is_some_and(|at| is_last || now >= at + AFTERGLOW);
        let over = self.flights.iter().filter(|(_, flight)| is_over(flight));
        for id in Vec::from_iter(over.map(|(id, _)| *id)) {
            self.tell(id, now, true);
            let Some(flight) = self.flights.remove(&id) else { continue };
            let Some(route) = self.routes.get_mut(&flight.route) else { continue };
            if flight.look_due.is_none() {
                continue;
            }
            if flight.is_proven(now) {
                route.credit = MOST_CREDIT.min(route.credit.max(0) + CREDIT_FOR_WORK);
            } else if (self.look == Look::Idle && !flight.was_gpu_busy) || flight.sign < self.best {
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
        let Some(flight) = self.flights.get_mut(&id) else { return };
        let route = self.routes.get(&flight.route).copied().unwrap_or_default();
        // Where other replies have tokens, one that comes at once without any is an error.
        let has_credit = route.credit > 0 && !(route.has_tokens && flight.age(now) < QUICK);
        let is_proven = flight.is_proven(now) || (has_credit && !flight.is_refuted());
        let is_open = route.credit >= 0 && !flight.is_refuted();
        let is_in_flight = flight.ended.is_none();
        if is_in_flight {
            // A model's request may wait for the model to be loaded.
            let is_expected =
                is_proven || route.has_tokens || (is_open && flight.sign == Sign::Input);
            if std::mem::replace(&mut flight.is_announced, is_expected) != is_expected {
                self.events.push(match is_expected {
                    true => ServerEvent::Arrival { id: Some(id) },
                    false => ServerEvent::Withdrawal { id: Some(id) },
                });
            }
            return;
        }
        let was_announced = flight.is_announced;
        let has_verdict = is_over || is_proven || matches!(self.look, Look::Frozen | Look::Unknown);
        if flight.answer.is_some() && !has_verdict {
            return;
        }
        let is_presumed = is_open
            && flight.sign >= self.best
            && (flight.sign == Sign::Input || (QUICK..LONG).contains(&flight.age(now)))
            && (self.look != Look::Idle || flight.was_gpu_busy);
        flight.is_announced = false;
        if let Some(mut answer) = flight.answer.take().filter(|_| is_proven || is_presumed) {
            let idle_s = flight.idle.as_secs_f64();
            let wait_s = answer.first_token_s.or(answer.latency_s).unwrap_or(0.0);
            if flight.sign == Sign::Tokens && idle_s >= LEAST_LOAD_S.max(wait_s / 2.0) {
                answer.load_s = answer.load_s.or(Some(idle_s));
            }
            let sign = flight.sign;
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
