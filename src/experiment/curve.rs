//! The rows of one curve: which are there, which are missing, and how a window becomes one.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use jetgov_core::capabilities::Capabilities;
use jetgov_core::job::Job;
use jetgov_core::measure::{Disturbance, Measurement};
use jetgov_core::policy::{Visit, sweep};
use jetgov_core::setting::Setting;
use jetgov_core::units::Joules;
use jetgov_daemon::formats::Row;
use jetgov_daemon::text::seconds;
use jetgov_daemon::words::Words;

use super::{CollectMethod, Collected, Collection, RowStore};
use crate::dataset::{self, Curve};

/// Repeats of one clock that differ by more than this did not measure the same work.
const REPEAT_SPREAD: f64 = 1.15;

pub struct CurveCollector<'a> {
    pub collection: &'a Collection,
    pub capabilities: Capabilities,
    busy: bool,
    store: &'a mut dyn RowStore,
    /// The stored rows of this workload on this platform, and then the new ones.
    rows: Vec<Row>,
    stored: usize,
    /// What the rows being measured say of the job.
    job: Job,
    /// Measured in this run, marked or not.
    visited: BTreeSet<Visit>,
    marks: BTreeSet<Disturbance>,
}

impl<'a> CurveCollector<'a> {
    pub fn open(
        collection: &'a Collection,
        capabilities: Capabilities,
        busy: bool,
        store: &'a mut dyn RowStore,
    ) -> Result<Self> {
        let mut rows = store.open(&capabilities.rails)?;
        rows.retain(|row| {
            row.workload == collection.workload && row.platform == capabilities.platform
        });
        let stored = rows.len();
        let job = collection.flags.clone();
        let (visited, marks) = Default::default();
        Ok(Self { collection, capabilities, busy, store, rows, stored, job, visited, marks })
    }

    /// Settles which curve is being measured: a stored one of the same job, else a new one. With
    /// nothing `reported` yet, any stored curve that agrees with the flags is taken to be it.
    pub fn identify(&mut self, reported: Option<&Job>) {
        let flags = &self.collection.flags;
        let job = reported.map_or(flags.clone(), |reported| flags.or(reported));
        let stored = self.rows.iter().rfind(|row| {
            flags.features.or(row.features) == row.features
                && (reported.is_none() || row.features.resembles(job.features))
        });
        let job = stored.map_or(job, |row| Job {
            features: row.features,
            labels: row.labels.clone(),
            command: None,
        });
        if job != self.job {
            self.visited.clear();
        }
        self.job = job;
    }

    pub fn is_still(&self, reported: &Job) -> bool {
        let now = self.collection.flags.or(reported).features;
        self.job.features.resembles(now.or(self.job.features))
    }

    pub fn planned(&self) -> Vec<Visit> {
        let settings = [
            sweep::settings(&self.capabilities),
            sweep::grid(&self.capabilities, &self.collection.knobs),
        ]
        .concat();
        let rounds = self.collection.repeats.unwrap_or(match self.collection.method {
            CollectMethod::Sweep { .. } => sweep::default_rounds(settings.len()),
            CollectMethod::WholeRuns { .. } => 1,
        });
        sweep::shuffled_rounds(&settings, rounds, self.collection.seed)
    }

    pub fn missing(&self) -> Vec<Visit> {
        let done: BTreeSet<_> = self.own_rows().filter_map(clean_visit).collect();
        let mut visits = self.planned();
        visits.retain(|visit| !done.contains(visit) && !self.visited.contains(visit));
        visits
    }

    pub fn announce_resume(&self) {
        let missing = self.missing().len();
        let planned = self.planned().len();
        if missing == 0 {
            log::info!("this curve is already complete; raise --repeats, or name a new --workload");
        } else if missing < planned {
            log::info!("resuming: {} of {planned} rows are there", planned - missing);
        }
    }

    /// Stores a finished window, and reports it with the time left at `each_s` a window.
    pub fn record(
        &mut self,
        visit: Visit,
        mut measurement: Measurement,
        each_s: f64,
    ) -> Result<()> {
        measurement.marks.extend(self.busy.then_some(Disturbance::Busy));
        self.marks.extend(&measurement.marks);
        self.visited.insert(visit);
        let row = Row::of(
            &measurement,
            &self.collection.workload,
            &self.job,
            &self.capabilities.platform,
            visit.setting,
        );
        let row = row.map(|row| Row { repeat: Some(visit.repeat), ..row });
        if let Some(row) = &row {
            self.store.keep(row)?;
            self.rows.push(row.clone());
        }
        let left = self.missing().len();
        let planned = self.planned().len();
        let figure =
            row.as_ref().map(unit_energy).map(|(energy, unit)| format!("{energy} per {unit}"));
        log::info!(
            "[{:>2}/{planned}] {:>10}  {}  ({} left)",
            planned - left,
            visit.setting,
            figure.as_deref().unwrap_or("no row"),
            seconds((each_s * left as f64).round())
        );
        if !measurement.marks.is_empty() {
            let cause = measurement.marks.words();
            let fate =
                if row.is_some() { "is marked and will not be learnt from" } else { "is lost" };
            log::warn!("{} {fate}: {cause}", visit.setting);
        }
        Ok(())
    }

    pub fn curve(&self) -> Option<Curve> {
        dataset::curves(self.own_rows().cloned().collect()).curves.pop()
    }

    /// For a run that stopped early.
    pub fn kept_so_far(&self) -> Option<String> {
        super::collector::kept_so_far(self.rows.len() - self.stored)
    }

    pub fn finish(self) -> Result<Collected> {
        let curve = self.curve().with_context(|| {
            let cause = self.marks.words();
            format!("no clock has an unmarked row, because {cause}; mend that and run the same command again")
        })?;
        let has_row = |setting: &Setting| self.own_rows().any(|row| row.setting == *setting);
        let settings = BTreeSet::from_iter(self.planned().into_iter().map(|visit| visit.setting));
        let lost = settings.iter().filter(|setting| !has_row(setting)).count();
        ensure!(
            lost == 0,
            "{lost} of {} settings have no row, because {}; mend that, and the same command resumes",
            settings.len(),
            self.marks.words()
        );
        if curve.top().0 < self.capabilities.cap {
            log::warn!(
                "every row above {} is marked, so that is the top clock of this curve",
                curve.top().0
            );
        }
        if let Some(setting) = self.unsteady_setting() {
            log::warn!(
                "the repeats at {setting} differ by over {:.0}%; other work may have used the \
                 board, or the job's steps vary, which a longer --window evens out",
                (REPEAT_SPREAD - 1.0) * 100.0
            );
        }
        let new = &self.rows[self.stored..];
        let marked_rows = new.iter().filter(|row| !row.marks.is_empty()).count();
        Ok(Collected { curve, new_rows: new.len(), marked_rows, afterwards: None })
    }

    fn own_rows(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| row.features == self.job.features)
    }

    fn unsteady_setting(&self) -> Option<Setting> {
        let clean = || self.own_rows().filter(|row| row.marks.is_empty());
        let far_above = |a: &Row, b: &Row| {
            a.setting == b.setting && unit_energy(a).0 / unit_energy(b).0 > REPEAT_SPREAD
        };
        clean().find(|a| clean().any(|b| far_above(a, b))).map(|row| row.setting)
    }
}

fn clean_visit(row: &Row) -> Option<Visit> {
    row.marks.is_empty().then(|| Visit::new(row.setting, row.repeat.unwrap_or(1)))
}

fn unit_energy(row: &Row) -> (Joules, &'static str) {
    let (count, unit) = match (row.tokens, row.steps) {
        (Some(tokens), _) => (tokens, "token"),
        (None, Some(steps)) => (steps, "step"),
        (None, None) => (1, "run"),
    };
    (Joules(row.energy_j.0 / count as f64), unit)
}
