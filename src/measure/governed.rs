//! Directs an ordinary governed run, and keeps what its summary needs.

use anyhow::{Result, ensure};

use super::Voice;
use crate::policy::{BudgetRecord, Capabilities, Choice, LeaseSpec, Notice, Served, Verdict};
use crate::service::{Action, Experiment};

pub struct Governed {
    spec: LeaseSpec,
    /// Fail rather than start the job ungoverned.
    strict: bool,
    voice: Voice,
    /// Held back until the first line, the clock, has been said.
    pub warnings: Vec<String>,
    pub choice: Option<Choice>,
    pub capabilities: Option<Capabilities>,
    pub was_lost: bool,
    pub verdict: Option<Verdict>,
    pub served: Option<Served>,
    pub budget: Option<BudgetRecord>,
}

impl Governed {
    pub fn new(spec: LeaseSpec, strict: bool, voice: Voice) -> Self {
        Self {
            spec,
            strict,
            voice,
            warnings: Vec::new(),
            choice: None,
            capabilities: None,
            was_lost: false,
            verdict: None,
            served: None,
            budget: None,
        }
    }
}

impl Experiment for Governed {
    fn spec(&self) -> LeaseSpec {
        self.spec.clone()
    }

    fn on_notice(&mut self, notice: Notice) -> Result<Action> {
        match notice {
            Notice::Chose(choice) => {
                (self.voice.note)(&choice.to_string());
                self.choice = Some(choice);
            }
            Notice::Ready(capabilities) => self.capabilities = Some(*capabilities),
            Notice::Lost(loss) => {
                ensure!(!self.strict || self.capabilities.is_some(), loss.message);
                self.was_lost = true;
                let until = match loss.kind {
                    crate::policy::LossKind::Unavailable => "",
                    _ => " from here on, without any power budget or latency target",
                };
                self.warnings.push(format!("the job runs ungoverned{until}: {}", loss.message));
            }
            Notice::Note(note) => (self.voice.note)(&note),
            Notice::Warning(warning) => self.warnings.push(warning),
            Notice::Served(served) => self.served = Some(served),
            Notice::Verdict(verdict) => {
                let was_tried = verdict.saving_pct.is_some();
                (if was_tried { self.voice.note } else { self.voice.warn })(&verdict.to_string());
                self.verdict = Some(verdict);
            }
            Notice::Budget(record) => self.budget = Some(record),
            Notice::Measured(..) | Notice::Closed(_) => {}
        }
        self.warnings.drain(..).for_each(|warning| (self.voice.warn)(&warning));
        Ok(Action::CarryOn)
    }
}
