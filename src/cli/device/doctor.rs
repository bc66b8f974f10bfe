//! `jetgov doctor`.

mod snapshot;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use jetgov_daemon::flags::Global;
use serde::Serialize;

use crate::cli::output;
use crate::doctor::self_test::Probe;
use crate::doctor::{self, Finding, facts};
use crate::experiment::self_test;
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
    /// Instead, save the board's system files in a new folder, as a tree that --root opens
    #[arg(long, value_name = "DIR", conflicts_with = "self_test")]
    snapshot: Option<PathBuf>,
}

#[derive(Serialize)]
struct DoctorDocument<'a> {
    works: bool,
    findings: &'a [Finding],
    self_test: Option<Vec<Probe>>,
}

pub fn execute(args: &DoctorArgs, global: &Global) -> Result<ExitCode> {
    if let Some(folder) = &args.snapshot {
        return snapshot::save(folder, global).map(|()| ExitCode::SUCCESS);
    }
    let selector = global.selector();
    let mut findings = doctor::examine(&facts::gather(&selector));
    let mut self_test = None;
    if args.self_test && doctor::works(&findings) {
        self_test = Some(self_test::run(&selector, &mut findings)?);
    } else if args.self_test {
        log::warn!("the self-test was not run; first mend what failed");
    }
    let works = doctor::works(&findings);
    let document = DoctorDocument { works, findings: &findings, self_test };
    output::result(global, &document, || report::doctor::text(&findings))?;
    Ok(if works { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
