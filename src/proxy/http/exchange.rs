//! Times one request, and sends its events. The time spent waiting for the client is left out.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use jetgov_core::types::{Completion, ServerEvent};
use log::Level;

use super::ProxyState;
use crate::proxy::feed::Reservation;
use crate::proxy::watch::{BodyFormat, ReplyEnding, ReplyTally, Sign};

const CHUNKS: &str = "a stream states no count of its tokens, so its chunks are counted where each \
    looks like one token; for exact figures, let clients ask with stream_options.include_usage";

/// One request and its reply. An exchange that is dropped before its end was cut.
pub struct Exchange {
    shared: Rc<ProxyState>,
    /// The request's timing, unless it does not count or has ended.
    timed: RefCell<Option<Timed>>,
}

struct Timed {
    tally: ReplyTally,
    before: Duration,
    /// The clock is stopped while the client is waited for.
    running_since: Option<Instant>,
    /// The governor knows of the request.
    reservation: Option<Reservation>,
}

impl Timed {
    fn time(&self) -> Duration {
        self.before + self.running_since.map(|since| since.elapsed()).unwrap_or_default()
    }
}

impl Exchange {
    pub fn begin(shared: Rc<ProxyState>, route: u64, sign: Option<Sign>) -> Self {
        let timed = sign.map(|sign| {
            shared.last_id.set(shared.last_id.get() + 1);
            Timed {
                tally: ReplyTally::new(shared.last_id.get(), route, sign),
                before: Duration::ZERO,
                running_since: Some(Instant::now()),
                reservation: None,
            }
        });
        Self { shared, timed: RefCell::new(timed) }
    }

    pub fn wait_for_client(&self, is_waiting: bool) {
        if let Some(timed) = &mut *self.timed.borrow_mut() {
            timed.before = timed.time();
            timed.running_since = (!is_waiting).then(Instant::now);
        }
    }

    /// The server has the whole request, or has begun to answer it.
    pub fn arrive(&self) {
        self.timed.borrow_mut().take_if(|timed| {
            if timed.reservation.is_none() {
                timed.reservation = self.shared.feed.begin(timed.tally.arrival());
            }
            timed.reservation.is_none()
        });
    }

    pub fn expect(&self, format: BodyFormat) {
        self.arrive();
        if let Some(timed) = &mut *self.timed.borrow_mut() {
            timed.tally.expect(format);
        }
    }

    pub fn read(&self, bytes: &[u8]) {
        let is_void = self.timed.borrow_mut().as_mut().is_some_and(|timed| {
            if let Some(report) = timed.tally.read(timed.time(), bytes) {
                self.shared.feed.offer(report);
            }
            timed.tally.is_void()
        });
        if is_void {
            self.end(ReplyEnding::Refused);
        }
    }

    pub fn end(&self, ending: ReplyEnding) {
        let Some(timed) = self.timed.take() else { return };
        let time = timed.time();
        let Some(reservation) = timed.reservation else { return };
        let report = timed.tally.end(time, ending);
        self.shared.feed.end(reservation, report);
        let ServerEvent::Request(answer) = report.event else { return };
        if timed.tally.counts_chunks()
            && !answer.abandoned
            && !self.shared.has_told_of_chunks.replace(true)
        {
            self.shared.say(Level::Info, CHUNKS.to_owned());
        }
        if log::log_enabled!(Level::Debug) {
            self.shared.say(Level::Debug, describe(&answer));
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.end(ReplyEnding::Cut);
    }
}

fn describe(answer: &Completion) -> String {
    let parts = [
        answer.latency_s.map(|time_s| format!("a request took {:.1} ms", time_s * 1e3)),
        answer.first_token_s.map(|time_s| format!("first token at {:.1} ms", time_s * 1e3)),
        answer.prompt_tokens.map(|count| format!("{count} tokens in")),
        answer.tokens.map(|count| format!("{count} tokens out")),
        answer.abandoned.then(|| "cut short".to_owned()),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}
