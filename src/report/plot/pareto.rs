//! Energy against time for one workload, with the settings that no other beats in both.

use std::collections::BTreeMap;

use jetgov_core::types::{Goal, Setting};
use jetgov_daemon::words::stock_phrase;

use super::curves::PICKS;
use super::{Look, Plot, Series};
use crate::compare::Workload;
use crate::dataset::Point;

/// Settings that are slower than this multiple of the front's slowest would only squeeze it.
const SHOWN_PAST_FRONT: f64 = 1.25;

/// Both axes are in percent of the top clock's. Gives None if the curve has no times.
pub fn plot(workload: &Workload, goal: Goal) -> Option<Plot> {
    let curve = workload.curve;
    let top = curve.top().1;
    let place = |point: &Point| {
        Some((100.0 * point.time_s? / top.time_s?, 100.0 * (point.energy_j / top.energy_j)))
    };
    let placed = curve.pinned_settings().filter_map(|(it, point)| Some((it, place(&point)?)));
    let placed = Vec::from_iter(placed);
    let mut cloud = Vec::from_iter(placed.iter().map(|(_, place)| *place));
    let front = front(&mut cloud);
    let &(slowest, least) = front.last()?;
    cloud.retain(|(time, energy)| *time <= slowest * SHOWN_PAST_FRONT && *energy <= 110.0);
    let pick = |(policy, look, name)| {
        let point = curve.points.get(&workload.under(policy).gpu_hz).copied();
        let place = place(&point.unwrap_or(workload.under(policy).point()))?;
        Some(Series::new(look, [place]).named(name))
    };
    let stock = curve.stock.as_ref().and_then(place);
    let stock =
        stock.map(|it| Series::new(Look::STOCK_POINT, [it]).named(stock_phrase(&curve.platform)));
    let bound =
        goal.time_limit().map(|it| 100.0 * it).filter(|it| *it <= slowest * SHOWN_PAST_FRONT);
    let bound = bound.map(|it| Series::new(Look::LIMIT, [(it, least), (it, 100.0)]).named("bound"));

    let named = |place: &(f64, f64)| placed.iter().find(|(_, it)| it == place);
    let clock = |(setting, place): &(Setting, _)| Some((setting.gpu_hz?, *place));
    // With more knobs a GPU clock is on the front many times, and its cheapest place is named.
    let clocks = BTreeMap::from_iter(front.iter().filter_map(named).filter_map(clock));
    let lines = [
        Series::new(Look::CLOUD, cloud).named(match curve.grid.is_empty() {
            true => "other clocks",
            false => "other settings of the GPU's, the CPU's and the memory's clocks",
        }),
        Series::new(Look::CURVE, front).named("Pareto front, with GPU clocks in MHz"),
    ];
    let marks = PICKS.into_iter().filter_map(pick).chain(stock).chain(bound);
    Some(Plot {
        across: "Time (% of the top clock's)".to_owned(),
        up: "Energy (% of the top clock's)".to_owned(),
        series: lines.into_iter().chain(marks).collect(),
        labels: clocks.into_iter().map(|(it, at)| (it.mhz().floor().to_string(), at)).collect(),
    })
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
