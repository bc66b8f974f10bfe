//! `jetgov collect --plan`: one workload after another, with nobody watching.

use std::path::{self, Path};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::plan_file::{Plan, Workload};
use super::tally::{self, Entry, Outcome};
use super::unattended::Unattended;
use super::{Args, Dataset};
use crate::cli::{Global, device, output};
use crate::dataset::Platform;
use crate::measure;
use crate::report::curve::Summary;
use crate::service::linux::{Live, SpawnError};
use crate::service::{Host, Interrupted};

struct Campaign<'a> {
    args: &'a Args,
    plan: &'a Plan,
    live: Live,
    dataset: Dataset<'a>,
    platform: Platform,
    first_temp_c: Option<f64>,
    has_run: bool,
}

pub fn execute(file: &Path, args: &Args, global: &Global) -> Result<ExitCode> {
    let plan = Plan::load(file)?;
    // Paths on the command line are the shell's, and those in the plan are the plan's.
    let out = path::absolute(&args.out)?;
    let global =
        &Global { root: path::absolute(&global.root)?, gpu: global.gpu.clone(), json: global.json };
    enter_folder_of(file)?;

    let mut live = device::live(&plan.command_of(&plan.workloads[0]), global)?;
    let (platform, first_temp_c) = (live.reach()?.platform, live.status()?.temp_c);
    let dataset = Dataset::at(&out);
    let mut campaign =
        Campaign { args, plan: &plan, live, dataset, platform, first_temp_c, has_run: false };
    let mut entries = Vec::from_iter(plan.workloads.iter().map(|workload| Entry {
        workload: workload.name.0.clone(),
        outcome: Outcome::NotStarted,
        error: None,
        curve: None,
    }));
    let finished = campaign.run(&mut entries);

    let complete = entries.iter().all(Entry::is_complete);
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
    fn run(&mut self, entries: &mut [Entry]) -> Result<()> {
        let workloads = &self.plan.workloads;
        // All are looked up first, so that the table of an interrupted plan counts them.
        for (workload, entry) in workloads.iter().zip(&mut *entries) {
            entry.curve = self.complete_curve(workload)?;
            if entry.is_complete() {
                entry.outcome = Outcome::AlreadyThere;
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
    fn complete_curve(&mut self, workload: &Workload) -> Result<Option<Summary>> {
        let reach = self.live.reach()?;
        ensure!(
            reach.platform == self.platform,
            "the board became {}, and a plan's curves should compare; run it again",
            reach.platform
        );
        let collection = self.args.collection(workload.name.0.clone(), &workload.job());
        let curve = measure::complete_curve(&reach, &collection, &mut self.dataset)?;
        Ok(curve.as_ref().map(Summary::of))
    }

    fn measure(&mut self, workload: &Workload, entry: &mut Entry) -> Result<()> {
        self.live.command.words = self.plan.command_of(workload);
        let collection = self.args.collection(workload.name.0.clone(), &workload.job());
        let mut host = Unattended { host: &mut self.live, timeout: self.plan.timeout };
        match measure::collect(&mut host, &collection, &mut self.dataset, output::VOICE) {
            Ok(_) => entry.outcome = Outcome::Disturbed,
            Err(error) if error.is::<Interrupted>() => {
                entry.outcome = Outcome::Interrupted;
                return Err(error);
            }
            Err(error) => {
                (entry.outcome, entry.error) = (Outcome::Failed, Some(format!("{error:#}")));
                if error.is::<SpawnError>() {
                    return Err(error);
                }
                output::warn(format_args!("{} failed: {error:#}", entry.workload));
            }
        }
        entry.curve = self.complete_curve(workload)?;
        if entry.is_complete() {
            entry.outcome = Outcome::Measured;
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
