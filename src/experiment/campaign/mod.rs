//! Measures one workload after another, with nobody watching.

mod plan_file;
mod unattended;

use std::time::Duration;

use anyhow::{Result, ensure};
use jetgov_core::capabilities::Platform;
use jetgov_daemon::words::Words;
use serde::Serialize;

pub use self::plan_file::{CollectPlan, PlannedWorkload, label};
use self::unattended::Unattended;
use super::{Collection, CurveStore};
use crate::dataset::Curve;
use crate::job::linux::{ProcessRunner, SpawnError};
use crate::job::{Interrupted, JobRunner, command_name};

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
    /// Only a complete one.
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
    collection: &'a dyn Fn(&PlannedWorkload) -> Collection,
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
        collection: &'a dyn Fn(&PlannedWorkload) -> Collection,
        store: &'a mut dyn CurveStore,
        cool_down: Duration,
    ) -> Result<Self> {
        let platform = runner.capabilities()?.platform;
        let first_temp_c = runner.status()?.temp_c;
        Ok(Self {
            plan,
            runner,
            collection,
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
        for (workload, entry) in workloads.iter().zip(&mut *entries) {
            entry.curve = self.complete_curve(workload)?;
            if entry.is_complete() {
                entry.outcome = WorkloadOutcome::AlreadyThere;
            }
        }
        for (index, (workload, entry)) in workloads.iter().zip(entries).enumerate() {
            if !entry.is_complete() {
                self.cool_down()?;
                let number = index + 1;
                let name = &entry.workload;
                log::info!("workload {number} of {}: {name}", workloads.len());
                self.measure(workload, entry)?;
            }
        }
        Ok(())
    }

    /// Also finds out whether the board and the dataset can still be used.
    fn complete_curve(&mut self, workload: &PlannedWorkload) -> Result<Option<Curve>> {
        let capabilities = self.runner.capabilities()?;
        ensure!(
            capabilities.platform == self.platform,
            "the board became {}, and a list's curves should compare; run it again",
            capabilities.platform.words()
        );
        let collection = (self.collection)(workload);
        super::complete_curve(&capabilities, &collection, self.store)
    }

    fn measure(&mut self, workload: &PlannedWorkload, entry: &mut WorkloadResult) -> Result<()> {
        self.runner.words = self.plan.command_of(workload);
        let mut collection = (self.collection)(workload);
        collection.flags.command = Some(command_name(&self.runner.words));
        let ends_jobs = self.runner.options.keeps_before.is_some();
        let mut runner =
            Unattended { runner: &mut self.runner, timeout: self.plan.timeout, ends_jobs };
        let collected = super::collect(&mut runner, &collection, self.store);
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
        entry.curve = self.complete_curve(workload)?;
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
