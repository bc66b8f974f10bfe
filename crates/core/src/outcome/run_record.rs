//! The record of one run, gathered from its lease's notices.

use super::{BudgetRecord, Choice, Note, Notice, Served, Statement, Verdict, Warning};
use crate::measure::Measurement;
use crate::types::Capabilities;

#[derive(Clone, Debug, Default)]
pub struct RunRecord {
    /// As they last were. None if the lease was never in force.
    pub capabilities: Option<Capabilities>,
    /// The lease was out of force for some of the run.
    pub was_lost: bool,
    /// The last one.
    pub choice: Option<Choice>,
    pub statement: Option<Statement>,
    pub verdict: Option<Verdict>,
    pub served: Option<Served>,
    pub budget: Option<BudgetRecord>,
    /// Those of module power, even where the lease was never in force.
    pub rails: Vec<String>,
    /// None unless one lease covered the whole run.
    pub totals: Option<Measurement>,
}

impl RunRecord {
    pub fn add(&mut self, notice: &Notice) {
        match notice {
            Notice::Ready(capabilities) => {
                self.rails.clone_from(&capabilities.platform.rails);
                self.capabilities = Some(*capabilities.clone());
            }
            Notice::Recorded(spell) => self.rails.clone_from(&spell.platform.rails),
            Notice::Lost(_) => self.was_lost = true,
            Notice::Chose(choice) => self.choice = Some(choice.clone()),
            Notice::Statement(statement) => {
                self.choice = statement.choice.clone().or(self.choice.take());
                self.statement = Some(*statement.clone());
            }
            Notice::Verdict(verdict) => self.verdict = Some(verdict.clone()),
            Notice::Served(served) => self.served = Some(*served.clone()),
            Notice::Note(Note::BudgetInForce(budget_w))
            | Notice::Warning(Warning::BudgetOff(budget_w)) => {
                self.budget.get_or_insert_default().budget_w = *budget_w;
            }
            Notice::Budget(part) => self.budget.get_or_insert_default().add(part),
            Notice::Closed(totals) => self.totals = Some(totals.clone()),
            _ => {}
        }
    }

    /// From the job's start to its end.
    pub fn was_governed(&self) -> bool {
        self.capabilities.is_some() && !self.was_lost
    }
}
