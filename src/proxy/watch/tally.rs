//! One request's events. Every time here is the server's, from the request's arrival.

use std::time::Duration;

use jetgov_core::types::{Completion, Rate, ServerEvent};

use super::flow::Flow;
use super::reply::{BodyFormat, ReplyHead};
use super::witness::{LEAST_LOAD_S, LONG};
use super::{RequestNews, Sign};

/// Tokens are told of in batches at least this far apart.
const BATCH_TIME: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplyEnding {
    Whole,
    /// The server turned the request down, or could not be reached.
    Refused,
    /// The server or the client left early.
    Cut,
    /// The client has stopped reading, so the rest of the time would be its own.
    Stalled,
}

#[derive(Debug)]
pub struct ReplyTally {
    id: u64,
    route: u64,
    /// What the request itself shows of being work.
    sign: Sign,
    reply: ReplyHead,
    flow: Flow,
    untold: u32,
    told_at: Option<Duration>,
}

impl ReplyTally {
    pub fn new(id: u64, route: u64, sign: Sign) -> Self {
        let (reply, flow, untold, told_at) = Default::default();
        Self { id, route, sign, reply, flow, untold, told_at }
    }

    pub fn arrival(&self) -> RequestNews {
        self.report(self.sign, ServerEvent::Arrival { id: Some(self.id) })
    }

    pub fn expect(&mut self, format: BodyFormat) {
        self.reply.format = format;
    }

    /// Whether the rest of the reply can no longer make it count.
    pub fn is_void(&self) -> bool {
        self.reply.stated.is_off_gpu || self.reply.stated.has_error
    }

    /// Whether its chunks are all that shows how many tokens it has.
    pub fn counts_chunks(&self) -> bool {
        !self.flow.is_empty() && self.reply.stated.tokens().is_none()
    }

    pub fn read(&mut self, now: Duration, bytes: &[u8]) -> Option<RequestNews> {
        let mut count: u32 = 0;
        self.reply.read(bytes, |chunk, stated| {
            // A feed that was given no prompt may well have a key such as `content`.
            if self.sign != Sign::Bare || stated.is_of_model {
                count = count.saturating_add(self.flow.add(now.as_secs_f64(), chunk, stated));
            }
        });
        if count == 0 || self.is_void() {
            let is_feed = now >= LONG && self.is_tokenless_stream() && self.sign == Sign::Input;
            return is_feed.then(|| self.report(Sign::Feed, self.arrival().event));
        }
        self.untold = self.untold.saturating_add(count);
        self.told_at.is_none_or(|at| now >= at + BATCH_TIME).then(|| {
            self.told_at = Some(now);
            let count = std::mem::take(&mut self.untold);
            self.report(Sign::Tokens, ServerEvent::Tokens { id: Some(self.id), count })
        })
    }

    pub fn end(&self, now: Duration, ending: ReplyEnding) -> RequestNews {
        let ReplyHead { stated, format, .. } = &self.reply;
        let is_stream = *format == BodyFormat::Stream;
        // Ollama's /v1 drops an error that comes midway, and just ends the stream.
        let is_broken_off = ending == ReplyEnding::Whole
            && is_stream
            && stated.is_of_model
            && !stated.is_complete
            && !self.flow.has_total(stated);
        if ending == ReplyEnding::Refused || self.is_void() || is_broken_off {
            return self.report(self.sign, ServerEvent::Withdrawal { id: Some(self.id) });
        }
        let is_whole = match ending {
            ReplyEnding::Whole => true,
            // Any other kind of reply is made before it is sent.
            ReplyEnding::Stalled if !is_stream => true,
            _ => stated.is_complete,
        };
        let latency_s = now.as_secs_f64();
        let mut answer = Completion {
            id: Some(self.id),
            latency_s: Some(latency_s),
            abandoned: !is_whole,
            sees_queue: true,
            ..Completion::default()
        };
        // Counts in the reply to a bare request are of some earlier work.
        if self.sign != Sign::Bare || !self.flow.is_empty() {
            let figures = self.flow.figures(latency_s, stated);
            let wait_s = figures.first_token_s.unwrap_or(latency_s);
            answer.first_token_s = figures.first_token_s;
            answer.load_s = figures.load_s.filter(|it| (LEAST_LOAD_S..=wait_s).contains(it));
            answer.prompt_tokens = stated.prompt_tokens();
            answer.tokens = figures.tokens;
            answer.rate = Rate::Given(figures.tokens_per_s);
        }
        // A tokenizer also states the prompt's tokens, but makes nothing of them.
        let prompt_tokens =
            answer.prompt_tokens.filter(|_| stated.is_of_model || stated.has_result);
        let sign = if !self.flow.is_empty() || answer.tokens.max(prompt_tokens) > Some(0) {
            Sign::Tokens
        } else if self.is_tokenless_stream() && (now >= LONG || self.sign == Sign::Bare) {
            Sign::Feed
        } else {
            self.sign
        };
        self.report(sign, ServerEvent::Request(answer))
    }

    fn is_tokenless_stream(&self) -> bool {
        self.reply.format == BodyFormat::Stream && self.flow.is_empty()
    }

    fn report(&self, sign: Sign, event: ServerEvent) -> RequestNews {
        let sign = if self.sign == Sign::Counted { self.sign } else { sign };
        RequestNews { id: self.id, route: self.route, sign, model: self.reply.stated.model, event }
    }
}

#[cfg(test)]
mod tests;
