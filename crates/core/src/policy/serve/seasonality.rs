//! Finds a period in the arrivals, from seconds to a week, and says what it brings next.

use alloc::collections::VecDeque;

use super::tuning::TUNING;

struct Scale {
    width_s: f64,
    /// Arrivals a bin, the present one first.
    counts: VecDeque<f32>,
    present: u64,
    period: Option<usize>,
    search_at: u64,
}

impl Scale {
    fn bin(&self, at_s: f64) -> u64 {
        (at_s / self.width_s) as u64
    }

    fn advance(&mut self, now_s: f64) {
        let bin = self.bin(now_s);
        let new =
            if self.counts.is_empty() { 1 } else { (bin - self.present).min(TUNING.bins as u64) };
        self.counts.truncate(TUNING.bins - new as usize);
        (0..new).for_each(|_| self.counts.push_front(0.0));
        self.present = bin;
        if bin >= self.search_at {
            self.search_at = bin + 1 + self.counts.len() as u64 / 8;
            self.period = period(&self.counts.make_contiguous()[1..]);
        }
    }

    /// What came at this point of both of the last two periods, so that a pattern that has
    /// stopped is dropped after one.
    fn expected(&self, ahead: usize) -> Option<f64> {
        let before = |periods| self.counts.get(self.period? * periods - ahead).copied();
        Some(f64::from(before(1)?.min(before(2)?)))
    }
}

/// The normalised difference function of pitch detectors (YIN), at its lowest.
fn period(counts: &[f32]) -> Option<usize> {
    let (mut sum, mut best, mut least) = (0.0, None, TUNING.likeness_share);
    for lag in 1..=counts.len() / 2 {
        let squares = counts.iter().zip(&counts[lag..]).map(|(a, b)| (a - b) * (a - b));
        let difference = squares.sum::<f32>() / (counts.len() - lag) as f32;
        sum += difference;
        // A multiple of the period fits as well as the period does, and has to do clearly better.
        let is_neighbour = best.is_none_or(|best| lag < best + best / 2);
        let share = difference * lag as f32 / sum;
        if lag >= TUNING.shortest_period_bins
            && share < least * if is_neighbour { 1.0 } else { 0.5 }
        {
            (best, least) = (Some(lag), share);
        }
    }
    best
}

pub struct Seasonality([Scale; 4]);

impl Seasonality {
    pub fn new() -> Self {
        Self(TUNING.bin_widths_s.map(|width_s| Scale {
            width_s,
            counts: VecDeque::new(),
            present: 0,
            period: None,
            search_at: 0,
        }))
    }

    pub fn add(&mut self, now_s: f64, arrived_s: f64) {
        for scale in &mut self.0 {
            scale.advance(now_s);
            let age = scale.present - scale.bin(arrived_s);
            scale.counts.get_mut(age as usize).into_iter().for_each(|count| *count += 1.0);
        }
    }

    /// The rate that is about to come, if that is clearly more than `present_per_s`.
    pub fn rise_per_s(&mut self, now_s: f64, present_per_s: f64) -> Option<f64> {
        let mut known_up_to_s = 0.0;
        let rises = self.0.iter_mut().filter_map(|scale| {
            scale.advance(now_s);
            // Wider bins would only blur a rhythm that finer ones have found.
            scale.period.filter(|period| *period as f64 * scale.width_s > known_up_to_s)?;
            known_up_to_s = (TUNING.bins / 2) as f64 * scale.width_s;
            let ahead = 0..=(scale.bin(now_s + TUNING.lead_s) - scale.present) as usize;
            let count = ahead.filter_map(|ahead| scale.expected(ahead)).reduce(f64::max)?;
            let usual = present_per_s * scale.width_s;
            (count > 1.2 * usual + 2.0 * usual.sqrt()).then_some(count / scale.width_s)
        });
        rises.reduce(f64::max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::prelude::*;

    /// Random arrivals at `per_s` until `end_s`, and then the forecast against a rate of 1.
    fn forecast(end_s: f64, per_s: impl Fn(f64) -> f64) -> Option<f64> {
        let (mut seasonality, mut random) = (Seasonality::new(), fastrand::Rng::with_seed(1));
        let mut now_s = 0.0;
        while now_s < end_s {
            seasonality.add(now_s, now_s);
            now_s -= libm::log(1.0 - random.f64()) / per_s(now_s);
        }
        seasonality.rise_per_s(end_s, per_s(end_s))
    }

    #[test]
    fn a_rush_is_foreseen_just_before_it_and_not_long_before() {
        for (period_s, quiet_per_s) in [(45.0, 4.0), (1800.0, 0.2), (86_400.0, 0.004)] {
            let is_rush = |at_s: f64| at_s % period_s < period_s / 4.0;
            let per_s = |at_s| quiet_per_s * if is_rush(at_s) { 8.0 } else { 1.0 };
            let rise = forecast(4.0 * period_s - 0.4, per_s);
            assert!(rise.is_some_and(|rise| rise > 3.0 * quiet_per_s), "{period_s}: {rise:?}");
            assert_eq!(forecast(3.7 * period_s, per_s), None, "{period_s}");
        }
    }

    #[test]
    fn chance_has_no_period() {
        let mut random = fastrand::Rng::with_seed(1);
        let counts: Vec<_> = (0..TUNING.bins).map(|_| random.f32() * 10.0).collect();
        assert_eq!(period(&counts), None);
        assert_eq!(period(&[0.0; TUNING.bins]), None);
    }
}
