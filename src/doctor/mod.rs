//! Whether jetgov will work on a board: facts in, findings out.

mod access;
mod board;
pub mod self_test;

use serde::Serialize;

use crate::board::PowerMode;
use crate::policy::Options;
use crate::report::table::wrapped;
use crate::service::Status;
use crate::text::counted;

/// All that the findings rest on. An error is worded "cause; remedy".
pub struct Facts {
    /// From the service if that answers, and else from the board.
    pub status: Result<Status, String>,
    pub power_mode: Option<PowerMode>,
    pub cpu_pinned: bool,
    pub jtop_runs: bool,
    /// No process holds the clock's lock, as far as this user can tell.
    pub owner_is_gone: bool,
    pub service: Service,
    /// What this user, without the service, would have to write and may not.
    pub barrier: Option<Barrier>,
    pub config: Result<Options, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Answers,
    Absent,
    /// It holds its socket, and says nothing.
    Silent,
    Denied,
}

pub enum Barrier {
    Denied(String),
    ReadOnly(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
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
    pub level: Level,
    pub message: String,
    /// `None` only where all is well.
    pub remedy: Option<String>,
}

impl Finding {
    fn ok(check: &'static str, message: impl Into<String>) -> Self {
        Self { check, level: Level::Ok, message: message.into(), remedy: None }
    }

    /// `text` is worded "cause; remedy", as errors are.
    fn new(check: &'static str, level: Level, text: impl AsRef<str>) -> Self {
        const REPORT: &str = "report this, with `jetgov doctor --snapshot DIR`";
        let (message, remedy) = text.as_ref().split_once("; ").unwrap_or((text.as_ref(), REPORT));
        Self { check, level, message: message.to_owned(), remedy: Some(remedy.to_owned()) }
    }
}

pub fn examine(facts: &Facts) -> Vec<Finding> {
    let mut findings = match &facts.status {
        Ok(status) => board::findings(status, facts),
        Err(error) => vec![Finding::new("node", Level::Failure, error)],
    };
    findings.extend(access::findings(facts));
    findings
}

pub fn works(findings: &[Finding]) -> bool {
    findings.iter().all(|finding| finding.level != Level::Failure)
}

pub fn text(findings: &[Finding]) -> String {
    const MARGIN: usize = 20;
    let hanging = |text: &str| {
        let lines = Vec::from_iter(text.lines().map(wrapped));
        lines.join("\n").replace('\n', &format!("\n{:MARGIN$}", ""))
    };
    let mut text = String::new();
    for Finding { check, level, message, remedy } in findings {
        let level = match level {
            Level::Ok => "ok",
            Level::Note => "note",
            Level::Warning => "WARN",
            Level::Failure => "FAIL",
        };
        text += &format!("{:MARGIN$}{}\n", format!("{level:6}{check}"), hanging(message));
        if let Some(remedy) = remedy {
            text += &format!("{:>MARGIN$}{}\n", "→ ", hanging(remedy));
        }
    }
    let warnings = findings.iter().filter(|finding| finding.level == Level::Warning).count();
    text + &match (works(findings), warnings) {
        (false, _) => "\njetgov can't work here until what failed is mended.".to_owned(),
        (true, 0) => "\njetgov can work here.".to_owned(),
        (true, _) => format!("\njetgov can work here, with {}.", counted(warnings, "warning")),
    }
}
