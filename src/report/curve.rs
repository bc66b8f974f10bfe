//! One U-curve in the terminal, and its figures for JSON.

use jetgov_core::outcome::KneePoint;
use jetgov_core::types::{Gain, Hertz, Joules, Platform, Setting};
use jetgov_daemon::text::printable;
use jetgov_daemon::words::{Describe, stock_phrase};
use serde::Serialize;
use textplots::{Chart, Plot, Shape};

use super::table::wrapped;
use crate::compare::GridBest;
use crate::dataset::{Curve, Measured, Point, WorkUnit};

pub(super) const COLUMNS: usize = 64;
pub(super) const ROWS: usize = 12;
pub(super) const LABEL_WIDTH: usize = 9;
/// With wider margins, any of several clocks may be the best.
const UNSURE_PCT: f64 = 5.0;

#[derive(Debug, Serialize)]
pub struct CurveSummary {
    pub workload: String,
    #[serde(flatten)]
    pub platform: Platform,
    /// What each energy and time is for.
    pub per: WorkUnit,
    pub best_hz: Hertz,
    pub top_hz: Hertz,
    pub against_top: Gain,
    pub against_stock: Option<Gain>,
    pub points: Vec<Measured>,
    /// The least energy among the settings that also pin the CPU's or the memory's clock.
    pub best_of_grid: Option<GridBest>,
    /// A much faster clock than the best that costs almost nothing.
    pub faster: Option<KneePoint>,
}

impl CurveSummary {
    pub fn of(curve: &Curve) -> Self {
        let ((best_hz, best), (top_hz, top)) = (curve.best(), curve.top());
        let least = curve.grid.iter().min_by(|a, b| a.1.energy_j.0.total_cmp(&b.1.energy_j.0));
        Self {
            best_of_grid: least
                .map(|(&setting, point)| GridBest { setting, against_top: point.against(&top) }),
            faster: curve.knee_point(),
            workload: curve.workload.clone(),
            platform: curve.platform.clone(),
            per: curve.basis,
            best_hz,
            top_hz,
            against_top: best.against(&top),
            against_stock: curve.stock.map(|stock| best.against(&stock)),
            points: curve.measured(),
        }
    }
}

/// The plot, then the best clock and what it saves against each baseline.
pub fn draw(curve: &Curve) -> String {
    let summary = CurveSummary::of(curve);
    let per = curve.basis.name();
    let mut lines = vec![picture(curve)];
    lines.extend(margins(&summary));
    let stock = summary.against_stock.map_or("not measured".into(), |gain| gain.describe());
    lines.extend([
        String::new(),
        format!("Best clock: {}, {} per {per}", summary.best_hz, curve.best().1.energy_j),
        format!("  against the top clock, {}: {}", summary.top_hz, summary.against_top.describe()),
        format!("  against {}: {stock}", stock_phrase(&curve.platform)),
        format!("  on {}", curve.platform.describe()),
    ]);
    let best = curve.best().1;
    if let Some((margin_pct, margin)) = best.margin_pct.zip(best.saving_margin_pct(&curve.top().1))
    {
        let advice = if margin_pct > UNSURE_PCT { ": too unsure to go by" } else { "" };
        lines.push(format!("  the savings are within {margin:.1} points{advice}"));
    }
    lines.extend(
        summary.faster.map(|knee_point| wrapped(&format!("Faster: {}", knee_point.describe()))),
    );
    if let Some(GridBest { setting, against_top }) = summary.best_of_grid {
        lines.push(format!("Best with more knobs: GPU {setting}"));
        lines.push(format!("  against the top clock: {}", against_top.describe()));
    }
    lines.join("\n")
}

pub fn picture(curve: &Curve) -> String {
    let (name, per) = (printable(&curve.workload), curve.basis.name());
    let mut lines = vec![format!("{name}: energy per {per} by GPU clock")];
    if curve.points.len() > 1 {
        lines.extend(plot(curve));
    }
    lines.join("\n")
}

/// Nothing for a curve without repeats.
fn margins(summary: &CurveSummary) -> Vec<String> {
    let cell = |Measured { gpu_hz, point }: &Measured| {
        let clock = Setting::gpu(*gpu_hz);
        Some(format!("{clock:>11} {:>9} ± {:>4.1}%", point.energy_j, point.margin_pct?))
    };
    let cells = Vec::from_iter(summary.points.iter().filter_map(cell));
    let (left, right) = cells.split_at(cells.len().div_ceil(2));
    let line = |(index, cell)| format!("{cell}   {}", right.get(index).map_or("", String::as_str));
    let lines = left.iter().enumerate().map(|pair| line(pair).trim_end().to_owned());
    let heading = [String::new(), "Each point, with its 95% margin:".to_owned()];
    heading.into_iter().filter(|_| !cells.is_empty()).chain(lines).collect()
}

fn plot(curve: &Curve) -> Vec<String> {
    let (best_hz, Point { energy_j: least, .. }) = curve.best();
    let most = curve.points.values().map(|point| point.energy_j.0).fold(least.0 * 1.01, f64::max);
    let slowest = curve.points.keys().next().unwrap_or(&best_hz);
    let fastest = curve.top().0;
    let place = |clock: Hertz, point: &Point| {
        let across = (clock.mhz() - slowest.mhz()) / (fastest.mhz() - slowest.mhz());
        let up = (point.energy_j.0 - least.0) / (most - least.0);
        (across * (COLUMNS - 1) as f64, up * (ROWS - 1) as f64)
    };
    let places: Vec<_> = curve.points.iter().map(|(&clock, point)| place(clock, point)).collect();
    let mut canvas = line_through(&places, COLUMNS, ROWS);
    let mut ticks = vec!['─'; COLUMNS];
    let mut clocks = String::new();
    let dense = places.len() > COLUMNS / 3;
    for (&clock, &(x, y)) in curve.points.keys().zip(&places) {
        let column = x.round() as usize;
        let row = ROWS - 1 - y.round() as usize;
        if clock == best_hz || !dense {
            canvas[row][column] = if clock == best_hz { '◆' } else { '•' };
        }
        let label = clock.mhz().floor().to_string();
        let start = (LABEL_WIDTH + 2 + column).saturating_sub(label.len() / 2);
        if start > clocks.len() {
            clocks = format!("{clocks:start$}{label}");
            ticks[column] = '┬';
        }
    }
    let mut lines = Vec::new();
    for (row, cells) in canvas.iter().enumerate() {
        let energy = Joules(most - (most - least.0) * row as f64 / (ROWS - 1) as f64);
        let labelled = row % 4 == 0 || row == ROWS - 1;
        let (label, axis) =
            if labelled { (energy.to_string(), '┤') } else { (String::new(), '│') };
        let line = format!("{label:>LABEL_WIDTH$} {axis}{}", String::from_iter(cells));
        lines.push(line.trim_end().to_owned());
    }
    lines.push(format!("{:LABEL_WIDTH$} └{}", "", String::from_iter(ticks)));
    lines.push(clocks + " MHz");
    lines
}

/// Braille cells, top row first, for a line through `places`, which count cells from bottom left.
pub(super) fn line_through(places: &[(f64, f64)], columns: usize, rows: usize) -> Vec<Vec<char>> {
    // A cell is 2 dots wide and 4 high; the offsets aim at its middle.
    let dots: Vec<_> =
        places.iter().map(|&(x, y)| (2.0 * x as f32 + 0.5, 4.0 * y as f32 + 1.5)).collect();
    let width = 2 * columns as u32 - 1;
    let height = 4 * rows as u32 - 1;
    let shape = Shape::Lines(&dots);
    let mut chart = Chart::new_with_y_range(width, height, 0.0, width as f32, 0.0, height as f32);
    let chart = chart.lineplot(&shape);
    chart.figures();
    let mut canvas = vec![vec![' '; columns]; rows];
    for (cells, line) in canvas.iter_mut().zip(chart.frame().lines()) {
        for (cell, dots) in cells.iter_mut().zip(line.chars()) {
            *cell = if dots == '\u{2800}' { ' ' } else { dots };
        }
    }
    canvas
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_curve_is_drawn_with_both_baselines_apart() {
        let text = draw(&crate::dataset::shipped()[0]);
        assert!(text.lines().all(|line| line.chars().count() <= 80));
        insta::assert_snapshot!(text);
    }

    #[test]
    fn the_stock_governor_is_called_maxn_only_in_that_mode() {
        let mut curve = crate::dataset::shipped().remove(0);
        curve.platform.power_mode = Some("MODE_30W".into());
        curve.points.split_off(&Hertz(307_000_000));
        let text = draw(&curve);
        assert!(text.contains("against the stock governor: 32.3% more energy"), "{text}");
        assert!(!text.contains("MAXN"));
    }
}
