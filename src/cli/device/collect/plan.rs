//! `jetgov collect --plan`: one workload after another, with nobody watching.

use std::path::{self, Path};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::plan_file::{CollectPlan, PlannedWorkload};
use super::tally::{self, WorkloadOutcome, WorkloadResult};
use super::unattended::Unattended;
use super::{CollectArgs, Dataset};
use crate::cli::{Global, device, output};
use crate::dataset::Platform;
use crate::measure;
use crate::report::curve::CurveSummary;
use crate::service::linux::{ProcessRunner, SpawnError};
use crate::service::{Interrupted, JobRunner};

struct Campaign<'a> {
    args: &'a CollectArgs,
    plan: &'a CollectPlan,
    live: ProcessRunner,
    dataset: Dataset<'a>,
    platform: Platform,
    first_temp_c: Option<f64>,
    has_run: bool,
}

pub fn execute(file: &Path, args: &CollectArgs, global: &Global) -> Result<ExitCode> {
    let plan = CollectPlan::load(file)?;
    // Paths on the command line are the shell's, and those in the plan are the plan's.
    let out = path::absolute(&args.out)?;
    let global =
        &Global { root: path::absolute(&global.root)?, gpu: global.gpu.clone(), json: global.json };
    enter_folder_of(file)?;

    let mut live = device::live(&plan.command_of(&plan.workloads[0]), global)?;
    let (platform, first_temp_c) = (live.capabilities()?.platform, live.status()?.temp_c);
    let dataset = Dataset::at(&out);
    let mut campaign =
        Campaign { args, plan: &plan, live, dataset, platform, first_temp_c, has_run: false };
    let mut entries = Vec::from_iter(plan.workloads.iter().map(|workload| WorkloadResult {
        workload: workload.name.0.clone(),
        outcome: WorkloadOutcome::NotStarted,
        error: None,
        curve: None,
    }));
    let finished = campaign.run(&mut entries);

    let complete = entries.iter().all(WorkloadResult::is_complete);
    let document = json!({ "complete": complete, "workloads": entries });
    let printed = output::result(global, &document, || tally::text(&entries, &campaign.platform));
    finished.and(printed)?;
    Ok(if complete { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// A plan that comes through a pipe has no folder, and stays in the shell's.
fn enter_folder_of(file: &Path) -> Result<()> {
    let file = file.canonicalize().ok().filter(|file| file.is_file());
    let Some(folder) = file.as_deref().and_then(Path::parent) else { return Ok(()) };
    std::env::set_current_dir(folder)
        .with_context(|| format!("cannot enter {}; check its permissions", folder.display()))
}

impl Campaign<'_> {
    /// An error is one that every later workload would meet too.
    fn run(&mut self, entries: &mut [WorkloadResult]) -> Result<()> {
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
                let (number, name) = (index + 1, &entry.workload);
                output::note(format_args!("workload {number} of {}: {name}", workloads.len()));
                self.measure(workload, entry)?;
            }
        }
        Ok(())
    }

    /// Also finds out whether the board and the dataset can still be used.
    fn complete_curve(&mut self, workload: &PlannedWorkload) -> Result<Option<CurveSummary>> {
        let capabilities = self.live.capabilities()?;
        ensure!(
            capabilities.platform == self.platform,
            "the board became {}, and a plan's curves should compare; run it again",
            capabilities.platform
        );
        let collection = self.args.collection(workload.name.0.clone(), &workload.job());
        let curve = measure::complete_curve(&capabilities, &collection, &mut self.dataset)?;
        Ok(curve.as_ref().map(CurveSummary::of))
    }

    fn measure(&mut self, workload: &PlannedWorkload, entry: &mut WorkloadResult) -> Result<()> {
        self.live.command.words = self.plan.command_of(workload);
        let collection = self.args.collection(workload.name.0.clone(), &workload.job());
        let mut runner = Unattended { runner: &mut self.live, timeout: self.plan.timeout };
        match measure::collect(&mut runner, &collection, &mut self.dataset, output::VOICE) {
            Ok(_) => entry.outcome = WorkloadOutcome::Disturbed,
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
                output::warn(format_args!("{} failed: {error:#}", entry.workload));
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
            measure::cool(
                &mut self.live,
                self.first_temp_c,
                self.args.timing.cool_down,
                output::VOICE,
            )?;
        }
        Ok(())
    }
}
