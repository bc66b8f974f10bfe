//! The record of one run, gathered from its lease's notices.

use super::{Choice, LimitRecord, Note, Notice, RunSummary, Served, Verdict, Warning};
use crate::measure::Measurement;
use crate::types::Capabilities;

#[derive(Clone, Debug, Default)]
pub struct RunRecord {
    /// What the board last offered. This is None if the lease was never in force.
    pub capabilities: Option<Capabilities>,
    /// The lease was out of force for some of the run.
    pub was_lost: bool,
    /// The last choice that was made for the job.
    pub choice: Option<Choice>,
    pub verdict: Option<Verdict>,
    /// How each limit held, over all the leases that the job had.
    pub limits: Vec<LimitRecord>,
    /// The rails of module power, which are known even where the lease was never in force.
    pub rails: Vec<String>,
    /// The summary of the job's last lease, which includes what the earlier ones had stored.
    pub summary: Option<RunSummary>,
}

impl RunRecord {
    pub fn add(&mut self, notice: &Notice) {
        match notice {
            Notice::Ready(capabilities) => {
                self.rails.clone_from(&capabilities.platform.rails);
                self.capabilities = Some(*capabilities.clone());
            }
            Notice::Lost(_) => self.was_lost = true,
            Notice::Chose(choice) => self.choice = Some(choice.clone()),
            Notice::Verdict(verdict) => self.verdict = Some(verdict.clone()),
            Notice::Note(Note::LimitsInForce(limits)) => {
                for limit in limits.each() {
                    LimitRecord::of(&mut self.limits, limit);
                }
            }
            Notice::Warning(Warning::LimitOff(limit)) => {
                LimitRecord::of(&mut self.limits, *limit);
            }
            Notice::Closed(summary) => {
                self.rails.clone_from(&summary.rails);
                for part in &summary.limits {
                    LimitRecord::of(&mut self.limits, part.limit).add(part);
                }
                if !summary.is_partial {
                    self.choice = summary.choice.clone().or(self.choice.take());
                    self.summary = Some(*summary.clone());
                }
            }
            _ => {}
        }
    }

    pub fn totals(&self) -> Option<&Measurement> {
        self.summary.as_ref().map(|summary| &summary.totals)
    }

    pub fn served(&self) -> Option<&Served> {
        self.summary.as_ref()?.served.as_ref()
    }

    /// Whether the job was governed from its start to its end.
    pub fn was_governed(&self) -> bool {
        self.capabilities.is_some() && !self.was_lost
    }
}
