//! Whether jetgov will work on a board: facts in, findings out.

mod access;
pub mod assumptions;
mod board;
pub mod estimates;
#[cfg(target_os = "linux")]
pub mod facts;
mod missing;
pub mod self_test;
pub mod trace;
pub mod under_load;

use jetgov_core::governor::Options;
use jetgov_core::types::Quirk;
use jetgov_daemon::board::PowerMode;
use jetgov_daemon::status::Status;
use serde::Serialize;

/// All that the findings rest on. An error is worded "cause; remedy".
pub struct Facts {
    /// The status comes from the service if that answers, and else from the board.
    pub status: Result<Status, String>,
    pub power_mode: Option<PowerMode>,
    pub quirks: Vec<Quirk>,
    pub cpu_pinned: bool,
    pub jtop_runs: bool,
    /// No process holds the clock's lock, as far as this user can tell.
    pub owner_is_gone: bool,
    pub service: ServiceState,
    /// What this user, without the service, would have to write and may not.
    pub barrier: Option<Barrier>,
    pub config: Result<Options, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServiceState {
    Answers,
    Absent,
    /// The service holds its socket, and says nothing.
    Silent,
    Denied,
}

pub enum Barrier {
    Denied(String),
    ReadOnly(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Ok,
    /// Worth knowing, and often meant to be so.
    Note,
    /// jetgov works, but less well or not for every command.
    Warning,
    /// jetgov can't govern a job of this user.
    Failure,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub level: Severity,
    pub message: String,
    /// `None` only where all is well.
    pub remedy: Option<String>,
}

impl Finding {
    fn ok(check: &'static str, message: impl Into<String>) -> Self {
        Self { check, level: Severity::Ok, message: message.into(), remedy: None }
    }

    /// `text` is worded "cause; remedy", as errors are.
    fn new(check: &'static str, level: Severity, text: impl AsRef<str>) -> Self {
        const REPORT: &str = "report this, with `jetgov doctor --snapshot DIR`";
        let (message, remedy) = text.as_ref().split_once("; ").unwrap_or((text.as_ref(), REPORT));
        Self { check, level, message: message.to_owned(), remedy: Some(remedy.to_owned()) }
    }
}

pub fn examine(facts: &Facts) -> Vec<Finding> {
    let mut findings = match &facts.status {
        Ok(status) => board::findings(status, facts),
        Err(error) => vec![Finding::new("node", Severity::Failure, error)],
    };
    findings.extend(access::findings(facts));
    findings
}

pub fn works(findings: &[Finding]) -> bool {
    findings.iter().all(|finding| finding.level != Severity::Failure)
}
