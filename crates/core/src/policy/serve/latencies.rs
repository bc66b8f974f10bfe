//! A whole job's latencies, in bounded memory.

use std::collections::BTreeMap;

use crate::types::Percentile;

/// There are this many bins for each factor of e, so a bin is 1% wide.
const BINS_PER_E: f64 = 100.0;
const SHORTEST_S: f64 = 1e-5;

#[derive(Debug, Default)]
pub struct Latencies(BTreeMap<i16, LatencyBin>);

#[derive(Debug, Default)]
struct LatencyBin {
    count: u64,
    longest_s: f64,
}

impl Latencies {
    pub fn add(&mut self, latency_s: f64) {
        let index = (libm::log(latency_s.max(SHORTEST_S)) * BINS_PER_E).floor() as i16;
        let bin = self.0.entry(index).or_default();
        bin.count += 1;
        bin.longest_s = bin.longest_s.max(latency_s);
    }

    /// The latency at `percentile`, rounded up by at most 1%. The `unfinished` requests count as
    /// slower than all others. If they alone fill the tail, this gives the slowest that did finish.
    pub fn at(&self, percentile: Percentile, unfinished: u64) -> Option<f64> {
        let finished: u64 = self.0.values().map(|bin| bin.count).sum();
        let tail = ((finished + unfinished) as f64 * percentile.tail()) as u64;
        let allowed_slower = tail.saturating_sub(unfinished);
        let mut seen = 0;
        self.0.values().rev().find_map(|bin| {
            seen += bin.count;
            (seen > allowed_slower).then_some(bin.longest_s)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_within_a_bin_of_the_sorted_figure() {
        let (mut latencies, mut random) = (Latencies::default(), fastrand::Rng::with_seed(1));
        assert_eq!(latencies.at(Percentile::default(), 0), None);
        let mut all: Vec<f64> = (0..100_000).map(|_| random.f64().powi(3) * 10.0).collect();
        all.iter().for_each(|latency_s| latencies.add(*latency_s));
        all.sort_by(f64::total_cmp);
        let ratio = latencies.at(Percentile::default(), 0).unwrap() / all[94_999];
        assert!((1.0..1.0101).contains(&ratio), "{ratio}");
        assert!(latencies.0.len() < 1400);
    }
}
