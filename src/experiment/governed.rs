//! An ordinary governed run, which logs what the governor says.

use std::time::Duration;

use anyhow::{Result, ensure};
use jetgov_core::governor::LeaseSpec;
use jetgov_core::outcome::Notice;
use jetgov_core::types::JobEvent;
use jetgov_daemon::words::Describe;

use crate::job::{Action, Experiment, log_notice};

/// A job with a server's target should have said that it is one by then.
const SILENT_SERVER_TIME: Duration = Duration::from_secs(5);

pub const HOW_TO_SERVE: &str = "for llama.cpp, Ollama or any HTTP server, use `jetgov proxy` \
    instead of `run`; in Python, put `@jetgov.request` on the handler";

pub struct Governed {
    spec: LeaseSpec,
    /// Fail rather than start the job ungoverned.
    strict: bool,
    was_ready: bool,
    awaits_server: bool,
}

impl Governed {
    pub fn new(spec: LeaseSpec, strict: bool) -> Self {
        let awaits_server =
            matches!(&spec, LeaseSpec::Govern { options, .. } if options.targets().is_any_set());
        Self { spec, strict, was_ready: false, awaits_server }
    }
}

impl Experiment for Governed {
    fn spec(&self) -> LeaseSpec {
        self.spec.clone()
    }

    fn on_job(&mut self, since_start: Duration, event: Option<&JobEvent>) -> Result<Action> {
        self.awaits_server &= !matches!(event, Some(JobEvent::Server(_)));
        if self.awaits_server && since_start >= SILENT_SERVER_TIME {
            self.awaits_server = false;
            log::warn!(
                "the job has reported no request so far, and without them a target has no effect; \
                 {HOW_TO_SERVE}"
            );
        }
        Ok(Action::CarryOn)
    }

    fn on_notice(&mut self, notice: Notice) -> Result<Action> {
        self.was_ready |= matches!(notice, Notice::Ready(_));
        let Notice::Lost(loss) = notice else {
            log_notice(&notice);
            return Ok(Action::CarryOn);
        };
        ensure!(!self.strict || self.was_ready, loss.describe());
        let what = match self.spec {
            LeaseSpec::Ungoverned { .. } if !loss.gave_way() => "the clock can't be set",
            _ if loss.gave_way() => "the job runs ungoverned for now",
            _ => "the job runs ungoverned",
        };
        log::warn!("{what}: {}", loss.describe());
        Ok(Action::CarryOn)
    }
}
