//! Sums a job up: once when its lease closes, and for the history after each period of serving.

use super::Lease;
use crate::governor::Shared;
use crate::outcome::{BudgetRecord, HistoryRecord, JobKind, Notice, RunSummary};
use crate::policy::Serving;
use crate::search::Event;
use crate::types::Platform;

impl Lease {
    /// Gives the lease's last notices, which end with its summary.
    pub fn close(
        mut self,
        budget: Option<BudgetRecord>,
        platform: &Platform,
        shared: &Shared,
    ) -> Vec<Notice> {
        self.tell(Event::End, shared);
        let mut summary = RunSummary { budget, ..self.summary_so_far(platform, shared) };
        self.for_each_policy(shared, |policy, view, _| policy.summarize(view, &mut summary));
        // A run's ledger is of the whole board, so its saving is shared as its energy is.
        if let (Some(share), Some(Ok(claim))) = (summary.totals.share, &mut summary.against_stock)
            && self.kind() == JobKind::Run
        {
            claim.saved_j.0 *= share;
        }
        summary.record = self.history_record(&summary, platform);
        self.notices.push(Notice::Closed(Box::new(summary)));
        self.notices
    }

    /// Tells the history of a server's latest requests, which it served on `platform`.
    pub fn end_period(&mut self, platform: &Platform, shared: &Shared) {
        if self.kind() == JobKind::Serving && self.energy_share.requests() > 0 {
            let record = self.history_record(&self.summary_so_far(platform, shared), platform);
            self.notices.extend(record.map(|record| Notice::Recorded(Box::new(record))));
        }
    }

    fn summary_so_far(&self, platform: &Platform, shared: &Shared) -> RunSummary {
        let end = shared.meter.snapshot(shared.now, self.progress.work, Vec::new());
        let mut totals = end.since(&self.opened, &platform.rails);
        totals.base_power_w = self.terms.aims.goal.base_power_w;
        self.energy_share.share_out(&mut totals);
        let served = self.server().map(Serving::served);
        RunSummary { totals, rails: platform.rails.clone(), served, ..RunSummary::default() }
    }

    /// Gives None if no job ever ran under the lease.
    fn history_record(
        &mut self,
        summary: &RunSummary,
        platform: &Platform,
    ) -> Option<HistoryRecord> {
        let RunSummary { totals, served, choice, .. } = summary;
        let choice = choice.as_ref().or(self.told.choice.as_ref());
        let claim = match served {
            Some(served) if self.kind() == JobKind::Serving => served.against_stock,
            _ => summary.claim(),
        };
        let whole = HistoryRecord {
            command: self.process.as_ref()?.name.clone(),
            kind: self.kind(),
            labels: self.job.labels.clone(),
            features: self.job.features,
            platform: platform.clone(),
            setting: choice.map(|choice| choice.setting).unwrap_or_default(),
            time_s: totals.time_s,
            energy_j: totals.whole_energy(),
            base_power_w: totals.base_power_w,
            steps: (totals.steps > 0).then_some(totals.steps),
            requests: None,
            // `run` claims nothing for a job that was ungoverned for a while, so neither does this.
            against_stock: claim.filter(|_| !self.was_lost),
        };
        if whole.kind == JobKind::Serving {
            self.energy_share.end_period(whole)
        } else {
            Some(whole)
        }
    }
}
