//! `jetgov doctor`.

mod snapshot;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use jetgov_daemon::global::Global;
use serde::Serialize;

use self::snapshot::Saved;
use crate::cli::output;
use crate::doctor::assumptions::Assumptions;
use crate::doctor::self_test::Probe;
use crate::doctor::{self, Finding, facts};
use crate::experiment::self_test::{self, Load, SelfTest};
use crate::job::NotStarted;
use crate::job::linux::{JobCommand, JobOptions, ProcessRunner};
use crate::job::progress::ProgressPattern;
use crate::report;

/// Check whether jetgov will work here, with a remedy for each finding
///
/// Needs no root, and without --self-test changes nothing. Exits with 1 only if jetgov could not
/// govern a job of this user.
#[derive(Debug, clap::Args)]
pub struct DoctorArgs {
    /// Also pin each clock in turn, check it, and put the limits back
    #[arg(long)]
    self_test: bool,
    /// Save the board's system files in a new folder that --root opens, with the self-test's results
    #[arg(long, value_name = "DIR")]
    snapshot: Option<PathBuf>,
    /// Count steps in the load's output by this pattern's first group, such as 'step (\d+)'
    #[arg(long, value_name = "REGEX", requires = "command", allow_hyphen_values = true)]
    progress: Option<ProgressPattern>,
    /// The shortest stay at a clock under the load; lengthen it for a slow sensor [default: 3s]
    #[arg(long, value_name = "TIME", requires = "command", value_parser = window)]
    window: Option<Duration>,
    /// A load for --self-test, to measure the sensor, a switch and more in about a minute; it is then ended by signal
    #[arg(last = true, requires = "self_test", value_name = "CMD")]
    command: Vec<OsString>,
}

fn window(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let is_usable = (Duration::from_millis(200)..=Duration::from_secs(10)).contains(&time);
    is_usable.then_some(time).ok_or_else(|| "give a time from 200ms to 10s".to_owned())
}

#[derive(Serialize)]
struct DoctorDocument<'a> {
    works: bool,
    findings: &'a [Finding],
    #[serde(flatten)]
    results: Results<'a>,
    snapshot: Option<&'a Saved>,
}

/// What a snapshot keeps. The findings are left out, as their errors may name the owner's files.
#[derive(Clone, Copy, Serialize)]
struct Results<'a> {
    self_test: Option<&'a [Probe]>,
    under_load: Option<&'a Assumptions>,
}

pub fn execute(args: &DoctorArgs, global: &Global) -> Result<ExitCode> {
    if let Some(folder) = &args.snapshot {
        snapshot::check(folder, global)?;
        if !args.self_test {
            let saved = snapshot::save(folder, None, global)?;
            output::result(global, &saved, || saved.describe())?;
            return Ok(ExitCode::SUCCESS);
        }
    }
    let mut findings = doctor::examine(&facts::gather(&global.selector()));
    let mut tested = None;
    if args.self_test && doctor::works(&findings) {
        findings.append(&mut tested.insert(test(args, global)?).findings);
    } else if args.self_test {
        log::warn!("the self-test was not run; first mend what failed");
    }
    let results = Results {
        self_test: tested.as_ref().map(|it| it.probes.as_slice()),
        under_load: tested.as_ref().and_then(|it| it.under_load.as_ref()),
    };
    let kept = tested.is_some().then_some(results);
    // A snapshot that can't be saved must not take the results with it.
    let saved = args.snapshot.as_ref().map(|folder| snapshot::save(folder, kept, global));
    let snapshot = saved.as_ref().and_then(|saved| saved.as_ref().ok());
    let works = doctor::works(&findings);
    let document = DoctorDocument { works, findings: &findings, results, snapshot };
    output::result(global, &document, || {
        format!(
            "{}\n{}",
            report::doctor::text(&findings),
            snapshot.map(Saved::describe).unwrap_or_default()
        )
    })?;
    saved.transpose()?;
    Ok(if works { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn test(args: &DoctorArgs, global: &Global) -> Result<SelfTest> {
    let ProcessRunner { mut runtime, words, options } =
        super::runner(&args.command, args.progress.as_ref(), global)?;
    let mut load = None;
    if !words.is_empty() {
        let keeps_before = Some(SystemTime::now());
        let command = JobCommand { words, options: JobOptions { keeps_before, ..options } };
        let job = command.with_socket().map_err(NotStarted::into_error)?;
        load = Some(Load { job, window: args.window.unwrap_or(self_test::WINDOW) });
    }
    let tested = self_test::run(&mut runtime, load);
    if let Some(path) = &runtime.spared {
        log::warn!("the load was about to save over {path}, so it was ended");
    }
    tested
}
