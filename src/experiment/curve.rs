//! The rows of one curve: which are there, and which are missing.

mod outliers;
mod windows;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use jetgov_core::measure::Disturbance;
use jetgov_core::outcome::{SearchResult, Visit};
use jetgov_core::policy::sweep;
use jetgov_core::types::{Capabilities, Features, Job, Setting};
use jetgov_daemon::formats::Row;
use jetgov_daemon::words::Describe;

use self::windows::Window;
use super::{CollectMethod, Collected, Collection, CurveStore, recollection};
use crate::dataset::{self, Curve, unit_energy};

/// Repeats of one clock that differ by more than this did not measure the same work.
const REPEAT_SPREAD: f64 = 1.15;
/// Beyond this, neighbouring clocks can't be told apart.
const WIDE_MARGIN_PCT: f64 = 2.0;

pub struct CurveCollector<'a> {
    pub collection: &'a Collection,
    pub capabilities: Capabilities,
    pub(super) busy: bool,
    store: &'a mut dyn CurveStore,
    /// The stored rows of this workload on this platform, and then the new ones.
    rows: Vec<Row>,
    stored: usize,
    /// What the rows being measured say of the job.
    job: Job,
    /// The job's passes are all alike, as far as is known.
    pub is_even: bool,
    /// Measured in this run, marked or not.
    visited: BTreeMap<Visit, Window>,
    /// Outliers that are to be measured again, once the plan is through.
    retakes: Option<Vec<Visit>>,
    /// Turns this run's unit of work into that of the stored rows.
    work_factor: f64,
    marks: BTreeSet<Disturbance>,
}

impl<'a> CurveCollector<'a> {
    pub fn open(
        collection: &'a Collection,
        capabilities: Capabilities,
        busy: bool,
        store: &'a mut dyn CurveStore,
    ) -> Result<Self> {
        let mut rows = store.open(&capabilities.rails)?;
        rows.retain(|row| {
            row.workload == collection.workload && row.platform == capabilities.platform
        });
        let stored = rows.len();
        let job = collection.flags.clone();
        let (visited, marks) = Default::default();
        Ok(Self {
            collection,
            capabilities,
            busy,
            store,
            rows,
            stored,
            job,
            is_even: true,
            visited,
            retakes: None,
            work_factor: 1.0,
            marks,
        })
    }

    /// Settles which curve is being measured: a stored one of the same job, else a new one. With
    /// nothing `reported` yet, any stored curve that agrees with the flags is taken to be it.
    pub fn identify(&mut self, reported: Option<&Job>) {
        let flags = &self.collection.flags;
        let job = reported.map_or(flags.clone(), |reported| flags.or(reported));
        // Uneven batches have no one length.
        let is_alike = |stored: Features| {
            let lengths = stored.seq_len.zip(job.features.seq_len);
            let is_near = !self.is_even && lengths.is_some_and(|(a, b)| a.max(b) / 2 <= a.min(b));
            let seq_len = if is_near { job.features.seq_len } else { stored.seq_len };
            Features { seq_len, ..stored }.resembles(job.features)
        };
        let stored = self.rows.iter().rfind(|row| {
            flags.features.or(row.features) == row.features
                && (reported.is_none() || is_alike(row.features))
        });
        let job = stored.map_or(job, |row| Job {
            features: row.features,
            labels: row.labels.clone(),
            ..Job::default()
        });
        let job = Job { length: Default::default(), ..job };
        if job != self.job {
            self.visited.clear();
            self.retakes = None;
        }
        self.job = job;
    }

    pub fn is_still(&self, reported: &Job) -> bool {
        let now = self.collection.flags.or(reported).features;
        self.job.features.is_compatible(now)
    }

    pub fn planned(&self) -> Vec<Visit> {
        let settings = [
            sweep::settings(&self.capabilities),
            sweep::grid(&self.capabilities, &self.collection.knobs),
        ]
        .concat();
        let rounds = self.collection.repeats.unwrap_or(match self.collection.method {
            CollectMethod::Sweep { .. } => sweep::default_rounds(settings.len(), self.is_even),
            CollectMethod::WholeRuns { .. } => 1,
        });
        let mut visits = sweep::shuffled_rounds(&settings, rounds, self.collection.seed);
        // The stock governor gives each length of batch another clock, so it has most to show.
        if !self.is_even && self.collection.repeats.is_none() && settings.contains(&Setting::STOCK)
        {
            for round in (1..=rounds).rev() {
                visits.insert(
                    round as usize * settings.len(),
                    Visit::new(Setting::STOCK, rounds + round),
                );
            }
        }
        visits
    }

    pub fn missing(&self) -> Vec<Visit> {
        let done: BTreeSet<_> = self.own_rows().filter_map(clean_visit).collect();
        let mut visits = self.planned();
        visits.retain(|visit| !done.contains(visit) && !self.visited.contains_key(visit));
        visits.extend(self.retakes.iter().flatten());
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

    /// What `run` can start from, and `train` learn from.
    pub fn result(&self) -> Option<SearchResult> {
        let job = Job { command: self.collection.flags.command.clone(), ..self.job.clone() };
        recollection::result(&self.whole_curve()?, &job, &self.capabilities)
    }

    pub fn curve(&self) -> Option<Curve> {
        dataset::curves(self.own_rows().cloned().collect()).curves.pop()
    }

    /// Gives None if a setting has no row at all, as the best clock may then be among those.
    pub fn whole_curve(&self) -> Option<Curve> {
        self.curve().filter(|_| self.settings().all(|setting| self.has_row(setting)))
    }

    /// Says what was kept of a run that stopped early.
    pub fn kept_so_far(&self) -> Option<String> {
        super::collector::kept_so_far(self.rows.len() - self.stored)
    }

    pub fn finish(self) -> Result<Collected> {
        let curve = self.curve().with_context(|| {
            let cause = self.marks.describe();
            format!("no clock has an unmarked row, because {cause}; mend that and run the same command again")
        })?;
        let lost = self.settings().filter(|setting| !self.has_row(*setting)).count();
        ensure!(
            lost == 0,
            "{lost} of {} settings have no row, because {}; mend that, and the same command resumes",
            self.settings().count(),
            self.marks.describe()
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
                 board, or the job's pace varies, which a longer --window evens out",
                (REPEAT_SPREAD - 1.0) * 100.0
            );
        } else if let Some(margin_pct) =
            widest_margin_pct(&curve).filter(|it| *it > WIDE_MARGIN_PCT)
        {
            log::info!(
                "the job's cost wanders, so a point may be off by {margin_pct:.1}%; the same \
                 command with more --repeats adds to this curve"
            );
        }
        let new = &self.rows[self.stored..];
        let marked_rows = new.iter().filter(|row| !row.marks.is_empty()).count();
        Ok(Collected { curve, new_rows: new.len(), marked_rows, afterwards: None })
    }

    fn settings(&self) -> impl Iterator<Item = Setting> {
        BTreeSet::from_iter(self.planned().into_iter().map(|visit| visit.setting)).into_iter()
    }

    fn has_row(&self, setting: Setting) -> bool {
        self.own_rows().any(|row| row.setting == setting)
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

fn widest_margin_pct(curve: &Curve) -> Option<f64> {
    curve.gpu_settings().filter_map(|(_, point)| point.margin_pct).reduce(f64::max)
}

fn clean_visit(row: &Row) -> Option<Visit> {
    row.marks.is_empty().then(|| Visit::new(row.setting, row.repeat.unwrap_or(1)))
}
