//! The findings about the service, the config and what this user may do.

use jetgov_daemon::text::counted;

use super::Severity::{Failure, Note, Warning};
use super::{Barrier, Facts, Finding, ServiceState};

const START: &str = "start the service (sudo systemctl enable --now jetgov)";

pub fn findings(facts: &Facts) -> Vec<Finding> {
    config(facts).into_iter().chain([service(facts)]).chain(permissions(facts)).collect()
}

fn config(facts: &Facts) -> Option<Finding> {
    let (level, effect) = match facts.service {
        ServiceState::Absent => (Failure, "until then jobs run ungoverned"),
        _ => (Warning, "the service keeps the config that it has, but would not start again"),
    };
    // The parser's message quotes the file, so it can't be cut into cause and remedy.
    Some(Finding {
        check: "config",
        level,
        message: facts.config.as_ref().err()?.clone(),
        remedy: Some(format!("correct it until `jetgov govern --check` passes; {effect}")),
    })
}

fn service(facts: &Facts) -> Finding {
    let (level, text) = match (facts.service, &facts.status) {
        (ServiceState::Answers, Ok(status)) => {
            return Finding::ok("service", format!("running, {}", counted(status.jobs, "job")));
        }
        (ServiceState::Answers | ServiceState::Denied, _) => {
            return Finding::ok("service", "has a socket");
        }
        (ServiceState::Absent, _) => (
            Note,
            format!("not running, so jetgov needs sudo and governs one job at a time; {START}"),
        ),
        (ServiceState::Silent, _) => (
            Failure,
            "it does not answer; see `systemctl status jetgov`, and restart it".to_owned(),
        ),
    };
    Finding::new("service", level, text)
}

fn permissions(facts: &Facts) -> Option<Finding> {
    const CHECK: &str = "permissions";
    let text = match (facts.service, &facts.barrier) {
        (ServiceState::Answers, _) => {
            return Some(Finding::ok(CHECK, "this user may use the service"));
        }
        (ServiceState::Denied, _) => {
            "this user may not use the service's socket; join its group (sudo \
            adduser $USER jetgov) and log in again"
                .to_owned()
        }
        (ServiceState::Silent, _) => return None,
        (ServiceState::Absent, _) if facts.status.is_err() => return None,
        (ServiceState::Absent, None) => {
            return Some(Finding::ok(CHECK, "this user may set the clock"));
        }
        (ServiceState::Absent, Some(Barrier::Denied(path))) => {
            format!("this user may not write {path}; {START} or use sudo")
        }
        (ServiceState::Absent, Some(Barrier::ReadOnly(path))) => format!(
            "{path} is mounted read-only; run jetgov on the host, or mount the service's \
             /run/jetgov into the container"
        ),
    };
    Some(Finding::new(CHECK, Failure, text))
}
