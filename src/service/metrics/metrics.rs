//! What the engine has seen since it started. It reads no sensor of its own.

use std::time::Duration;

use crate::board::Reading;
use crate::dataset::Platform;
use crate::policy::Capabilities;
use crate::units::{Hertz, Joules, Watts};

pub const LATENCY_BUCKETS_S: [f64; 15] =
    [0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0];
/// Power is not interpolated over a longer gap.
const LONGEST_GAP: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default)]
pub struct Metrics {
    pub platform: Platform,
    rails: Vec<String>,
    /// The last sample, while there are jobs.
    pub gauges: Option<Gauges>,
    /// Each is None until its sensor has been read.
    pub energy_j: Option<Joules>,
    pub overcurrent_events: Option<u64>,
    pub heat_events: u64,
    /// The requests of each bucket alone, and last those beyond them all.
    pub latency_counts: [u64; LATENCY_BUCKETS_S.len() + 1],
    pub latency_sum_s: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Gauges {
    at: Duration,
    pub gpu_hz: Option<Hertz>,
    pub power_w: Option<Watts>,
    pub temp_c: Option<f64>,
    pub throttled: bool,
}

impl Metrics {
    pub fn gain(&mut self, capabilities: &Capabilities) {
        (self.platform, self.rails) = (capabilities.platform.clone(), capabilities.rails.clone());
    }

    pub fn sample(&mut self, now: Duration, reading: &Reading) {
        let rail_w = |label| {
            let index = self.rails.iter().position(|rail| rail == label)?;
            reading.rail_w.get(index)?.as_ref().ok().copied()
        };
        let module = &self.platform.rails;
        let power_w =
            module.iter().map(rail_w).sum::<Option<Watts>>().filter(|_| !module.is_empty());
        let Reading { gpu_hz, temp_c, throttled, .. } = *reading;
        let before = self.gauges.replace(Gauges { at: now, gpu_hz, power_w, temp_c, throttled });

        if let Some(to) = power_w {
            let energy = self.energy_j.get_or_insert_default();
            if let Some(Gauges { at, power_w: Some(from), .. }) = before
                && now - at <= LONGEST_GAP
            {
                // A current can read below zero, and a counter must never fall.
                *energy += Watts((from + to).0.max(0.0)) * ((now - at) / 2);
            }
        }
        self.heat_events += u64::from(throttled && !before.is_some_and(|before| before.throttled));
        self.overcurrent_events = reading.overcurrent_events.or(self.overcurrent_events);
    }

    pub fn request(&mut self, latency_s: f64) {
        self.latency_counts[LATENCY_BUCKETS_S.partition_point(|edge_s| *edge_s < latency_s)] += 1;
        self.latency_sum_s += latency_s;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::orin_capabilities;

    #[test]
    fn energy_skips_what_was_not_seen_and_a_spell_of_heat_counts_once() {
        let mut metrics = Metrics::default();
        metrics.gain(&orin_capabilities());
        let samples = [
            (0, None, false),
            (1, Some(10.0), true),
            (2, Some(20.0), true),
            (60, Some(9.0), false),
        ];
        for (time_s, watts, throttled) in samples {
            assert_eq!(metrics.energy_j.is_some(), time_s > 1);
            let rail_w = vec![watts.map(Watts).ok_or_else(String::new)];
            let reading = Reading { rail_w, throttled, ..Reading::default() };
            metrics.sample(Duration::from_secs(time_s), &reading);
        }
        assert_eq!((metrics.energy_j, metrics.heat_events), (Some(Joules(15.0)), 1));
    }
}
