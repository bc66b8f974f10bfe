//! Makes a point of the repeats of one setting, each for the same amount of work.

use jetgov_core::measure::Estimate;
use jetgov_core::types::Joules;
use jetgov_daemon::formats::Row;

use super::{Point, WorkUnit};

/// Work that totals within this factor of the tokens or the steps is counted in them.
const SAME_UNIT: f64 = 1.5;

/// Totals of windows that held different amounts of work do not compare, so any count outranks
/// none. Of those that most rows have, it takes the finest.
pub fn basis(rows: &[&Row]) -> WorkUnit {
    let having = |basis: &WorkUnit| rows.iter().filter(|row| work(row, *basis).is_some()).count();
    let finest_last = [WorkUnit::Step, WorkUnit::Token, WorkUnit::Work].into_iter();
    finest_last.filter(|basis| having(basis) > 0).max_by_key(having).unwrap_or(WorkUnit::Run)
}

/// What the figures by `basis` are for. `collect` counts work in the job's usual tokens or steps.
pub fn unit(rows: &[&Row], basis: WorkUnit) -> WorkUnit {
    let total = |basis| rows.iter().filter_map(|row| work(row, basis)).sum::<f64>();
    let is_alike =
        |unit: &WorkUnit| (1.0 / SAME_UNIT..SAME_UNIT).contains(&(total(*unit) / total(basis)));
    let alike = [WorkUnit::Token, WorkUnit::Step].into_iter().find(is_alike);
    alike.filter(|_| basis == WorkUnit::Work).unwrap_or(basis)
}

fn work(row: &Row, basis: WorkUnit) -> Option<f64> {
    let count = match basis {
        WorkUnit::Work => row.work,
        WorkUnit::Token => row.tokens.map(|tokens| tokens as f64),
        WorkUnit::Step | WorkUnit::Frame => row.steps.map(|steps| steps as f64),
        WorkUnit::Run => Some(1.0),
    };
    count.filter(|count| *count > 0.0)
}

pub fn per_unit(row: &Row, basis: WorkUnit) -> Option<Point> {
    let work = work(row, basis)?;
    let time_work = row.time_work.filter(|_| basis == WorkUnit::Work).unwrap_or(work);
    Some(Point::new(Joules(row.energy_j.0 / work), row.time_s.map(|time_s| time_s / time_work)))
}

/// One row's energy for each unit of its work, as a curve of such rows gives it.
pub fn unit_energy(row: &Row) -> (Joules, WorkUnit) {
    let basis = basis(&[row]);
    (per_unit(row, basis).map_or(row.energy_j, |point| point.energy_j), unit(&[row], basis))
}

/// How far repeats differ. The few of one setting say little, so those of a curve are pooled.
#[derive(Clone, Copy)]
pub struct Scatter {
    /// The variance of one repeat, as a share of its mean.
    variance: f64,
    freedom: f64,
}

impl Scatter {
    pub fn of<'a>(settings: impl Iterator<Item = &'a Vec<Point>>) -> Self {
        let mut squares = Vec::new();
        let mut freedom = 0.0;
        for repeats in settings {
            let usual = mean_energy(repeats);
            squares.extend(repeats.iter().map(|point| (point.energy_j / usual - 1.0).powi(2)));
            freedom += (repeats.len() - 1) as f64;
        }
        Self { variance: sum(squares) / freedom, freedom }
    }

    pub fn average(self, repeats: &[Point]) -> Point {
        let times = Vec::from_iter(repeats.iter().filter_map(|point| point.time_s));
        let margin = || Estimate::margin_of(self.variance / repeats.len() as f64, self.freedom);
        Point {
            energy_j: mean_energy(repeats),
            time_s: (!times.is_empty()).then(|| sum(times.clone()) / times.len() as f64),
            repeats: repeats.len(),
            margin_pct: (self.freedom > 0.0).then(|| 100.0 * margin()),
        }
    }
}

fn mean_energy(repeats: &[Point]) -> Joules {
    Joules(sum(repeats.iter().map(|point| point.energy_j.0).collect()) / repeats.len() as f64)
}

/// Adds in sorted order, since rounding depends on the order.
fn sum(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.iter().sum()
}
