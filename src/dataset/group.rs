//! Gathers rows into curves. The result does not depend on the rows' order.

use std::collections::{BTreeMap, BTreeSet};

use jetgov_core::types::{Features, Hertz, Labels, Platform, Setting};
use jetgov_daemon::formats::Row;
use jetgov_daemon::text::{counted, listed};

use super::repeats::{Scatter, basis, per_unit, unit};
use super::{Curve, Point, WorkUnit, tidy, times};

#[derive(Debug, Default)]
pub struct Loaded {
    /// The curves, sorted by workload, then features, then platform.
    pub curves: Vec<Curve>,
    pub warnings: Vec<String>,
}

/// The workloads that each remark is about.
#[derive(Default)]
struct Remarks(BTreeMap<&'static str, BTreeSet<String>>);

impl Remarks {
    fn add(&mut self, workload: &str, remark: &'static str) {
        self.0.entry(remark).or_default().insert(workload.to_owned());
    }
}

pub fn curves(mut rows: Vec<Row>) -> Loaded {
    let mut warnings = Vec::from_iter(marks_warning(&rows));
    rows.retain(|row| row.marks.is_empty());
    tidy::tidy(&mut rows);
    let mut groups: BTreeMap<(&str, &Features, &Platform), Vec<&Row>> = BTreeMap::new();
    for row in &rows {
        groups.entry((&row.workload, &row.features, &row.platform)).or_default().push(row);
    }
    let mut remarks = Remarks::default();
    let mut curves: Vec<_> =
        groups.into_values().filter_map(|rows| curve(rows, &mut remarks)).collect();
    for curve in &mut curves {
        if curve.is_timed() && curve.stock.is_some_and(|stock| stock.time_s.is_none()) {
            remarks.add(&curve.workload, "the stock governor's row has no time_s, so no slowdown against it is known; fill it in");
        }
        if times::fill_gaps(curve) {
            remarks.add(&curve.workload, "a row has no time_s, so its clock's time is estimated from the neighbouring clocks; fill it in");
        }
    }
    for pair in curves.windows(2) {
        let a = &pair[0];
        let b = &pair[1];
        let compatible = a.features.or(b.features) == b.features.or(a.features);
        if a.workload == b.workload && a.platform == b.platform && compatible {
            remarks.add(&a.workload, "only some rows give a feature, so they form a curve apart; fill it in on every row");
        }
    }
    warnings.extend(remarks.0.iter().map(|(remark, names)| format!("{}: {remark}", listed(names))));
    Loaded { curves, warnings }
}

pub fn marks_warning(rows: &[Row]) -> Option<String> {
    let count = rows.iter().filter(|row| !row.marks.is_empty()).count();
    let marks: BTreeSet<_> = rows.iter().flat_map(|row| &row.marks).collect();
    (count > 0).then(|| {
        let rows = counted(count, "row");
        format!("left out {rows} marked {}; `jetgov collect` measures them again", listed(marks))
    })
}

fn curve(mut rows: Vec<&Row>, remarks: &mut Remarks) -> Option<Curve> {
    let Row { workload, features, platform, .. } = rows[0];
    let labels = Labels {
        model: rows.iter().filter_map(|row| row.labels.model.as_ref()).min().cloned(),
        task: rows.iter().filter_map(|row| row.labels.task.as_ref()).min().cloned(),
    };
    if rows.iter().any(|row| tidy::is_off_table(row)) {
        remarks.add(
            workload,
            "a GPU clock is not a step of its board; check that a spreadsheet has not rounded it",
        );
    }
    if features.params.is_some_and(|params| params < 1000) {
        remarks.add(workload, "params is under 1,000; if that is millions, write it as 110M");
    }
    if rows.iter().all(|row| row.time_s.is_some_and(|time_s| row.energy_j.0 > 3000.0 * time_s)) {
        remarks.add(workload, "its power is over 3,000 W; if that is milliwatts, convert it");
    }
    let all = rows.clone();
    if keep_one_slice(&mut rows) {
        remarks.add(workload, "the CPU or memory clock varies; the curve is the rows at their stock setting, else at their top");
    }
    let basis = basis(&rows);
    let unit = unit(&rows, basis);
    let mut by_clock: BTreeMap<Option<Hertz>, Vec<Point>> = BTreeMap::new();
    for row in rows {
        match per_unit(row, basis) {
            Some(point) => by_clock.entry(row.setting.gpu_hz).or_default().push(point),
            None => remarks.add(workload, "left out rows that lack the work, tokens or steps which the others compare by; fill them in"),
        }
    }
    let scatter = Scatter::of(by_clock.values());
    let stock = by_clock.remove(&None).map(|repeats| scatter.average(&repeats));
    if has_jump(&by_clock) {
        remarks.add(
            workload,
            "an energy is several times its neighbour's; check for a slipped digit or unit",
        );
    }
    let points: BTreeMap<_, _> = by_clock
        .iter()
        .filter_map(|(clock, repeats)| Some(((*clock)?, scatter.average(repeats))))
        .collect();
    match points.len() {
        0 => remarks.add(workload, "left out, as no row has a pinned GPU clock; measure some"),
        1 => remarks.add(workload, "one clock is no curve to choose from; measure more"),
        _ => {}
    }
    let workload = workload.clone();
    let features = *features;
    let platform = platform.clone();
    (!points.is_empty()).then_some(Curve {
        workload,
        labels,
        features,
        platform,
        basis: unit,
        points,
        stock,
        grid: grid(&all, basis),
    })
}

fn grid(rows: &[&Row], basis: WorkUnit) -> BTreeMap<Setting, Point> {
    let mut by_setting: BTreeMap<Setting, Vec<Point>> = BTreeMap::new();
    for row in rows {
        if row.setting.gpu_hz.is_some()
            && row.setting != Setting::gpu(row.setting.gpu_hz)
            && let Some(point) = per_unit(row, basis)
        {
            by_setting.entry(row.setting).or_default().push(point);
        }
    }
    let scatter = Scatter::of(by_setting.values());
    by_setting.into_iter().map(|(setting, repeats)| (setting, scatter.average(&repeats))).collect()
}

/// Keeps the rows at one CPU and memory clock, and says whether there were others.
fn keep_one_slice(rows: &mut Vec<&Row>) -> bool {
    let rank = |clock: Option<Hertz>| clock.map_or(u64::MAX, |clock| clock.0);
    let slice = |row: &Row| (rank(row.setting.cpu_hz), rank(row.setting.mem_hz));
    let pinned = rows.iter().filter(|row| row.setting.gpu_hz.is_some());
    let Some(chosen) = pinned.map(|row| slice(row)).max() else { return false };
    let untouched = |row: &Row| row.setting == Setting::default();
    let has_untouched = rows.iter().any(|row| untouched(row));
    let before = rows.len();
    rows.retain(|row| match row.setting.gpu_hz {
        None if has_untouched => untouched(row),
        _ => slice(row) == chosen,
    });
    rows.len() < before
}

/// Whether energy changes far more between neighbouring rows than their clocks can explain.
fn has_jump(by_clock: &BTreeMap<Option<Hertz>, Vec<Point>>) -> bool {
    const UNEXPLAINED: f64 = 4.0;
    let mut rows: Vec<(f64, f64)> = Vec::new();
    for (clock, repeats) in by_clock {
        let mhz = clock.map_or(f64::NAN, Hertz::mhz);
        rows.extend(repeats.iter().map(|point| (mhz, point.energy_j.0)));
    }
    rows.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    rows.windows(2).any(|pair| {
        let clocks = pair[1].0 / pair[0].0;
        let energies = pair[1].1 / pair[0].1;
        energies.max(energies.recip()) > UNEXPLAINED * clocks
    })
}
