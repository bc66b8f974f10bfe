//! Divides whole steps among their phases. The parts always add up to the step at one clock, which
//! has no switches in it, so a plan charges each switch once.

use jetgov_core::types::{Cost, Joules, Watts};

/// Noise can push a small phase's energy under zero; it gets at least this much of the mean power.
const LEAST_POWER_SHARE: f64 = 0.05;

/// The sensor can't tell phases apart at one clock, so each gets the mean power. A plan depends
/// only on the differences from these figures, which are measured.
pub fn by_time(times_s: &[f64], power: Watts) -> Vec<Cost> {
    times_s.iter().map(|&time_s| Cost { time_s, energy_j: Joules(power.0 * time_s) }).collect()
}

/// The phases at a lower clock. `times_s` and `power` are of steps wholly at that clock, and
/// `varied` has the power of steps in which only that phase left the top clock.
pub fn by_variation(
    top: &[Cost],
    times_s: &[f64],
    power: Watts,
    varied: &[Option<Watts>],
) -> Vec<Cost> {
    let mut costs = by_time(&without_overlap(top, times_s), power);
    let top_time_s = top.iter().map(|cost| cost.time_s).sum::<f64>();
    let top_j = energy_j(top);
    let step_j = energy_j(&costs);
    for ((cost, top), power) in costs.iter_mut().zip(top).zip(varied) {
        // Power times time, as power hardly depends on how much work a window's steps had.
        if let Some(power) = power {
            let change_j = power.0 * (top_time_s + cost.time_s - top.time_s) - top_j;
            cost.energy_j = top.energy_j + Joules(change_j);
        }
    }
    // What is too much is the cost of switching, which each varied window had alike.
    let excess_j = (energy_j(&costs) - step_j) / varied.iter().flatten().count() as f64;
    for (cost, _) in costs.iter_mut().zip(varied).filter(|(_, power)| power.is_some()) {
        let least_j = LEAST_POWER_SHARE * power.0 * cost.time_s;
        cost.energy_j = Joules((cost.energy_j.0 - excess_j).max(least_j));
    }
    let scale = step_j / energy_j(&costs);
    costs.iter_mut().for_each(|cost| cost.energy_j.0 *= scale);
    costs
}

/// A lower clock makes nothing faster. Where a phase seems so, as data loading does, part of it
/// is now hidden behind the phase before, which therefore delays the step that much less.
fn without_overlap(top: &[Cost], times_s: &[f64]) -> Vec<f64> {
    let mut times_s = times_s.to_vec();
    for phase in 0..top.len() {
        let before = (phase + top.len() - 1) % top.len();
        let delay_s = |index: usize| times_s[index] - top[index].time_s;
        let hidden_s = (-delay_s(phase)).min(delay_s(before)).max(0.0);
        times_s[phase] += hidden_s;
        times_s[before] -= hidden_s;
    }
    times_s
}

fn energy_j(costs: &[Cost]) -> f64 {
    costs.iter().map(|cost| cost.energy_j.0).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_phases_change_is_recovered_without_the_cost_of_switching() {
        // At the top 1 s at 40 W and 1 s at 20 W; lower, 2 s at 15 W and 1 s at 5 W. Switches take
        // 3 J.
        let top = by_time(&[1.0, 1.0], Watts(30.0));
        let varied =
            [Some(Watts((30.0 + 20.0 + 3.0) / 3.0)), Some(Watts((40.0 + 5.0 + 3.0) / 2.0))];
        let costs = by_variation(&top, &[2.0, 1.0], Watts(35.0 / 3.0), &varied);
        for ((cost, top), change_j) in costs.iter().zip(&top).zip([-10.0, -15.0]) {
            assert!(((cost.energy_j - top.energy_j).0 - change_j).abs() < 1e-9, "{costs:?}");
        }
    }

    #[test]
    fn wild_readings_still_give_positive_parts_that_add_up() {
        let top = by_time(&[1.0, 0.01, 0.001], Watts(30.0));
        for varied in [[Some(Watts(25.0)), Some(Watts(9.0)), None], [None; 3]] {
            let costs = by_variation(&top, &[1.5, 0.01, 0.001], Watts(20.0), &varied);
            assert!(costs.iter().all(|cost| cost.energy_j.0 > 0.0));
            assert!((energy_j(&costs) - 20.0 * 1.511).abs() < 1e-9);
        }
    }

    #[test]
    fn loading_that_hides_behind_a_slower_optimizer_is_not_called_faster() {
        let top = by_time(&[4.0, 8.0, 2.0], Watts(30.0));
        assert_eq!(without_overlap(&top, &[1.0, 16.0, 6.0]), [4.0, 16.0, 3.0]);
    }
}
