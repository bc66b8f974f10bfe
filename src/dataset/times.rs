//! Fills in the time of a clock whose row lacks one, so that the rest of its curve stays timed.

use super::Curve;

/// Says whether any time was missing and has been made up for. A curve with times at fewer than half
/// of its clocks is left as it is.
pub fn fill_gaps(curve: &mut Curve) -> bool {
    // Time grows about in line with the length of a cycle.
    let timed = curve.points.iter().filter_map(|(clock, it)| Some((1.0 / clock.mhz(), it.time_s?)));
    let timed = Vec::from_iter(timed);
    if curve.is_timed() || timed.len() < 2.max(curve.points.len().div_ceil(2)) {
        return false;
    }
    for (clock, point) in curve.points.iter_mut().filter(|(_, point)| point.time_s.is_none()) {
        let cycle = 1.0 / clock.mhz();
        let after = timed.partition_point(|(other, _)| *other > cycle).clamp(1, timed.len() - 1);
        let ((cycle_a, time_a), (cycle_b, time_b)) = (timed[after - 1], timed[after]);
        let time_s = time_a + (time_b - time_a) * (cycle - cycle_a) / (cycle_b - cycle_a);
        // Past the last clock with a time, noise could carry that line anywhere.
        let (near_cycle, near_s) = if cycle > cycle_a { timed[after - 1] } else { timed[after] };
        let bounds = [near_s, near_s * cycle / near_cycle];
        let is_between = (cycle_b..=cycle_a).contains(&cycle);
        let bounded_s = time_s.clamp(bounds[0].min(bounds[1]), bounds[0].max(bounds[1]));
        point.time_s = Some(if is_between { time_s } else { bounded_s });
    }
    curve.grid.retain(|_, point| point.time_s.is_some());
    true
}
