//! The rows of one profile: which are there, and which windows the others need.

mod rows;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use jetgov_core::governor::Options;
use jetgov_core::measure::{Disturbance, Measurement};
use jetgov_core::outcome::Visit;
use jetgov_core::types::{Capabilities, Goal, Job, Joules};
use jetgov_daemon::formats::{Part, Row};
use jetgov_daemon::text::{listed, seconds};
use jetgov_daemon::words::{Describe, NO_PHASES};

use super::{PhaseSummary, Profiled, route};
use crate::experiment::collector::Collector;
use crate::experiment::{Collection, RowStore};

const ONE_JOB: &str = "a profile is of one job on one board, so name a new file with --out";

pub struct Profiler<'a> {
    collection: &'a Collection,
    capabilities: Capabilities,
    busy: bool,
    store: &'a mut dyn RowStore<(Part, Row)>,
    /// The stored rows, and then the new ones.
    rows: Vec<(Part, Row)>,
    stored: usize,
    job: Job,
    /// The phases are unknown until the first window has shown them.
    phases: Vec<PhaseSummary>,
    /// Measured in this run, marked or not.
    measurements: BTreeMap<Visit, Measurement>,
    /// The stops whose rows are there.
    done: BTreeSet<Visit>,
}

impl<'a> Profiler<'a> {
    pub fn open(
        collection: &'a Collection,
        capabilities: Capabilities,
        busy: bool,
        store: &'a mut dyn RowStore<(Part, Row)>,
    ) -> Result<Self> {
        let rows = store.open(&capabilities.rails)?;
        for (_, Row { workload, platform, .. }) in &rows {
            let is_own = *workload == collection.workload && *platform == capabilities.platform;
            ensure!(
                is_own,
                "the file has rows of {workload:?} on {}; {ONE_JOB}",
                platform.describe()
            );
        }
        let stored = rows.len();
        Ok(Self {
            collection,
            capabilities,
            busy,
            store,
            rows,
            stored,
            job: Default::default(),
            phases: Default::default(),
            measurements: BTreeMap::new(),
            done: BTreeSet::new(),
        })
    }

    pub fn new_rows(&self) -> &[(Part, Row)] {
        &self.rows[self.stored..]
    }

    pub fn finish(self) -> Result<Profiled> {
        if self.rows.iter().all(|(_, row)| !row.marks.is_empty()) {
            let marks: BTreeSet<Disturbance> = self
                .measurements
                .values()
                .flat_map(|measurement| &measurement.marks)
                .copied()
                .collect();
            let cause = marks.describe();
            bail!("no row is unmarked, because {cause}; mend that and run the same command again");
        }
        if let Some((phase, setting)) = self.impossibly_cheap() {
            log::warn!(
                "{phase} at {setting} came out at almost no power, so a schedule may overstate its \
                 saving; raise --repeats or --window, and trust only what `run --schedule` measures"
            );
        }
        let too_fast_at = self.impossibly_fast();
        if let Some(setting) = too_fast_at {
            log::warn!(
                "a step took less time at {setting} than at the top clock, so a schedule would follow \
                 noise; stop other work, and collect into a new file with a longer --window"
            );
        }
        let marked_rows = self.new_rows().iter().filter(|(_, row)| !row.marks.is_empty()).count();
        let new_rows = self.new_rows().len();
        Ok(Profiled { new_rows, marked_rows, too_fast_at, phases: self.phases, afterwards: None })
    }

    fn stops(&self) -> Vec<Visit> {
        let rounds = self.collection.repeats.unwrap_or(route::DEFAULT_ROUNDS);
        route::stops(&self.capabilities, rounds, self.collection.seed)
    }

    fn windows(&self, stop: Visit) -> Vec<Visit> {
        route::windows(stop, &self.phases, &self.capabilities)
    }

    fn planned(&self) -> usize {
        self.stops().into_iter().map(|stop| self.windows(stop).len()).sum()
    }

    /// The latest row of each phase among those that `fit`, if each has one.
    fn latest(&self, fit: impl Fn(&Row) -> bool) -> Option<Vec<&Row>> {
        let of = |phase: &PhaseSummary| {
            self.rows.iter().rfind(|(part, row)| *part.phase == phase.phase && fit(row))
        };
        self.phases.iter().map(|phase| of(phase).map(|(_, row)| row)).collect()
    }

    fn learn_phases(&mut self, measurement: &Measurement, each_s: f64) -> Result<()> {
        self.phases = route::outline(measurement);
        let is_known = |name: &&String| self.phases.iter().any(|phase| phase.phase == ***name);
        let others = BTreeSet::from_iter(
            self.rows.iter().map(|(part, _)| &part.phase).filter(|name| !is_known(name)),
        );
        ensure!(
            others.is_empty(),
            "the file has {}, which the job does not mark; {ONE_JOB}",
            listed(others)
        );
        let is_stored = |stop: &Visit| {
            let fits = |row: &Row| {
                row.marks.is_empty()
                    && (row.setting, row.repeat) == (stop.setting, Some(stop.repeat))
            };
            self.latest(fits).is_some()
        };
        self.done = self.stops().into_iter().filter(is_stored).collect();

        for PhaseSummary { phase, runs, time_s, .. } in
            self.phases.iter().filter(|phase| !phase.varied)
        {
            let each_ms = 1e3 * time_s / *runs as f64;
            log::info!(
                "{phase} lasts {each_ms:.1} ms, too short to pay for a switch; it is timed, but its \
                 clock is not varied"
            );
        }
        let left = self.missing().len();
        let planned = self.planned();
        let length = seconds((each_s * left as f64).round());
        log::info!(
            "{}",
            match left {
                0 => "this profile is already complete; raise --repeats, or name a new file"
                    .to_owned(),
                _ if left < planned => {
                    format!("resuming: {left} of {planned} windows are left, about {length}")
                }
                _ => format!("measuring {planned} windows in about {length} of training"),
            }
        );
        Ok(())
    }

    fn keep_finished_stops(&mut self) -> Result<()> {
        let is_due =
            |stop: &Visit| self.measurements.contains_key(stop) && !self.done.contains(stop);
        for stop in Vec::from_iter(self.stops().into_iter().filter(is_due)) {
            let Some(rows) = self.rows_of(stop) else { continue };
            self.done.insert(stop);
            for (phase, row) in self.phases.iter().zip(rows) {
                let line = (Part { phase: phase.phase.to_string(), count: None }, row);
                self.store.keep(&line)?;
                self.rows.push(line);
            }
        }
        Ok(())
    }
}

impl Collector for Profiler<'_> {
    fn capabilities(&mut self) -> &mut Capabilities {
        &mut self.capabilities
    }

    fn begin(&mut self, reported: &Job, _is_even: bool) -> Result<()> {
        self.job = self.collection.flags.or(reported);
        if let Some((_, row)) = self.rows.first() {
            ensure!(
                row.features.resembles(self.job.features),
                "the job's features differ from those of the rows so far; {ONE_JOB}"
            );
            self.job.features = row.features;
            self.job.labels = row.labels.clone();
        }
        self.phases.clear();
        self.measurements.clear();
        Ok(())
    }

    /// A profile is for `plan`, so the job finds its one clock as under `run`.
    fn best_options(&self, _: Goal) -> Option<Options> {
        (!self.busy).then(Options::default)
    }

    fn is_still(&self, reported: &Job) -> bool {
        let now = self.collection.flags.or(reported).features;
        self.job.features.resembles(now.or(self.job.features))
    }

    fn missing(&self) -> Vec<Visit> {
        if self.phases.is_empty() {
            return vec![route::scout(&self.capabilities)];
        }
        let stops = self.stops().into_iter().filter(|stop| !self.done.contains(stop));
        stops
            .flat_map(|stop| self.windows(stop))
            .filter(|visit| !self.measurements.contains_key(visit))
            .collect()
    }

    fn record(&mut self, visit: Visit, mut measurement: Measurement, each_s: f64) -> Result<()> {
        measurement.phases.first().context(NO_PHASES)?;
        if self.phases.is_empty() {
            return self.learn_phases(&measurement, each_s);
        }
        measurement.marks.extend(self.busy.then_some(Disturbance::Busy));
        self.measurements.insert(visit, measurement.clone());
        self.keep_finished_stops()?;

        let left = self.missing().len();
        let planned = self.planned();
        let energy = measurement
            .energy_j
            .map(|energy| format!("{} per step", Joules(energy.0 / measurement.steps as f64)));
        log::info!(
            "[{:>2}/{planned}] {:>23}  {}  ({} left)",
            planned - left,
            visit.describe(),
            energy.as_deref().unwrap_or("no row"),
            seconds((each_s * left as f64).round())
        );
        if !measurement.marks.is_empty() {
            let cause = measurement.marks.describe();
            log::warn!("the rows at {} will not be planned from: {cause}", visit.setting);
        }
        Ok(())
    }
}
