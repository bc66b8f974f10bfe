//! The rate of over-current alarms at each clock.
//!
//! The count rises all the time on working boards, so only a rate that grows with the clock says
//! anything about the clock.

use std::collections::BTreeMap;

use crate::types::Hertz;

/// A rate counts as higher when it is this many times another.
const GROWTH: f64 = 1.5;
/// The rate must be higher by this log likelihood ratio, which chance gives less than once in a
/// hundred times.
const EVIDENCE: f64 = 3.5;
const HALF_LIFE_S: f64 = 600.0;
/// A lower clock can tell once this many alarms would have come there, if they did not care for it.
const SIGNIFICANT_ALARMS: f64 = 8.0;
/// Alarms that are rarer than this are not worth a test at a lower clock.
const FREQUENT_PER_S: f64 = 0.5;

#[derive(Clone, Copy, Debug, Default)]
pub struct AlarmCount {
    pub alarms: f64,
    pub time_s: f64,
}

#[derive(Clone, Debug, Default)]
pub struct AlarmRates(BTreeMap<Hertz, AlarmCount>);

impl AlarmRates {
    pub fn add(&mut self, clock: Hertz, alarms: u64, time_s: f64) {
        let kept = 1.0 / (1.0 + std::f64::consts::LN_2 * time_s / HALF_LIFE_S);
        for count in self.0.values_mut() {
            count.alarms *= kept;
            count.time_s *= kept;
        }
        let count = self.0.entry(clock).or_default();
        count.alarms += alarms as f64;
        count.time_s += time_s;
    }

    pub fn at(&self, clock: Hertz) -> AlarmCount {
        self.0.get(&clock).copied().unwrap_or_default()
    }

    /// The alarms at `clock` and at all lower clocks together.
    pub fn up_to(&self, clock: Hertz) -> AlarmCount {
        let mut sum = AlarmCount::default();
        for (_, count) in self.0.range(..=clock) {
            sum.alarms += count.alarms;
            sum.time_s += count.time_s;
        }
        sum
    }

    /// Whether alarms come clearly faster at `clock` than under some lower clock.
    pub fn grows_at(&self, clock: Hertz) -> bool {
        let here = self.at(clock);
        self.0.range(..clock).any(|(lower, _)| here.exceeds(self.up_to(*lower)))
    }

    /// Whether alarms are frequent at `clock`, and `reference` has had less than `share` of the
    /// time that it takes to tell whether they follow the clock.
    pub fn lacks(&self, clock: Hertz, reference: Hertz, share: f64) -> bool {
        let here = self.at(clock);
        let rate = here.alarms / here.time_s;
        here.alarms >= SIGNIFICANT_ALARMS
            && rate >= FREQUENT_PER_S
            && rate * self.up_to(reference).time_s < share * SIGNIFICANT_ALARMS
            && !self.grows_at(clock)
    }
}

impl AlarmCount {
    /// A binomial test of how the alarms divide between the two.
    fn exceeds(self, other: Self) -> bool {
        let alarms = self.alarms + other.alarms;
        let expected = alarms * GROWTH * self.time_s / (GROWTH * self.time_s + other.time_s);
        let evidence = |seen: f64, expected: f64| {
            if seen > 0.0 { seen * libm::log(seen / expected) } else { 0.0 }
        };
        // One alarm in a moment is a high rate, and no evidence.
        self.alarms > 2.5
            && self.alarms > expected
            && evidence(self.alarms, expected) + evidence(other.alarms, alarms - expected)
                > EVIDENCE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_rate_that_grows_with_the_clock_counts() {
        let verdicts = |alarms: [u64; 4]| {
            let mut rates = AlarmRates::default();
            (0..4).for_each(|clock| rates.add(Hertz(clock), alarms[clock as usize], 10.0));
            [0, 1, 2, 3].map(|clock| rates.grows_at(Hertz(clock)))
        };
        assert_eq!(verdicts([0, 0, 10, 10]), [false, false, true, true]);
        assert_eq!(verdicts([280, 270, 300, 900]), [false, false, false, true]);
        for harmless in [[10, 9, 12, 14], [280, 300, 320, 350], [0, 0, 0, 2], [50, 0, 0, 0]] {
            assert_eq!(verdicts(harmless), [false; 4]);
        }
    }
}
