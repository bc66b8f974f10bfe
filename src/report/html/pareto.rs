//! Energy against time for one workload, with the settings that no other beats in both.

use std::collections::BTreeMap;

use anyhow::Result;
use jetgov_core::types::{Goal, Setting};
use plotters::prelude::*;

use super::plot::{self, STOCK};
use crate::compare::{Strategy, Workload};
use crate::dataset::Point;

/// Settings that are slower than this multiple of the front's slowest would only squeeze it.
const SHOWN_PAST_FRONT: f64 = 1.25;
/// This share of the width is room for the labels at the left.
const LABEL_SHARE: f64 = 0.12;
const CLOUD: RGBColor = RGBColor(0xb8, 0xc0, 0xcb);

/// Both axes are in percent of the top clock's. Gives None if the curve has no times.
pub fn draw(workload: &Workload, goal: Goal) -> Result<Option<String>> {
    let curve = workload.curve;
    let top = curve.top().1;
    let place = |point: &Point| {
        Some((100.0 * point.time_s? / top.time_s?, 100.0 * (point.energy_j / top.energy_j)))
    };
    let placed = curve.pinned_settings().filter_map(|(it, point)| Some((it, place(&point)?)));
    let placed = Vec::from_iter(placed);
    let mut cloud = Vec::from_iter(placed.iter().map(|(_, place)| *place));
    let front = front(&mut cloud);
    let Some(&(slowest, _)) = front.last() else { return Ok(None) };
    let picks = [Strategy::Tree, Strategy::Fixed, Strategy::Best].map(|policy| {
        let gain = workload.under(policy).against_top;
        Some((100.0 + gain.slowdown_pct?, 100.0 - gain.saving_pct))
    });
    cloud.retain(|(time, energy)| *time <= slowest * SHOWN_PAST_FRONT && *energy <= 110.0);
    let bound = goal.time_limit().map(|limit| 100.0 * limit);
    let places = || cloud.iter().chain(picks.iter().flatten());
    let times = plot::padded(places().map(|place| place.0), 0.05);
    let times = times.start - LABEL_SHARE * (times.end - times.start)..times.end;
    let energies = plot::padded(places().map(|place| place.1), 0.18);

    let svg = plot::chart(times.clone(), energies.clone(), "%", |chart| {
        chart.draw_series(cloud.iter().map(|&place| Circle::new(place, 2, CLOUD.filled())))?;
        if let Some(bound) = bound.filter(|bound| times.contains(bound)) {
            let ends = [(bound, energies.start), (bound, energies.end)];
            chart.draw_series(DashedLineSeries::new(ends, 5, 4, STOCK.stroke_width(1)))?;
        }
        plot::line(chart, &front)?;
        plot::picks(chart, picks)?;
        let named = |place: &(f64, f64)| placed.iter().find(|(_, it)| it == place);
        let clock = |(setting, place): &(Setting, _)| Some((setting.gpu_hz?, *place));
        // With more knobs a GPU clock is on the front many times, and its cheapest place is named.
        let clocks = BTreeMap::from_iter(front.iter().filter_map(named).filter_map(clock));
        plot::labels(chart, clocks.into_iter().map(|(it, at)| (it.mhz().floor().to_string(), at)))
    })?;
    Ok(Some(svg))
}

/// Sorts `places` by time, and gives those with less energy than every faster one.
fn front(places: &mut [(f64, f64)]) -> Vec<(f64, f64)> {
    places.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let mut front = places.to_vec();
    front.dedup_by(|slower, kept| slower.1 >= kept.1);
    front
}

#[cfg(test)]
mod tests {

    #[test]
    fn the_front_keeps_only_what_nothing_beats() {
        let mut places = [(3.0, 5.0), (1.0, 9.0), (2.0, 9.5), (1.0, 10.0), (4.0, 6.0), (5.0, 4.0)];
        assert_eq!(super::front(&mut places), [(1.0, 9.0), (3.0, 5.0), (5.0, 4.0)]);
    }
}
