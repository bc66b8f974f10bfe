//! Directs an ordinary governed run, and keeps what its summary needs.

use anyhow::{Result, ensure};

use super::Voice;
use crate::policy::{BudgetRecord, Choice, Notice, Order, Reach, Served, Verdict};
use crate::service::{Director, Steer};

pub struct Governed {
    order: Order,
    /// Fail rather than start the job ungoverned.
    strict: bool,
    voice: Voice,
    /// Held back until the first line, the clock, has been said.
    pub warnings: Vec<String>,
    pub choice: Option<Choice>,
    pub reach: Option<Reach>,
    pub was_lost: bool,
    pub verdict: Option<Verdict>,
    pub served: Option<Served>,
    pub budget: Option<BudgetRecord>,
}

impl Governed {
    pub fn new(order: Order, strict: bool, voice: Voice) -> Self {
        Self {
            order,
            strict,
            voice,
            warnings: Vec::new(),
            choice: None,
            reach: None,
            was_lost: false,
            verdict: None,
            served: None,
            budget: None,
        }
    }
}

impl Director for Governed {
    fn order(&self) -> Order {
        self.order.clone()
    }

    fn on_notice(&mut self, notice: Notice) -> Result<Steer> {
        match notice {
            Notice::Chose(choice) => {
                (self.voice.note)(&choice.to_string());
                self.choice = Some(choice);
            }
            Notice::Ready(reach) => self.reach = Some(*reach),
            Notice::Lost(loss) => {
                ensure!(!self.strict || self.reach.is_some(), loss.message);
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
        Ok(Steer::CarryOn)
    }
}
