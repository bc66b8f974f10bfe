//! A whole job's latencies, in bounded memory.

use std::collections::BTreeMap;

use crate::types::Percentile;

/// There are this many bins for each factor of e, so a bin is 1% wide.
const BINS_PER_E: f64 = 100.0;
const SHORTEST_S: f64 = 1e-5;

/// Each bin's count, and the longest latency in it.
#[derive(Debug, Default)]
pub struct Latencies(BTreeMap<i16, (u64, f64)>);

impl Latencies {
    pub fn add(&mut self, latency_s: f64) {
        let bin = (libm::log(latency_s.max(SHORTEST_S)) * BINS_PER_E).floor() as i16;
        let (count, longest_s) = self.0.entry(bin).or_default();
        (*count, *longest_s) = (*count + 1, longest_s.max(latency_s));
    }

    /// The latency at `percentile`, never under the true figure and at most 1% over it. `misses`
    /// never ended, and so are later than any. If they fill the tail, it gives the longest request
    /// that did end.
    pub fn at(&self, percentile: Percentile, misses: u64) -> Option<f64> {
        let total: u64 = self.0.values().map(|(count, _)| count).sum();
        let (spared, mut seen) =
            ((((total + misses) as f64 * percentile.tail()) as u64).saturating_sub(misses), 0);
        self.0.values().rev().find_map(|(count, longest_s)| {
            seen += count;
            (seen > spared).then_some(*longest_s)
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
