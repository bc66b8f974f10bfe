//! What the engine has seen since it started. It reads no sensor of its own.

use std::collections::BTreeMap;

use jetgov_core::measure::Sample;
use jetgov_core::outcome::{Notice, Served};
use jetgov_core::types::{Completion, Joules, LeaseId, Platform};

use super::Totals;

pub const LATENCY_BUCKETS_S: [f64; 15] =
    [0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0];
/// Each has its own series, so their number is bounded.
const MOST_SERVERS: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct Histogram {
    /// The count of each of [`LATENCY_BUCKETS_S`] alone. The last one counts what lies beyond them
    /// all.
    pub counts: [u64; LATENCY_BUCKETS_S.len() + 1],
    pub sum_s: f64,
}

impl Histogram {
    fn add(&mut self, time_s: f64) {
        self.counts[LATENCY_BUCKETS_S.partition_point(|edge_s| *edge_s < time_s)] += 1;
        self.sum_s += time_s;
    }
}

#[derive(Clone, Debug, Default)]
pub struct Metrics {
    pub platform: Platform,
    pub last: Option<Sample>,
    pub totals: Totals,
    /// The highest that the meter has shown.
    metered_j: Joules,
    /// The count is unknown until its sensor has been read.
    pub overcurrent_events: Option<u64>,
    pub heat_events: u64,
    pub ended_jobs: u64,
    pub latencies: Histogram,
    pub first_tokens: Histogram,
    pub prompt_tokens: u64,
    pub reply_tokens: u64,
    /// What each server that is still there has achieved.
    pub servers: BTreeMap<LeaseId, Served>,
}

impl Metrics {
    /// `energy_j` is the meter's total.
    pub fn record(&mut self, sample: Sample, energy_j: Option<Joules>) {
        // A card's counter is corrected downwards at times, and a metric's must never fall.
        if let Some(energy_j) = energy_j.filter(|energy| *energy >= self.metered_j) {
            let more_j = energy_j - std::mem::replace(&mut self.metered_j, energy_j);
            *self.totals.used_j.get_or_insert_default() += more_j;
        }
        let was_throttled = self.last.as_ref().is_some_and(|last| last.throttled);
        self.heat_events += u64::from(sample.throttled && !was_throttled);
        self.overcurrent_events = sample.overcurrent_events.or(self.overcurrent_events);
        self.last = Some(sample);
    }

    pub fn request(&mut self, completion: &Completion) {
        completion.latency_s.into_iter().for_each(|time_s| self.latencies.add(time_s));
        completion.first_token_s.into_iter().for_each(|time_s| self.first_tokens.add(time_s));
        self.prompt_tokens =
            self.prompt_tokens.saturating_add(completion.prompt_tokens.unwrap_or(0));
        self.reply_tokens = self.reply_tokens.saturating_add(completion.tokens.unwrap_or(0));
    }

    pub fn hear(&mut self, lease: LeaseId, notice: &Notice) {
        if let Some(record) = notice.history_record() {
            self.totals.add_saving(record.saved_j().unwrap_or_default());
        }
        let has_room = self.servers.len() < MOST_SERVERS || self.servers.contains_key(&lease);
        match notice {
            Notice::ServedSoFar(served) if has_room => {
                self.servers.insert(lease, *served.clone());
            }
            Notice::Closed(_) => {
                self.servers.remove(&lease);
                self.ended_jobs += 1;
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn energy_never_falls_and_a_spell_of_heat_counts_once() {
        let mut metrics = Metrics::default();
        let samples = [(None, false), (Some(10.0), true), (Some(9.0), true), (None, false)];
        let shown = samples.map(|(energy_j, throttled)| {
            metrics.record(Sample { throttled, ..Sample::default() }, energy_j.map(Joules));
            metrics.totals.used_j.map(|energy| energy.0)
        });
        assert_eq!((shown, metrics.heat_events), ([None, Some(10.0), Some(10.0), Some(10.0)], 1));
    }
}
