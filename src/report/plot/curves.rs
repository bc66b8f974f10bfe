//! U-curves: one with each policy's pick, several overlaid, and one workload in each power mode.

use jetgov_core::types::{Goal, Joules};
use jetgov_daemon::words::stock_phrase;

use super::{Look, Plot, Series};
use crate::compare::modes::Modes;
use crate::compare::{Strategy, Workload};
use crate::dataset::Curve;

pub const PICKS: [(Strategy, Look, &str); 3] = [
    (Strategy::Best, Look::BEST, "best GPU clock"),
    (Strategy::Fixed, Look::FIXED, "fixed clock"),
    (Strategy::Tree, Look::TREE, "tree"),
];

fn plot(up: String, series: Vec<Series>) -> Plot {
    Plot { across: "GPU clock (MHz)".to_owned(), up, series, ..Plot::default() }
}

/// The unit in which the curve's energies read best, and the title of that axis.
fn energy_axis(curve: &Curve) -> (Joules, String) {
    let (unit_j, name) = match curve.top().1.energy_j.0 {
        1e4.. => (1e3, "kJ"),
        0.5.. => (1.0, "J"),
        5e-4.. => (1e-3, "mJ"),
        _ => (1e-6, "µJ"),
    };
    (Joules(unit_j), format!("Energy per {} ({name})", curve.basis.name()))
}

/// The curve's energies as multiples of `unit`.
fn line(curve: &Curve, unit: Joules, look: Look) -> Series {
    let places = curve.points.iter().map(|(clock, point)| (clock.mhz(), point.energy_j / unit));
    let margins =
        curve.points.values().map(|it| it.margin_pct.unwrap_or(0.0) / 100.0 * (it.energy_j / unit));
    Series { margins: margins.collect(), ..Series::new(look, places) }
}

/// The stock governor has no one clock, so it is a level line.
fn stock_line(curve: &Curve, unit: Joules, look: Look) -> Option<Series> {
    let height = curve.stock?.energy_j / unit;
    let ends = [*curve.points.keys().next()?, curve.top().0];
    Some(Series::new(look, ends.map(|clock| (clock.mhz(), height))))
}

pub fn with_picks(workload: &Workload, goal: Goal) -> Plot {
    let curve = workload.curve;
    let (unit, title) = energy_axis(curve);
    let stock =
        stock_line(curve, unit, Look::STOCK).map(|it| it.named(stock_phrase(&curve.platform)));
    let pick = |(policy, look, name)| {
        let clock = workload.under(policy).gpu_hz;
        let energy_j = crate::learn::estimate(curve, clock).energy_j;
        let is_bounded = policy == Strategy::Best && goal.max_slowdown.is_some();
        let note = match workload.under(policy).breaks_bound {
            true => " (too slow)",
            false if is_bounded => " (within the bound)",
            false => "",
        };
        Series::new(look, [(clock.mhz(), energy_j / unit)]).named(format!("{name}, {clock}{note}"))
    };
    let series = [line(curve, unit, Look::CURVE)].into_iter().chain(PICKS.map(pick)).chain(stock);
    plot(title, series.collect())
}

/// Each is in percent of its own top clock's energy, so that workloads of any size share an axis.
pub fn overlaid(workloads: &[(String, &Workload)]) -> Plot {
    let series = workloads.iter().enumerate().map(|(index, (name, one))| {
        line(one.curve, Joules(one.curve.top().1.energy_j.0 / 100.0), Look::nth(index)).named(name)
    });
    plot("Energy (% of the top clock's)".to_owned(), series.collect())
}

/// `index` is the workload's place in each mode's list.
pub fn by_mode(modes: &Modes, index: usize) -> Plot {
    let (unit, title) = energy_axis(modes.modes[0].workloads[index].curve);
    let series = modes.modes.iter().enumerate().flat_map(|(place, mode)| {
        let (curve, look, name) = (mode.workloads[index].curve, Look::nth(place), &mode.power_mode);
        let stock = stock_line(curve, unit, look.dotted(place));
        let stock = stock.map(|line| line.named(format!("{name}, stock governor")));
        [line(curve, unit, look).named(name)].into_iter().chain(stock)
    });
    plot(title, series.collect())
}
