//! The rate of arrivals: a long mean while it is steady, begun anew as soon as it is not.

use super::tuning::TUNING;

/// Some arrivals, and the time that they took.
#[derive(Clone, Copy, Default)]
struct Stretch {
    arrivals: f64,
    time_s: f64,
}

/// A cumulative-sum test for the rate having changed by some factor.
#[derive(Clone, Copy, Default)]
struct Change {
    evidence: f64,
    since: Stretch,
}

impl Change {
    /// `expected` arrivals should have come in this gap. Gives the stretch at the new rate.
    fn weigh(&mut self, factor: f64, gap_s: f64, expected: f64) -> Option<Stretch> {
        self.evidence += libm::log(factor) - (factor - 1.0) * expected;
        self.since.arrivals += 1.0;
        self.since.time_s += gap_s;
        if self.evidence <= 0.0 {
            *self = Self::default();
        }
        (self.evidence > TUNING.change_evidence_nats).then_some(self.since)
    }
}

#[derive(Default)]
pub struct ArrivalRate {
    recent: Stretch,
    latest_s: Option<f64>,
    changes: [Change; 2],
}

impl ArrivalRate {
    pub fn per_s(&self) -> f64 {
        self.recent.arrivals / self.recent.time_s.max(1e-3)
    }

    /// Says whether this arrival shows a burst. Arrivals may be told out of order.
    pub fn add(&mut self, at_s: f64) -> bool {
        let latest_s = self.latest_s.unwrap_or(at_s);
        if self.latest_s.replace(latest_s.max(at_s)).is_none() {
            return false;
        }
        let gap_s = (at_s - latest_s).max(0.0);
        let expected = gap_s * self.per_s();
        let [up, down] = &mut self.changes;
        let (burst, lull) = (up.weigh(3.0, gap_s, expected), down.weigh(0.5, gap_s, expected));
        if let Some(recent) = burst.or(lull) {
            (self.recent, self.changes) = (recent, Default::default());
        } else {
            let kept = 1.0 - 1.0 / TUNING.rate_arrivals;
            self.recent.arrivals = self.recent.arrivals * kept + 1.0;
            self.recent.time_s = self.recent.time_s * kept + gap_s;
        }
        burst.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chance_is_seldom_a_burst_and_a_burst_is_seen_within_a_second() {
        let (mut rate, mut random, mut now_s) =
            (ArrivalRate::default(), fastrand::Rng::with_seed(1), 0.0);
        let mut arrive = |rate: &mut ArrivalRate, per_s: f64| {
            now_s -= libm::log(1.0 - random.f64()) / per_s;
            rate.add(now_s)
        };
        assert!((0..10_000).filter(|_| arrive(&mut rate, 5.0)).count() <= 5);
        assert!((4.0..6.0).contains(&rate.per_s()));
        assert!((0..20).any(|_| arrive(&mut rate, 30.0)));
        assert!(rate.per_s() > 15.0);
        assert!(!(0..20).any(|_| arrive(&mut rate, 2.0)));
        assert!(rate.per_s() < 5.0);
    }
}
