//! `jetgov collect --plan`: one workload after another, with nobody watching.

use std::path::{self, Path};
use std::process::ExitCode;

use anyhow::Result;
use jetgov_core::types::Job;
use jetgov_daemon::global::Global;

use super::{CollectArgs, Dataset};
use crate::cli::output;
use crate::experiment::Collection;
use crate::experiment::campaign::{Campaign, WorkloadResult};
use crate::experiment::plan_file::{CollectPlan, PlannedWorkload, enter_folder_of};
use crate::job::{command_id, command_name};
use crate::report;

pub fn execute(file: &Path, args: &CollectArgs, global: &Global) -> Result<ExitCode> {
    let plan = CollectPlan::load(file)?;
    // Paths on the command line are the shell's, and those in the plan are the plan's.
    let out = path::absolute(&args.out)?;
    let global = &Global { root: path::absolute(&global.root)?, ..global.clone() };
    enter_folder_of(file)?;

    let runner = args.runner(&[], global)?;
    let collection = |workload: &PlannedWorkload| {
        let command = plan.command_of(workload);
        let stated = Job { command: Some(command_name(&command)), ..workload.job() };
        let collection = args.collection(workload.name.0.clone(), &stated, global);
        Collection { command_id: Some(command_id(&command)), ..collection }
    };
    let collections = plan.workloads.iter().map(collection).collect();
    let mut dataset = Dataset::at(&out);
    let mut campaign =
        Campaign::open(&plan, runner, collections, &mut dataset, args.timing.cool_down)?;
    let (results, finished) = campaign.run();

    let document = report::campaign::document(&results);
    let text = || report::campaign::text(&results, &campaign.platform);
    finished.and(output::result(global, &document, text))?;
    let is_good = |result: &WorkloadResult| result.is_complete() && result.error.is_none();
    Ok(if results.iter().all(is_good) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
