//! One U-curve as SVG, with each policy's pick.

use std::ops::Range;

use anyhow::Result;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::compare::{Strategy, Workload};
use crate::dataset::Point;

// The same colours as in page.css.
const TREE: RGBColor = RGBColor(0x0b, 0x8a, 0x5f);
const FIXED: RGBColor = RGBColor(0xd9, 0x77, 0x06);
const BEST: RGBColor = RGBColor(0x25, 0x63, 0xeb);
pub const STOCK: RGBColor = RGBColor(0xa2, 0x1c, 0xaf);
const CURVE: RGBColor = RGBColor(0x64, 0x70, 0x80);
const INK: RGBColor = RGBColor(0x18, 0x21, 0x2c);
const GRID: RGBColor = RGBColor(0xe8, 0xeb, 0xef);
/// A label's width and height, in pixels.
const LABEL_SIZE: (i32, i32) = (30, 12);

/// Energy is in percent of the top clock's, so that curves of any size compare.
pub fn curve(workload: &Workload) -> Result<String> {
    let top = workload.curve.top().1.energy_j;
    let height = |point: &Point| 100.0 * (point.energy_j / top);
    let line: Vec<_> =
        workload.curve.points.iter().map(|(hz, at)| (hz.mhz(), height(at))).collect();
    let [tree, fixed, best] = [Strategy::Tree, Strategy::Fixed, Strategy::Best].map(|policy| {
        let outcome = workload.under(policy);
        (outcome.gpu_hz.mhz(), 100.0 - outcome.against_top.saving_pct)
    });
    let stock = workload.stock.as_ref().map(height);
    let places = || line.iter().chain([&tree, &fixed]);
    let clocks = padded(places().map(|place| place.0), 0.05);
    let heights = padded(places().map(|place| place.1).chain(stock), 0.12);

    chart(clocks.clone(), heights, "", |chart| {
        if let Some(stock) = stock {
            let ends = [(clocks.start, stock), (clocks.end, stock)];
            chart.draw_series(DashedLineSeries::new(ends, 5, 4, STOCK.stroke_width(2)))?;
        }
        self::line(chart, &line)?;
        picks(chart, [tree, fixed, best].map(Some))
    })
}

type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

/// Percent upwards, and `unit` across.
pub fn chart(
    across: Range<f64>,
    up: Range<f64>,
    unit: &str,
    draw: impl FnOnce(&mut Chart) -> Result<()>,
) -> Result<String> {
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, (330, 210)).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin(6)
            .margin_right(14)
            .x_label_area_size(20)
            .y_label_area_size(40)
            .build_cartesian_2d(across, up)?;
        chart
            .configure_mesh()
            .disable_x_mesh()
            .max_light_lines(0)
            .bold_line_style(GRID)
            .axis_style(GRID)
            .label_style(("sans-serif", 14).into_font().color(&CURVE))
            .x_labels(7)
            .y_labels(6)
            .x_label_formatter(&|x| format!("{x:.0}{unit}"))
            .y_label_formatter(&|pct| format!("{pct:.0}%"))
            .draw()?;
        draw(&mut chart)?;
        area.present()?;
    }
    Ok(svg)
}

pub fn line(chart: &mut Chart, places: &[(f64, f64)]) -> Result<()> {
    chart.draw_series(LineSeries::new(places.to_vec(), CURVE.stroke_width(2)))?;
    chart.draw_series(places.iter().map(|&place| Circle::new(place, 2, CURVE.filled())))?;
    Ok(())
}

/// Each mark fits inside the one before, so that picks which agree all show.
pub fn picks(chart: &mut Chart, [tree, fixed, best]: [Option<(f64, f64)>; 3]) -> Result<()> {
    chart.draw_series(best.map(|place| Circle::new(place, 11, BEST.stroke_width(2))))?;
    let corners = [(0, -6), (6, -6), (6, 6), (-6, 6), (-6, -6), (0, -6)];
    let square = || PathElement::new(corners, FIXED.stroke_width(2));
    chart.draw_series(fixed.map(|place| EmptyElement::at(place) + square()))?;
    chart.draw_series(tree.map(|place| Circle::new(place, 5, TREE.filled())))?;
    Ok(())
}

/// Writes each below and to the left of its place, where a front leaves room. Of two that would
/// overlap, the earlier stays.
pub fn labels(chart: &mut Chart, labels: impl Iterator<Item = (String, (f64, f64))>) -> Result<()> {
    let corner = Pos::new(HPos::Right, VPos::Top);
    let style = ("sans-serif", 14).into_font().color(&INK).pos(corner);
    let mut taken: Vec<(i32, i32)> = Vec::new();
    for (text, place) in labels {
        let (x, y) = chart.backend_coord(&place);
        let is_free = |&(other_x, other_y): &(i32, i32)| {
            (x - other_x).abs() >= LABEL_SIZE.0 || (y - other_y).abs() >= LABEL_SIZE.1
        };
        if taken.iter().all(is_free) {
            taken.push((x, y));
            chart
                .draw_series([EmptyElement::at(place) + Text::new(text, (-8, 7), style.clone())])?;
        }
    }
    Ok(())
}

/// A range around `values` that is wide enough for whole-number labels.
pub fn padded(values: impl Iterator<Item = f64>, share: f64) -> Range<f64> {
    let (low, high) =
        values.fold((f64::MAX, f64::MIN), |(a, b), value| (a.min(value), b.max(value)));
    let margin = (share * (high - low)).max(3.0);
    low - margin..high + margin
}
