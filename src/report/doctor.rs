//! `doctor`'s findings.

use jetgov_daemon::text::counted;

use super::table::wrapped;
use crate::doctor::{Finding, Severity, works};

pub(crate) fn text(findings: &[Finding]) -> String {
    const MARGIN: usize = 20;
    let hanging = |text: &str| {
        let lines = Vec::from_iter(text.lines().map(wrapped));
        lines.join("\n").replace('\n', &format!("\n{:MARGIN$}", ""))
    };
    let mut text = String::new();
    for Finding { check, level, message, remedy } in findings {
        let level = match level {
            Severity::Ok => "ok",
            Severity::Note => "note",
            Severity::Warning => "WARN",
            Severity::Failure => "FAIL",
        };
        text += &format!("{:MARGIN$}{}\n", format!("{level:6}{check}"), hanging(message));
        if let Some(remedy) = remedy {
            text += &format!("{:>MARGIN$}{}\n", "→ ", hanging(remedy));
        }
    }
    let warnings = findings.iter().filter(|finding| finding.level == Severity::Warning).count();
    text + &match (works(findings), warnings) {
        (false, _) => "\njetgov can't work here until what failed is mended.".to_owned(),
        (true, 0) => "\njetgov can work here.".to_owned(),
        (true, _) => format!("\njetgov can work here, with {}.", counted(warnings, "warning")),
    }
}
