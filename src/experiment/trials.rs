//! A live comparison of each workload of a list, with nobody watching.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use jetgov_core::governor::Options;
use jetgov_core::types::Job;
use jetgov_daemon::files;
use serde::{Deserialize, Serialize};

use super::RowStore;
use super::plan_file::CollectPlan;
use super::trial::{self, TrialOptions, TrialRun};
use super::unattended::Unattended;
use crate::compare::live::LiveComparison;
use crate::job::{Interrupted, JobRunner, command_id, command_name};

const FORMAT: u32 = 1;
const MOST_BYTES: u64 = 256 << 20;

#[derive(Debug, Serialize)]
pub struct PlannedTrial {
    pub workload: String,
    /// A workload with neither this nor an error was not started.
    pub comparison: Option<LiveComparison>,
    pub error: Option<String>,
}

impl PlannedTrial {
    pub fn is_complete(&self) -> bool {
        self.comparison.as_ref().is_some_and(|trial| trial.marks.is_empty())
    }
}

/// Gives what became of each workload, even if an interrupt stopped the list. Each finished run is added
/// to the file `log`, and those that it has already are not made again.
pub fn run<R: JobRunner>(
    plan: &CollectPlan,
    terms: &TrialOptions,
    log: &Path,
    runner: impl Fn(&[OsString]) -> Result<R>,
) -> Result<(Vec<PlannedTrial>, Result<()>)> {
    let text = if log.exists() { files::read_text(log, MOST_BYTES)? } else { String::new() };
    let earlier = parse(&text).with_context(|| {
        format!("{} is no record of a comparison's runs; name a new file with --out", log.display())
    })?;
    let mut file = (File::options().append(true).create(true).open(log))
        .with_context(|| format!("cannot write {}; name another file with --out", log.display()))?;
    if !text.is_empty() && !text.ends_with('\n') {
        file.write_all(b"\n")?;
    }
    let first_temp_c = runner(&[])?.status()?.temp_c;
    let (mut results, mut stopped, mut has_run) = (Vec::new(), Ok(()), false);
    for (index, workload) in plan.workloads.iter().enumerate() {
        let name = workload.name.0.clone();
        let mut result = PlannedTrial { workload: name.clone(), comparison: None, error: None };
        if stopped.is_ok() {
            log::info!("workload {} of {}: {name}", index + 1, plan.workloads.len());
            let command = plan.command_of(workload);
            let stated = Job { command: Some(command_name(&command)), ..workload.job() };
            let terms = TrialOptions { flags: terms.flags.clone().or(&stated), ..terms.clone() };
            let key = key(&command, &terms)?;
            let mut store = RunLog {
                file: &mut file,
                earlier: &earlier,
                workload: name,
                key,
                has_grown: false,
            };
            let compared = runner(&command).and_then(|mut runner| {
                if has_run {
                    super::cool(&mut runner, first_temp_c, terms.cool_down)?;
                }
                let mut runner =
                    Unattended { runner: &mut runner, timeout: plan.timeout, ends_jobs: true };
                trial::resume(&mut runner, &terms, &mut store)
            });
            has_run = store.has_grown;
            match compared {
                Ok(comparison) => result.comparison = Some(comparison),
                Err(error) => {
                    result.error = Some(format!("{error:#}"));
                    match error.is::<Interrupted>() {
                        true => stopped = Err(error),
                        false => log::warn!("{} failed: {error:#}", result.workload),
                    }
                }
            }
        }
        results.push(result);
    }
    Ok((results, stopped))
}

/// Runs count as one comparison only if the command, its script, the way that its work is counted, the
/// tree and the goal are the same.
fn key(
    command: &[OsString],
    TrialOptions { options, fixed, flags, progress, .. }: &TrialOptions,
) -> Result<String> {
    let Options { refine, knobs, .. } = options;
    let terms = (options.tree().tree, options.goal(), refine, knobs, fixed, flags.features);
    let mut words = [command, &[serde_json::to_string(&terms)?.into()]].concat();
    words.extend(progress.iter().map(|pattern| pattern.as_str().into()));
    Ok(command_id(&words))
}

#[derive(Serialize, Deserialize)]
struct Line {
    format: u32,
    workload: String,
    key: String,
    #[serde(flatten)]
    run: TrialRun,
}

/// A line that was torn by a power cut is passed over, and its run is made again.
fn parse(text: &str) -> Option<Vec<Line>> {
    let lines = Vec::from_iter(text.lines().filter_map(|line| serde_json::from_str(line).ok()));
    let is_torn = |line: &str| line.starts_with(r#"{"format":1,"workload""#);
    (!lines.is_empty() || text.lines().all(is_torn)).then_some(lines)
}

struct RunLog<'a> {
    file: &'a mut File,
    earlier: &'a [Line],
    workload: String,
    key: String,
    has_grown: bool,
}

impl RowStore<TrialRun> for RunLog<'_> {
    fn open(&mut self, _: &[String]) -> Result<Vec<TrialRun>> {
        let is_own = |line: &&Line| {
            (line.format, &line.workload, &line.key) == (FORMAT, &self.workload, &self.key)
        };
        Ok(self.earlier.iter().filter(is_own).map(|line| line.run.clone()).collect())
    }

    fn keep(&mut self, run: &TrialRun) -> Result<()> {
        let line = Line {
            format: FORMAT,
            workload: self.workload.clone(),
            key: self.key.clone(),
            run: run.clone(),
        };
        let text = serde_json::to_string(&line)? + "\n";
        self.has_grown = true;
        (self.file.write_all(text.as_bytes()).and_then(|()| self.file.sync_data()))
            .context("cannot record the run; check the disk")
    }
}
