//! A reply's count of tokens, their rate and the time of the first. What the server states comes
//! first, then what the chunks show, and else nothing.

use std::collections::BTreeMap;

use super::reply::{Chunk, Stated};

/// Tokens that come faster than this were made earlier, and then sent in a lump.
const MOST_TOKENS_PER_S: f64 = 2000.0;
/// So were those that come faster than this, and all within a tenth of the wait for the first.
const MOST_TOKENS_PER_S_IN_A_BURST: f64 = 200.0;

#[derive(Debug, Default)]
pub struct Flow {
    /// The chunks with text, by the index of their choice.
    choices: BTreeMap<u32, Rise>,
    /// The server's count, if it gives one with each chunk.
    running: Option<Rise>,
    bytes: u64,
    /// The chunks that hold several tokens.
    several: u64,
    /// The chunks that name a tool, and those that hold arguments for one.
    calls: u64,
    arguments: u64,
    /// Some chunk is surely the model's own.
    has_begun: bool,
    /// When the last notice of loading came.
    loaded_s: Option<f64>,
}

/// A count as it first was, and as it last rose.
#[derive(Clone, Copy, Debug)]
struct Rise {
    first_s: f64,
    first: u64,
    last_s: f64,
    last: u64,
}

pub struct ReplyTiming {
    pub first_token_s: Option<f64>,
    pub load_s: Option<f64>,
    pub tokens: Option<u64>,
    pub tokens_per_s: Option<f64>,
}

impl Rise {
    fn new(at_s: f64) -> Self {
        Self { first_s: at_s, first: 0, last_s: at_s, last: 0 }
    }

    fn add(&mut self, at_s: f64, more: u64) {
        if more > 0 {
            (self.last_s, self.last) = (at_s, self.last + more);
            self.first = if at_s == self.first_s { self.last } else { self.first };
        }
    }

    fn tokens_per_s(&self, tokens_per_count: f64) -> Option<f64> {
        let span_s = self.last_s - self.first_s;
        let per_s = tokens_per_count * (self.last - self.first) as f64 / span_s;
        let is_burst = span_s < self.first_s / 10.0;
        let most = if is_burst { MOST_TOKENS_PER_S_IN_A_BURST } else { MOST_TOKENS_PER_S };
        (per_s <= most).then_some(per_s)
    }
}

impl Flow {
    pub fn is_empty(&self) -> bool {
        self.choices.is_empty() && self.running.is_none()
    }

    /// Whether the server has given a count that comes only at the end.
    pub fn has_total(&self, stated: &Stated) -> bool {
        stated.tokens().is_some() && self.running.is_none()
    }

    /// Gives about how many tokens the chunk has brought.
    pub fn add(&mut self, at_s: f64, chunk: &Chunk, stated: &Stated) -> u32 {
        let counted = stated.tokens().unwrap_or(0);
        if !self.has_begun && chunk.choices != 0 && !self.choices.is_empty() {
            let loaded_s = self.choices.values().next().map(|notices| notices.last_s);
            *self = Self { loaded_s, ..Self::default() };
        }
        if self.is_empty() && counted > 0 && !stated.is_complete {
            self.running = Some(Rise::new(at_s));
        }
        let mut more = 0;
        if chunk.bytes > 0 {
            self.bytes += chunk.bytes as u64;
            self.several += u64::from(chunk.is_several);
            self.calls += u64::from(chunk.has_call);
            self.arguments += u64::from(chunk.has_arguments);
            for index in (0..u64::BITS).filter(|index| chunk.choices.max(1) >> index & 1 == 1) {
                self.choices.entry(index).or_insert(Rise::new(at_s)).add(at_s, 1);
            }
            more = 1;
        }
        if let Some(running) = self.running.as_mut().filter(|_| self.choices.len() <= 1) {
            more = counted.saturating_sub(running.last);
            running.add(at_s, more);
        }
        self.has_begun |= more > 0 && (self.running.is_some() || !chunk.may_be_notice());
        if self.has_begun { more.try_into().unwrap_or(u32::MAX) } else { 0 }
    }

    pub fn figures(&self, latency_s: f64, stated: &Stated) -> ReplyTiming {
        let chunks: u64 = self.choices.values().map(|choice| choice.last).sum();
        let has_choices = self.choices.len() > 1;
        // Some servers give each choice its own count, of which only the last is kept.
        let counted = stated.tokens().filter(|tokens| !has_choices || *tokens >= chunks);
        // The server has gathered each call's arguments, and sent them in one piece.
        let has_whole_call = (1..=self.calls).contains(&self.arguments);
        let are_single = 4 * self.several <= chunks && !has_whole_call;
        let tokens = counted.or((chunks > 0 && are_single).then_some(chunks));
        // A few tokens, such as the one that stops a reply, have no text.
        let has_more_tokens = tokens.is_none_or(|tokens| tokens > chunks + chunks / 4 + 2);

        let running = self.running.filter(|_| !has_choices);
        let firsts = self.choices.values().chain(&running).map(|rise| rise.first_s);
        let seen_s = firsts.reduce(f64::min);
        let decode_s = stated.decode_s().filter(|it| *it <= latency_s && tokens != Some(0));
        let mut load_s = stated.load_s.or(self.loaded_s);
        let first_token_s = match (seen_s, decode_s.map(|decode_s| latency_s - decode_s)) {
            // The first chunks were not the model's, and so told of its loading.
            (Some(seen_s), Some(stated_s)) if counted.is_some_and(|tokens| tokens < chunks) => {
                let loaded_s = stated.prompt_s.map(|prompt_s| stated_s - prompt_s);
                load_s = load_s.or(loaded_s.filter(|loaded_s| *loaded_s > seen_s));
                Some(seen_s.max(stated_s))
            }
            // The server has held its first tokens back.
            (Some(seen_s), Some(stated_s)) if has_more_tokens => Some(seen_s.min(stated_s)),
            (seen_s, stated_s) => seen_s.or(stated_s),
        };

        let by_server = || Some(counted.filter(|tokens| *tokens > 1)? as f64 / decode_s?);
        let by_chunks = || {
            let per_chunk = match tokens? {
                _ if !has_more_tokens && are_single => 1.0,
                // The tokens must have been in the text, and not have been hidden.
                tokens if !are_single && !has_whole_call && 2 * tokens <= self.bytes => {
                    tokens as f64 / chunks as f64
                }
                _ => return None,
            };
            self.choices.values().filter_map(|rise| rise.tokens_per_s(per_chunk)).reduce(f64::min)
        };
        let tokens_per_s = by_server()
            .filter(|_| !has_choices)
            .or_else(|| running?.tokens_per_s(1.0))
            .or_else(by_chunks);
        ReplyTiming { first_token_s, load_s, tokens, tokens_per_s }
    }
}
