//! Which windows a profile takes: few enough to bound its length.

use std::collections::BTreeSet;

use jetgov_core::measure::Measurement;
use jetgov_core::outcome::Visit;
use jetgov_core::types::{Capabilities, Hertz, Setting};

use super::PhaseSummary;

pub const DEFAULT_ROUNDS: u32 = 2;
const MOST_CLOCKS: usize = 8;
const MOST_VARIED_PHASES: usize = 6;
/// A Jetson takes 5 ms to switch into a phase's clock, and 5 ms to switch out of it.
const SHORTEST_RUN_S: f64 = 0.010;
/// The effect of a smaller share of the step is lost in the sensor's noise.
const SMALLEST_SHARE: f64 = 0.02;

/// The window that finds the phases, before the first round.
pub fn scout(capabilities: &Capabilities) -> Visit {
    Visit::new(Setting::gpu(Some(capabilities.cap)), 0)
}

pub fn outline(measurement: &Measurement) -> Vec<PhaseSummary> {
    let steps = measurement.steps as f64;
    let mut long: Vec<_> = (measurement.phases.iter())
        .filter(|phase| {
            phase.time_s
                >= (SHORTEST_RUN_S * phase.runs as f64).max(SMALLEST_SHARE * measurement.time_s)
        })
        .collect();
    long.sort_by(|a, b| b.time_s.total_cmp(&a.time_s));
    long.truncate(MOST_VARIED_PHASES);
    (measurement.phases.iter())
        .map(|phase| PhaseSummary {
            phase: phase.name,
            runs: ((phase.runs as f64 / steps).round() as u64).max(1),
            time_s: phase.time_s / steps,
            varied: long.contains(&phase),
        })
        .collect()
}

/// Each clock of each round, as a visit of whole steps. The top clock, which the others are set
/// against, leads a round; the rest are shuffled, so that a warming board favours none.
pub fn stops(capabilities: &Capabilities, rounds: u32, seed: u64) -> Vec<Visit> {
    let mut random = fastrand::Rng::with_seed(seed);
    let round = |repeat| {
        let mut clocks = thinned_downwards(&capabilities.clocks());
        random.shuffle(&mut clocks[1..]);
        clocks.into_iter().map(move |clock| Visit::new(Setting::gpu(Some(clock)), repeat))
    };
    (1..=rounds).flat_map(round).collect()
}

/// The windows that the rows of one stop are made from, its own first.
pub fn windows(stop: Visit, phases: &[PhaseSummary], capabilities: &Capabilities) -> Vec<Visit> {
    let is_top = stop.setting.gpu_hz == Some(capabilities.cap);
    let varied = phases.iter().filter(|phase| phase.varied && !is_top);
    [stop]
        .into_iter()
        .chain(varied.map(|phase| Visit { phase: Some(phase.phase), ..stop }))
        .collect()
}

/// Picks clocks from the top down, with growing gaps, since a tight bound leaves long phases only
/// the highest clocks.
fn thinned_downwards(clocks: &[Hertz]) -> Vec<Hertz> {
    let last = clocks.len() - 1;
    let below_top = |place: usize| {
        let share = place as f64 / (MOST_CLOCKS - 1) as f64;
        ((last as f64 * share.powf(1.5)).round() as usize).max(place).min(last)
    };
    BTreeSet::from_iter((0..MOST_CLOCKS).map(below_top))
        .into_iter()
        .map(|steps| clocks[last - steps])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_table_keeps_both_ends_and_as_many_clocks_as_fit() {
        for length in 1..200 {
            let thinned = thinned_downwards(&Vec::from_iter((1..=length).map(Hertz)));
            assert_eq!(thinned.len(), MOST_CLOCKS.min(length as usize));
            assert_eq!((thinned[0], thinned[thinned.len() - 1]), (Hertz(length), Hertz(1)));
        }
    }
}
