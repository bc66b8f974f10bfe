//! Measures one workload after another, with nobody watching.

use std::time::Duration;

use anyhow::{Result, ensure};
use jetgov_core::types::Platform;
use jetgov_daemon::formats::Row;
use jetgov_daemon::words::Describe;
use serde::Serialize;

use super::plan_file::CollectPlan;
use super::unattended::Unattended;
use super::{Collection, CurveStore};
use crate::dataset::Curve;
use crate::job::linux::{ProcessRunner, SpawnError};
use crate::job::{Interrupted, JobRunner};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum WorkloadOutcome {
    Measured,
    AlreadyThere,
    /// Every clock was visited, but some rows are marked.
    Disturbed,
    Failed,
    Interrupted,
    NotStarted,
}

#[derive(Debug)]
pub struct WorkloadResult {
    pub workload: String,
    pub outcome: WorkloadOutcome,
    pub error: Option<String>,
    /// The workload's curve, if it is complete.
    pub curve: Option<Curve>,
}

impl WorkloadResult {
    pub fn is_complete(&self) -> bool {
        self.curve.is_some()
    }
}

pub struct Campaign<'a> {
    plan: &'a CollectPlan,
    runner: ProcessRunner,
    /// There is one collection for each of the plan's workloads.
    collections: Vec<Collection>,
    store: &'a mut dyn CurveStore,
    cool_down: Duration,
    pub platform: Platform,
    first_temp_c: Option<f64>,
    has_run: bool,
}

impl<'a> Campaign<'a> {
    pub fn open(
        plan: &'a CollectPlan,
        mut runner: ProcessRunner,
        mut collections: Vec<Collection>,
        store: &'a mut dyn CurveStore,
        cool_down: Duration,
    ) -> Result<Self> {
        let platform = runner.capabilities()?.platform;
        let mut rows = store.open(&platform.rails)?;
        rows.retain(|row| row.platform == platform);
        collections.iter_mut().for_each(|collection| rename_if_changed(collection, &rows));
        let first_temp_c = runner.status()?.temp_c;
        Ok(Self {
            plan,
            runner,
            collections,
            store,
            cool_down,
            platform,
            first_temp_c,
            has_run: false,
        })
    }

    /// Gives what became of each workload, even if an error stopped the campaign.
    pub fn run(&mut self) -> (Vec<WorkloadResult>, Result<()>) {
        let mut results =
            Vec::from_iter(self.plan.workloads.iter().map(|workload| WorkloadResult {
                workload: workload.name.0.clone(),
                outcome: WorkloadOutcome::NotStarted,
                error: None,
                curve: None,
            }));
        let finished = self.measure_all(&mut results);
        (results, finished)
    }

    /// An error is one that every later workload would meet too.
    fn measure_all(&mut self, entries: &mut [WorkloadResult]) -> Result<()> {
        let workloads = &self.plan.workloads;
        // All are looked up first, so that the table of an interrupted plan counts them.
        for (index, entry) in entries.iter_mut().enumerate() {
            entry.curve = self.complete_curve(index)?;
            if entry.is_complete() {
                entry.outcome = WorkloadOutcome::AlreadyThere;
            }
        }
        for (index, entry) in entries.iter_mut().enumerate() {
            if !entry.is_complete() {
                self.cool_down()?;
                let number = index + 1;
                let name = &entry.workload;
                log::info!("workload {number} of {}: {name}", workloads.len());
                self.measure(index, entry)?;
            }
        }
        Ok(())
    }

    /// Also finds out whether the board and the dataset can still be used.
    fn complete_curve(&mut self, index: usize) -> Result<Option<Curve>> {
        let capabilities = self.runner.capabilities()?;
        ensure!(
            capabilities.platform == self.platform,
            "the board became {}, and a list's curves should compare; run it again",
            capabilities.platform.describe()
        );
        super::complete_curve(&capabilities, &self.collections[index], self.store)
    }

    fn measure(&mut self, index: usize, entry: &mut WorkloadResult) -> Result<()> {
        self.runner.words = self.plan.command_of(&self.plan.workloads[index]);
        let ends_jobs = self.runner.options.keeps_before.is_some();
        let mut runner =
            Unattended { runner: &mut self.runner, timeout: self.plan.timeout, ends_jobs };
        let collected = super::collect(&mut runner, &self.collections[index], self.store);
        match collected.and_then(|collected| collected.afterwards.map_or(Ok(()), Err)) {
            Ok(()) => entry.outcome = WorkloadOutcome::Disturbed,
            Err(error) if error.is::<Interrupted>() => {
                entry.outcome = WorkloadOutcome::Interrupted;
                return Err(error);
            }
            Err(error) => {
                (entry.outcome, entry.error) =
                    (WorkloadOutcome::Failed, Some(format!("{error:#}")));
                if error.is::<SpawnError>() {
                    return Err(error);
                }
                log::warn!("{} failed: {error:#}", entry.workload);
            }
        }
        entry.curve = self.complete_curve(index)?;
        if entry.is_complete() {
            entry.outcome = WorkloadOutcome::Measured;
        }
        Ok(())
    }

    fn cool_down(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.has_run, true) {
            super::cool(&mut self.runner, self.first_temp_c, self.cool_down)?;
        }
        Ok(())
    }
}

/// Rows of one name become one curve, so a workload whose command has changed needs another name.
fn rename_if_changed(collection: &mut Collection, rows: &[Row]) {
    let Collection { workload, command_id: Some(own), .. } = collection else { return };
    let mut namesakes = rows.iter().filter(|row| row.workload == *workload);
    if namesakes.any(|row| row.command_id.as_ref().is_some_and(|id| id != own)) {
        let name = format!("{workload}/{own}");
        log::info!(
            "the command or the script of {workload} has changed since it was first measured, so \
             its curve is now named {name}; the older rows stay"
        );
        *workload = name;
    }
}
