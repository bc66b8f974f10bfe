//! A simulated language-model server. It computes one prompt at a time, in chunks, and each round of
//! decoding gives a token to every reply in its batch.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use jetgov_core::types::{Completion, JobEvent, ServerEvent};

use super::{CostTable, Extent, Task};

/// A reply's tokens are reported this often, as the proxy does.
const REPORT_PERIOD: Duration = Duration::from_millis(200);

#[derive(Clone, Debug)]
pub struct Batching {
    /// The prompts, in the order of their arrival.
    pub prompts: Rc<[Prompt]>,
    /// The cost of one token of a prompt. The next table is that of one round for a single reply.
    pub prefill: Rc<CostTable>,
    pub decode: Rc<CostTable>,
    /// Further requests wait.
    pub slots: usize,
    /// The running replies get one token with each chunk of a prompt.
    pub chunk_tokens: u64,
    /// The shares that each further reply adds to a round's time, and to its power above idle.
    pub batch_time_share: f64,
    pub batch_power_share: f64,
    /// Tokens this far into a prompt take twice as long as its first.
    pub doubling_tokens: f64,
    /// Whether tokens are reported as they come. Otherwise a reply shows only its end.
    pub streams: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Prompt {
    pub at: Duration,
    pub prompt_tokens: u64,
    pub tokens: u64,
}

struct Slot {
    index: usize,
    prefilled: u64,
    tokens: u64,
    first_token_at: Duration,
    unreported: u32,
    reported_at: Duration,
}

pub(super) struct Batcher {
    batching: Batching,
    started: Duration,
    arrived: usize,
    queue: VecDeque<usize>,
    slots: Vec<Slot>,
    /// The slot whose prompt the running task computes, and how much of it.
    chunk: Option<(usize, u64)>,
}

impl Batcher {
    pub fn new(batching: Batching, started: Duration) -> Self {
        let (arrived, queue, slots, chunk) = Default::default();
        Self { batching, started, arrived, queue, slots, chunk }
    }

    pub fn next_arrival(&self) -> Option<Duration> {
        Some(self.started + self.batching.prompts.get(self.arrived)?.at)
    }

    pub fn is_over(&self) -> bool {
        self.next_arrival().is_none() && self.queue.is_empty() && self.slots.is_empty()
    }

    pub fn admit(&mut self, now: Duration, events: &mut Vec<JobEvent>) {
        while self.next_arrival().is_some_and(|due| due <= now) {
            events.push(JobEvent::Server(ServerEvent::Arrival { id: Some(self.arrived as u64) }));
            self.queue.push_back(self.arrived);
            self.arrived += 1;
        }
    }

    pub fn begin_task(&mut self) -> Option<Task> {
        let batching = &self.batching;
        while self.slots.len() < batching.slots
            && let Some(index) = self.queue.pop_front()
        {
            let (prefilled, tokens, first_token_at, unreported, reported_at) = Default::default();
            self.slots.push(Slot {
                index,
                prefilled,
                tokens,
                first_token_at,
                unreported,
                reported_at,
            });
        }
        let others = self.slots.len().checked_sub(1)? as f64;
        let Some(place) = self.slots.iter().position(|slot| slot.tokens == 0) else {
            return Some(Task {
                extent: Extent::Work(1.0 + batching.batch_time_share * others),
                weight: 1.0 + batching.batch_power_share * others,
                ..Task::new(batching.decode.clone())
            });
        };
        let Slot { index, prefilled, .. } = self.slots[place];
        let count = (batching.prompts[index].prompt_tokens - prefilled).min(batching.chunk_tokens);
        self.chunk = Some((place, count));
        let depth = (prefilled + count / 2) as f64 / batching.doubling_tokens;
        // No chunk is faster than a round of decoding, which reads the same weights.
        let [round_s, token_s] =
            [&batching.decode, &batching.prefill].map(|costs| costs.cost(costs.top).time_s);
        let extent = Extent::Work(round_s / token_s + count as f64 * (1.0 + depth));
        Some(Task { extent, ..Task::new(batching.prefill.clone()) })
    }

    pub fn end_task(&mut self, now: Duration, events: &mut Vec<JobEvent>) {
        let Self { batching, started, .. } = self;
        if let Some((place, count)) = self.chunk.take() {
            self.slots[place].prefilled += count;
        }
        self.slots.retain_mut(|slot| {
            let prompt = batching.prompts[slot.index];
            if slot.prefilled < prompt.prompt_tokens {
                return true;
            }
            if slot.tokens == 0 {
                slot.first_token_at = now;
            }
            slot.tokens += 1;
            slot.unreported += 1;
            let id = Some(slot.index as u64);
            if batching.streams && (slot.tokens == 1 || now >= slot.reported_at + REPORT_PERIOD) {
                let count = std::mem::take(&mut slot.unreported);
                slot.reported_at = now;
                events.push(JobEvent::Server(ServerEvent::Tokens { id, count }));
            }
            if slot.tokens < prompt.tokens {
                return true;
            }
            let since_arrival = |at: Duration| Some((at - *started - prompt.at).as_secs_f64());
            events.push(JobEvent::Server(ServerEvent::Request(Completion {
                id,
                latency_s: since_arrival(now),
                first_token_s: since_arrival(slot.first_token_at),
                prompt_tokens: Some(prompt.prompt_tokens),
                tokens: Some(slot.tokens),
                sees_queue: true,
                ..Completion::default()
            })));
            false
        });
    }
}
