//! A card's energy counter.

use std::time::Duration;

use jetgov_core::measure::CounterCheck;
use jetgov_core::types::{Joules, Watts};

/// Long enough for many of the counter's steps.
const SPAN: Duration = Duration::from_secs(2);
const LONGEST_GAP: Duration = Duration::from_millis(1200);
/// The counter may differ from the readings' integral by this share.
const TOLERANCE: f64 = 0.15;
/// A reading may be a mean over the last second, and is taken to stand for the time before it.
const READING_DELAY_S: f64 = 1.0;

/// The card's counter moves in steps, which can be slower than the readings and would be a large
/// part of a short window. Between them it is carried forward by the power.
#[derive(Default)]
pub struct EnergyCounter(Option<LastCount>);

#[derive(Clone, Copy)]
struct LastCount {
    at: Duration,
    counted_mj: u64,
    carried: Joules,
}

impl EnergyCounter {
    pub fn advance(&mut self, now: Duration, reading: Option<(u64, Watts)>) -> Option<Joules> {
        let last = self.0.take();
        let (counted_mj, power) = reading?;
        let carried = match last {
            Some(last) if counted_mj == last.counted_mj => {
                last.carried + power * now.saturating_sub(last.at)
            }
            // The driver was reloaded. One gap keeps the two counts from being compared.
            Some(last) if counted_mj < last.counted_mj => return None,
            _ => Joules(counted_mj as f64 / 1e3),
        };
        self.0 = Some(LastCount { at: now, counted_mj, carried });
        Some(carried)
    }
}

/// Some cards' counters lie far from their own power readings, which owners find the more credible.
#[derive(Default)]
pub struct CrossCheck {
    verdict: CounterCheck,
    span: Option<CheckSpan>,
}

/// The readings since one of the counter's steps, which the counter is checked against.
struct CheckSpan {
    began: Duration,
    began_mj: u64,
    read_at: Duration,
    counted_mj: u64,
    read_j: f64,
    /// The least and the most that were read.
    least_w: f64,
    most_w: f64,
}

impl CrossCheck {
    /// A counter that has once disagreed is not believed again.
    pub fn advance(&mut self, now: Duration, reading: Option<(u64, Watts)>) -> CounterCheck {
        let last = self.span.take();
        let Some((counted_mj, Watts(power_w))) = reading else { return self.verdict };
        let begun = CheckSpan {
            began: now,
            began_mj: counted_mj,
            read_at: now,
            counted_mj,
            read_j: 0.0,
            least_w: power_w,
            most_w: power_w,
        };
        let is_unbroken =
            |span: &CheckSpan| now - span.read_at <= LONGEST_GAP && counted_mj >= span.counted_mj;
        let Some(mut span) = last.filter(is_unbroken) else {
            self.span = Some(begun);
            return self.verdict;
        };
        span.read_j += power_w * (now - span.read_at).as_secs_f64();
        span.read_at = now;
        span.least_w = span.least_w.min(power_w);
        span.most_w = span.most_w.max(power_w);
        let has_stepped = std::mem::replace(&mut span.counted_mj, counted_mj) != counted_mj;
        let is_over = now - span.began >= if has_stepped { SPAN } else { 2 * SPAN };
        if is_over && !matches!(self.verdict, CounterCheck::Disagrees(_)) {
            self.verdict = span.verdict().unwrap_or(self.verdict);
        }
        self.span = Some(if is_over { begun } else { span });
        self.verdict
    }
}

impl CheckSpan {
    /// Gives None where a change of load, which the readings show late, could explain the
    /// difference.
    fn verdict(&self) -> Option<CounterCheck> {
        let counted_j = (self.counted_mj - self.began_mj) as f64 / 1e3;
        let excess_j = (counted_j - self.read_j).abs() - TOLERANCE * self.read_j;
        match excess_j {
            ..=0.0 => Some(CounterCheck::Agrees),
            _ if excess_j <= READING_DELAY_S * (self.most_w - self.least_w) => None,
            _ => Some(CounterCheck::Disagrees(counted_j / self.read_j)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_counter_is_carried_between_its_steps_and_breaks_where_it_restarts() {
        let mut counter = EnergyCounter::default();
        let energies =
            [(0, 5000), (1, 5000), (2, 230_000), (3, 1000), (4, 2000)].map(|(at, mj)| {
                let energy = counter.advance(Duration::from_secs(at), Some((mj, Watts(100.0))));
                energy.map(|energy| energy.0)
            });
        assert_eq!(energies, [Some(5.0), Some(105.0), Some(230.0), None, Some(2.0)]);
    }

    /// Of a card that draws 100 W and then 300 W, and whose readings show that a second late.
    fn verdicts(counter_gain: f64) -> Vec<CounterCheck> {
        let power_w = |tenth: u32| if tenth < 45 { 100.0 } else { 300.0 };
        let (mut check, mut counted_j) = (CrossCheck::default(), 0.0);
        let mut verdicts = Vec::from_iter((0..120u32).map(|tenth| {
            counted_j += counter_gain * power_w(tenth) / 10.0;
            let reading = ((counted_j * 1e3) as u64, Watts(power_w(tenth.saturating_sub(10))));
            check.advance(Duration::from_millis(100) * tenth, Some(reading))
        }));
        verdicts.dedup();
        verdicts
    }

    #[test]
    fn a_counter_is_believed_only_once_it_has_agreed_with_the_readings() {
        assert_eq!(verdicts(1.05), [CounterCheck::Pending, CounterCheck::Agrees]);
        for gain in [0.0, 0.57, 2.0] {
            let [CounterCheck::Pending, CounterCheck::Disagrees(ratio)] = verdicts(gain)[..] else {
                panic!("{gain}");
            };
            assert!((ratio - gain).abs() < 0.01);
        }
    }
}
