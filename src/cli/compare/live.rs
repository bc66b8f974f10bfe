//! `jetgov compare` on this board: of one command, or of a workload list.

use std::path::{self, Path};
use std::process::ExitCode;

use anyhow::Result;
use jetgov_core::governor::Options;
use jetgov_core::model::Model;
use jetgov_core::types::{Job, Knob};
use jetgov_daemon::global::Global;
use serde_json::json;

use super::{CompareArgs, print};
use crate::cli::{device, output};
use crate::experiment::plan_file::{CollectPlan, enter_folder_of};
use crate::experiment::trial::{self, TrialOptions};
use crate::experiment::trials::{self, PlannedTrial};
use crate::job::{command_name, job_name};
use crate::report::recommendation::{Recommendation, quoted};
use crate::report::{self, figures};

pub fn command(args: &CompareArgs, in_use: Options, global: &Global) -> Result<ExitCode> {
    let mut terms = terms(args, in_use);
    terms.flags.command = Some(command_name(&args.command));
    let trial =
        trial::run(&mut device::runner(&args.command, args.progress.as_ref(), global)?, &terms)?;
    let command = Vec::from_iter(args.command.iter().map(quoted)).join(" ");
    let knobs = terms.options.knobs.as_deref().unwrap_or_default();
    let recommendation =
        Recommendation::of_trial(&trial, terms.options.goal(), knobs, &args.given(), &command);
    print(global, &trial, &recommendation, || report::trial::text(&trial))?;
    let name = job_name(&args.command, Path::is_file);
    args.write(
        || Ok(report::trial::page(&trial, &recommendation)),
        || figures::of_trials(&[(&name, &trial)]),
    )
}

pub fn list(file: &Path, args: &CompareArgs, in_use: Options, global: &Global) -> Result<ExitCode> {
    let plan = CollectPlan::load(file)?;
    // Paths on the command line are the shell's, and those in the list are the list's.
    let beside_shell = Path::new(file.file_name().unwrap_or_default()).with_extension("runs.jsonl");
    let log = path::absolute(args.out.as_ref().unwrap_or(&beside_shell))?;
    let [html, figures] = [&args.html, &args.figures].map(|it| it.as_ref().map(path::absolute));
    let args =
        &CompareArgs { html: html.transpose()?, figures: figures.transpose()?, ..args.clone() };
    let global = &Global { root: path::absolute(&global.root)?, ..global.clone() };
    enter_folder_of(file)?;

    let mut new_log = device::NewFile::at(&log);
    let runner = |words: &_| device::runner(words, args.progress.as_ref(), global);
    let run = trials::run(&plan, &terms(args, in_use), &log, runner);
    new_log.hand_over();
    let (results, finished) = run?;
    let is_complete = results.iter().all(PlannedTrial::is_complete);
    let document = json!({ "complete": is_complete, "workloads": results });
    output::result(global, &document, || report::trial::list_text(&results))?;
    finished?;
    let compared =
        results.iter().filter_map(|it| Some((it.workload.as_str(), it.comparison.as_ref()?)));
    let compared = Vec::from_iter(compared);
    if !compared.is_empty() {
        args.write(|| Ok(report::trial::list_page(&results)), || figures::of_trials(&compared))?;
    }
    Ok(if is_complete { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn terms(args: &CompareArgs, in_use: Options) -> TrialOptions {
    // The governor adds the config's limits and a server's targets by itself.
    let Options { model, fixed_hz, refine, objective, max_slowdown, knobs, base_power, .. } =
        in_use;
    let knobs = knobs.as_deref().map(Knob::besides_gpu);
    // Without a tree the service would give these runs the config's fixed clock too.
    let model = model.or_else(|| fixed_hz.map(|_| Model::shipped().into()));
    let options =
        Options { model, refine, objective, max_slowdown, knobs, base_power, ..Options::default() };
    TrialOptions {
        options,
        fixed: args.fixed.or(fixed_hz),
        flags: Job { features: args.features.features(), ..Job::default() },
        progress: args.progress.clone(),
        repeats: args.repeats,
        cool_down: args.cool_down,
    }
}
