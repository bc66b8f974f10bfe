//! How this run's windows become rows, and how those are corrected and measured again.

use anyhow::Result;
use jetgov_core::measure::{Disturbance, Measurement};
use jetgov_core::outcome::{Correction, Visit};
use jetgov_daemon::formats::Row;
use jetgov_daemon::text::seconds;
use jetgov_daemon::words::Describe;

use super::{CurveCollector, outliers};
use crate::dataset::unit_energy;
use crate::experiment::CollectMethod;

/// They fit into the time that a sweep is promised in.
const MOST_RETAKES: usize = 4;

pub(super) struct Window {
    /// The measurement as it was first told.
    measurement: Measurement,
    /// The window's place among the rows.
    row: Option<usize>,
}

impl CurveCollector<'_> {
    /// Stores a finished window, and reports it with the time left at `each_s` a window.
    pub fn record(
        &mut self,
        visit: Visit,
        mut measurement: Measurement,
        each_s: f64,
    ) -> Result<()> {
        measurement.marks.extend(self.busy.then_some(Disturbance::Busy));
        self.marks.extend(&measurement.marks);
        let row = self.row(visit, &measurement);
        let earlier = self.visited.get(&visit).and_then(|window| window.row);
        self.retakes.iter_mut().for_each(|retakes| retakes.retain(|retake| *retake != visit));
        match (&row, earlier) {
            (Some(row), Some(place)) if self.is_better(row, place) => {
                self.store.replace(&[(self.rows[place].clone(), row.clone())])?;
                self.rows[place] = row.clone();
                self.visited.insert(visit, Window { measurement, row: earlier });
                return Ok(());
            }
            (_, Some(_)) => return Ok(()),
            (Some(row), None) => {
                self.store.keep(row)?;
                self.rows.push(row.clone());
            }
            (None, None) => {}
        }
        let place = row.as_ref().map(|_| self.rows.len() - 1);
        self.visited.insert(visit, Window { measurement: measurement.clone(), row: place });
        let left = self.missing().len();
        let planned = self.planned().len();
        let figure = row
            .as_ref()
            .map(unit_energy)
            .map(|(energy, unit)| format!("{energy} per {}", unit.name()));
        log::info!(
            "[{:>2}/{planned}] {:>10}  {}  ({} left)",
            planned - left,
            visit.setting,
            figure.as_deref().unwrap_or("no row"),
            seconds((each_s * left as f64).round())
        );
        if !measurement.marks.is_empty() {
            let cause = measurement.marks.describe();
            let fate =
                if row.is_some() { "is marked and will not be learnt from" } else { "is lost" };
            log::warn!("{} {fate}: {cause}", visit.setting);
        }
        if left == 0 && matches!(self.collection.method, CollectMethod::Sweep { .. }) {
            self.plan_retakes();
        }
        Ok(())
    }

    /// Whether a retake lies nearer to the setting's other rows than the one at `place` does.
    fn is_better(&self, retake: &Row, place: usize) -> bool {
        let log = |row: &Row| unit_energy(row).0.0.ln();
        let others = self.own_rows().filter(|row| {
            row.setting == retake.setting && row.marks.is_empty() && **row != self.rows[place]
        });
        let others = Vec::from_iter(others.map(log));
        let distance = |row: &Row| others.iter().map(|other| (log(row) - other).abs()).sum::<f64>();
        retake.marks.is_empty() && distance(retake) < distance(&self.rows[place])
    }

    fn plan_retakes(&mut self) {
        let windows = self.visited.iter().filter_map(|(visit, window)| {
            let row = Some(&self.rows[window.row?]).filter(|row| row.marks.is_empty())?;
            Some((*visit, unit_energy(row).0.0))
        });
        let mut retakes = outliers::find(&Vec::from_iter(windows));
        retakes.truncate(MOST_RETAKES);
        for visit in &retakes {
            log::info!("a window at {} is far from its repeats; measuring it again", visit.setting);
        }
        self.retakes = Some(retakes);
    }

    fn row(&self, visit: Visit, measurement: &Measurement) -> Option<Row> {
        let Self { collection, job, capabilities, .. } = self;
        let [work, time_work] =
            [measurement.work, measurement.time_work].map(|it| Some(it? * self.work_factor));
        let measurement = Measurement { work, time_work, ..measurement.clone() };
        let row =
            Row::of(&measurement, &collection.workload, job, &capabilities.platform, visit.setting);
        let command_id = collection.command_id.clone();
        row.map(|row| Row { repeat: Some(visit.repeat), command_id, ..row })
    }

    /// Rewrites this run's rows by what the whole sweep has shown.
    pub fn correct(&mut self, corrections: &[Correction]) -> Result<()> {
        let before = self.rows.clone();
        self.apply(corrections);
        if let Some(factor) = self.factor_to_stored() {
            self.work_factor *= factor;
            self.apply(corrections);
        }
        let changes = before.into_iter().zip(self.rows.clone()).filter(|(old, new)| old != new);
        let changes = Vec::from_iter(changes);
        if changes.is_empty() { Ok(()) } else { self.store.replace(&changes) }
    }

    fn apply(&mut self, corrections: &[Correction]) {
        for &Correction { visit, time_s, work, time_work, energy_factor, is_overcurrent } in
            corrections
        {
            let kept = self.visited.get(&visit).filter(|it| it.measurement.time_s == time_s);
            let Some(Window { measurement, row: Some(place) }) = kept else { continue };
            let mut measurement = Measurement { work, time_work, ..measurement.clone() };
            measurement.scale_energy(energy_factor);
            measurement.marks.extend(is_overcurrent.then_some(Disturbance::Overcurrent));
            self.marks.extend(&measurement.marks);
            if let Some(row) = self.row(visit, &measurement) {
                self.rows[*place] = row;
            }
        }
    }

    /// An earlier run counted work by the passes that it saw. The settings that both have measured
    /// show how its unit stands to this run's.
    fn factor_to_stored(&self) -> Option<f64> {
        let (stored, new) = self.rows.split_at(self.stored);
        let per_work = |row: &Row| {
            let is_own = row.features == self.job.features && row.marks.is_empty();
            Some(row.energy_j.0 / row.work.filter(|_| is_own)?)
        };
        let pairs = stored.iter().flat_map(|old| new.iter().map(move |new| (old, new)));
        let ratios = pairs
            .filter(|(old, new)| old.setting == new.setting)
            .filter_map(|(old, new)| Some((per_work(new)? / per_work(old)?).ln()));
        let ratios = Vec::from_iter(ratios);
        let is_needed = !self.is_even && !ratios.is_empty();
        is_needed.then(|| (ratios.iter().sum::<f64>() / ratios.len() as f64).exp())
    }
}
