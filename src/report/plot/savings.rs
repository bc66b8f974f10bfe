//! The saving on each workload against each baseline, as groups of bars.

use std::collections::BTreeMap;

use anyhow::Result;
use jetgov_core::measure::Estimate;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, VPos};

use super::sheet::{self, GRID, INK, Sheet, font};
use super::{Look, MOST_TICKS, look, ticks};
use crate::compare::live::Contender;
use crate::report::table::{percent, time_change};

// These are in pixels.
const CHART_WIDTH: i32 = 440;
const AXIS_HEIGHT: i32 = 40;
const BAR_HEIGHT: i32 = 12;
const GAP: i32 = 10;
/// This share of the axis is room for the figures at the bars' ends.
const LABEL_SHARE: f64 = 0.45;

pub struct Saving {
    pub against: Contender,
    /// The name of that baseline.
    pub baseline: String,
    pub saving_pct: Estimate,
    pub slowdown_pct: Option<Estimate>,
}

/// `workloads` has each one's name and savings.
pub fn figure(workloads: &[(String, Vec<Saving>)], title: &str, caption: &str) -> Result<String> {
    let all = || workloads.iter().flat_map(|(_, savings)| savings);
    let baselines = BTreeMap::from_iter(all().map(|it| (it.against, &it.baseline)));
    let keys = baselines.iter().rev().map(|(it, name)| (format!("against {name}"), look_of(*it)));
    let ends =
        |Estimate { mean, margin }| [-1.0, 1.0].map(|side| mean + side * margin.unwrap_or(0.0));
    let (low, high) = (all().flat_map(|it| ends(it.saving_pct)))
        .fold((0.0, 1.0), |(low, high): (f64, f64), end| (low.min(end), high.max(end)));
    let across = low - 0.02 * (high - low)..high + LABEL_SHARE * (high - low);
    let x_ticks = ticks(&across);
    let names = Vec::from_iter(workloads.iter().map(|(name, _)| name));
    let left = names.iter().map(|name| sheet::text_width(name, 15)).max().unwrap_or(0) + 2 * GAP;
    let height = all().count() as i32 * BAR_HEIGHT + (workloads.len() as i32 + 1) * GAP;
    let size = ((left + CHART_WIDTH) as u32, (height + AXIS_HEIGHT) as u32);

    Sheet { title, keys: keys.collect(), caption }.svg(size, |area| {
        let mut chart = ChartBuilder::on(area)
            .margin_left(left)
            .margin_right(GAP)
            .x_label_area_size(AXIS_HEIGHT)
            .build_cartesian_2d(across, 0.0..1.0)?;
        chart
            .configure_mesh()
            .disable_y_mesh()
            .max_light_lines(0)
            .bold_line_style(GRID)
            .axis_style(INK)
            .label_style(font(15))
            .axis_desc_style(font(16))
            .x_desc("Energy saved (%)")
            .x_labels(MOST_TICKS)
            .x_label_formatter(&x_ticks)
            .draw()?;
        let x = |pct: f64| chart.backend_coord(&(pct, 0.0)).0;
        let mut y = GAP;
        for (name, (_, savings)) in names.iter().zip(workloads) {
            let middle = y + savings.len() as i32 * BAR_HEIGHT / 2;
            sheet::write(area, name, (left - GAP, middle), 15, (HPos::Right, VPos::Center))?;
            for Saving { against, saving_pct, slowdown_pct, .. } in savings {
                let look = look_of(*against);
                let (end, [least, most], middle) =
                    (saving_pct.mean, ends(*saving_pct), y + BAR_HEIGHT / 2);
                look.draw_bar(area, [(x(end.min(0.0)), y), (x(end.max(0.0)), y + BAR_HEIGHT - 1)])?;
                if most > least {
                    look::margin(area, (x(least), middle), (x(most), middle))?;
                }
                let time = slowdown_pct.map(|it| format!(" (time {})", time_change(it.mean)));
                let label = percent(end) + &time.unwrap_or_default();
                sheet::write(
                    area,
                    &label,
                    (x(most.max(0.0)) + 5, middle),
                    13,
                    (HPos::Left, VPos::Center),
                )?;
                y += BAR_HEIGHT;
            }
            y += GAP;
        }
        Ok(area.draw(&PathElement::new([(x(0.0), 0), (x(0.0), height)], INK))?)
    })
}

fn look_of(baseline: Contender) -> Look {
    let [dark, middle, light] = Look::BARS;
    match baseline {
        Contender::Stock => dark,
        Contender::Top => middle,
        Contender::Fixed | Contender::Tree | Contender::Refined => light,
    }
}
