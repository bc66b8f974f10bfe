//! The tables behind the figures, as CSV. Each row says where it was measured.

use anyhow::Result;
use jetgov_core::types::Platform;
use jetgov_daemon::formats::column::guarded;
use jetgov_daemon::words::stock_phrase;

use super::File;
use crate::compare::Comparison;
use crate::compare::modes::{Figures, Modes};
use crate::dataset::{Curve, Measured};
use crate::report::comparison as words;
use crate::report::plot::savings::Saving;

const PLATFORM_COLUMNS: &str = "board,power_mode,rails";
const POINT_COLUMNS: &str =
    "workload,board,power_mode,rails,per,gpu_mhz,energy_j,margin_pct,time_s,power_w,repeats";

fn platform_cells(platform: &Platform) -> [String; 3] {
    let Platform { board, power_mode, rails } = platform.clone();
    [board, power_mode, Some(rails.join("+"))].map(|cell| guarded(&cell.unwrap_or_default()))
}

fn point_cells(name: &str, curve: &Curve, Measured { gpu_hz, point }: &Measured) -> Vec<String> {
    let mut row = vec![guarded(name)];
    row.extend(platform_cells(&curve.platform));
    row.extend([
        curve.basis.name().to_owned(),
        gpu_hz.map_or("auto".to_owned(), |clock| clock.mhz().to_string()),
        number(point.energy_j.0),
        optional(point.margin_pct),
        optional(point.time_s),
        optional(point.power().map(|power| power.0)),
        point.repeats.to_string(),
    ]);
    row
}

pub fn points_table<'a>(curves: impl Iterator<Item = (String, &'a Curve)>) -> Result<File> {
    let rows = curves.flat_map(|(name, curve)| {
        Vec::from_iter(curve.measured().iter().map(|point| point_cells(&name, curve, point)))
    });
    table("u-curves.csv", POINT_COLUMNS, rows)
}

pub fn modes_table(modes: &Modes) -> Result<File> {
    let rows = modes.modes.iter().flat_map(|mode| &mode.workloads).flat_map(|one| {
        let row = |(setting, it): (&str, Figures)| {
            let (gain, baseline) =
                (it.against_baseline, format!("the top clock of {}", modes.baseline));
            let mut row = point_cells(one.workload, one.curve, &it.measured);
            row.extend([
                setting.to_owned(),
                guarded(&baseline),
                number(gain.saving_pct),
                optional(gain.slowdown_pct),
            ]);
            row
        };
        [("best", one.best)].into_iter().chain(one.stock.map(|it| ("stock", it))).map(row)
    });
    table(
        "power-modes.csv",
        &format!("{POINT_COLUMNS},setting,baseline,saving_pct,slowdown_pct"),
        rows,
    )
}

pub fn savings_table(workloads: &[(String, Vec<Saving>)], platform: &Platform) -> Result<File> {
    let row = |name: &str, it: &Saving| {
        let estimates = [Some(it.saving_pct), it.slowdown_pct].into_iter();
        let figures = estimates.flat_map(|it| [it.map(|it| it.mean), it.and_then(|it| it.margin)]);
        let names = [guarded(name), it.baseline.clone()].into_iter();
        Vec::from_iter(names.chain(figures.map(optional)).chain(platform_cells(platform)))
    };
    let rows = workloads.iter().flat_map(|(name, all)| all.iter().map(|saving| row(name, saving)));
    let columns = "workload,baseline,saving_pct,saving_margin_pct,slowdown_pct,slowdown_margin_pct";
    table("savings.csv", &format!("{columns},{PLATFORM_COLUMNS}"), rows)
}

pub fn policies_table(comparison: &Comparison) -> Result<File> {
    let mut rows = Vec::new();
    for summary in &comparison.summaries {
        for (&policy, score) in &summary.policies {
            let stock = score.against_stock.map(|mean| (stock_phrase(&comparison.platform), mean));
            for (baseline, mean) in [("the top clock", score.against_top)].into_iter().chain(stock)
            {
                let mut row = vec![
                    words::scope_title(summary),
                    words::policy_name(comparison, policy),
                    baseline.to_owned(),
                    mean.curves.to_string(),
                    number(mean.gain.saving_pct),
                    optional(mean.gain.slowdown_pct),
                    number(score.mean_regret_pct),
                    number(score.worst_regret_pct),
                ];
                row.extend(platform_cells(&comparison.platform));
                rows.push(row);
            }
        }
    }
    let columns =
        "scored_by,policy,baseline,curves,saving_pct,slowdown_pct,mean_regret_pct,worst_regret_pct";
    table("policies.csv", &format!("{columns},{PLATFORM_COLUMNS}"), rows)
}

fn table(name: &str, columns: &str, rows: impl IntoIterator<Item = Vec<String>>) -> Result<File> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(columns.split(','))?;
    rows.into_iter().try_for_each(|row| writer.write_record(row))?;
    Ok((name.to_owned(), String::from_utf8(writer.into_inner()?)?))
}

/// It keeps six significant digits, which is more than any sensor has.
fn number(value: f64) -> String {
    (format!("{value:.5e}").parse().unwrap_or(value) + 0.0).to_string()
}

fn optional(value: Option<f64>) -> String {
    value.map(number).unwrap_or_default()
}
