//! Sums a job up from its ledger: once when its lease closes, and on the way for the history.

use super::Lease;
use super::events::Parts;
use crate::account::Charged;
use crate::governor::{LeaseSpec, Shared};
use crate::measure::{Boundary, Disturbance, Measurement};
use crate::outcome::{
    AgainstStock, Choice, HistoryRecord, Inferred, JobKind, LimitRecord, NoClaim, Notice,
    RunSummary, Served,
};
use crate::policy::Policy;
use crate::search::Event;
use crate::types::{Process, Quirk};

impl Lease {
    /// Gives the lease's last notices, which end with its summary.
    pub fn close(mut self, limits: Vec<LimitRecord>, shared: &Shared) -> Vec<Notice> {
        self.progress.pause();
        self.traffic.advance(shared.now.as_secs_f64());
        self.cut_short(Boundary::None, shared);
        self.tell(Event::End, shared);
        let mut summary = RunSummary {
            totals: self.totals(shared),
            rails: shared.rails().to_vec(),
            against_stock: self.claim(shared),
            served: self.served(shared),
            frames: self.inferred(),
            limits,
            ..RunSummary::default()
        };
        self.with_view(shared, |Parts { policy, serving, view, ledger, .. }| {
            let Some(view) = view else { return };
            policy.iter().for_each(|policy| policy.summarize(view, ledger, &mut summary));
            serving.iter().for_each(|serving| serving.summarize(view, ledger, &mut summary));
        });
        summary.record =
            self.history_record(summary.choice.as_ref().or(self.told.choice.as_ref()), shared);
        if let Some(earlier) = &self.earlier {
            summary.add_earlier(earlier);
        }
        self.notices.push(Notice::Closed(Box::new(summary)));
        self.notices
    }

    /// Tells the history of the latest requests or frames.
    pub fn end_period(&mut self, shared: &Shared) {
        if !self.kind().has_periods() || !self.periods.is_begun() {
            return;
        }
        let own = self.own_record(self.told.choice.as_ref(), shared);
        let own_saving_j = own.as_ref().and_then(HistoryRecord::saved_j);
        let record = own.map(|own| self.with_earlier(own));
        self.periods.turn(shared.now, self.charged(shared), own_saving_j.unwrap_or_default());
        self.earlier = None;
        self.notices.extend(record.map(|record| Notice::Recorded(Box::new(record))));
    }

    /// What the job has saved so far. A measurement claims nothing, and nor does a job that is only
    /// watched or whose requests are only counted.
    pub(super) fn claim(&self, shared: &Shared) -> Option<Result<AgainstStock, NoClaim>> {
        if self.spec.is_measurement() || self.spec.is_passive() {
            return None;
        }
        let only_serves = self.kind() == JobKind::Serving;
        if !self.has_worked() {
            return Some(Err(NoClaim::Silent));
        }
        if only_serves && !self.server().is_some_and(|serving| serving.compares()) {
            return Some(Err(NoClaim::NotCompared));
        }
        let found_pin_hz = shared.capabilities.as_ref().filter(|it| it.found_pinned).map(|board| {
            // A pin is also the cap, but a governor such as `powersave` may hold any clock.
            let is_held = board.quirks.iter().any(Quirk::stops_stock_governor);
            self.ledger.stock_hz().filter(|_| is_held).unwrap_or(board.cap)
        });
        let claim = self.ledger.against_stock(self.base_w(), only_serves);
        Some(claim.map(|claim| AgainstStock { found_pin_hz, ..claim }))
    }

    pub(super) fn served(&self, shared: &Shared) -> Option<Served> {
        let served = self.server()?.served(&self.ledger);
        Some(Served { against_stock: self.claim(shared).and_then(Result::ok), ..served })
    }

    /// What the frames have come to. The policy adds what it has found of their pace.
    pub(super) fn inferred(&self) -> Option<Inferred> {
        let count =
            Some(self.progress.work.frames).filter(|count| *count > 0 && self.requests == 0)?;
        let per_second = self.progress.frame_rate.mean();
        let power = self.ledger.frames.energy_since(Charged::default(), self.base_w());
        let power_w = power.map(|energy| energy.0 / self.ledger.frames.board.time_s);
        Some(Inferred {
            count: count + self.earlier.as_ref().and_then(|it| it.frames).unwrap_or(0),
            per_second,
            joules_per_frame: power_w.zip(per_second).map(|(power_w, rate)| power_w / rate),
            fps_target: self.terms.aims.fps.or(self.progress.fps),
            is_paced: None,
            waits_for_cpu: false,
        })
    }

    /// The job's process, under the job's own name.
    pub(super) fn named_process(&self) -> Option<Process> {
        let process = self.process.clone()?;
        Some(Process { name: self.name.clone().unwrap_or(process.name), ..process })
    }

    /// The job's time and work, and its own share of the energy.
    fn totals(&self, shared: &Shared) -> Measurement {
        let end = shared.meter.snapshot(shared.now, self.progress.work, Vec::new());
        let mut totals = end.since(&self.opened, shared.rails());
        let Charged { board, own_j, .. } = self.charged(shared);
        totals.base_power_w = self.terms.aims.goal.base_power_w;
        totals.share = (own_j < board.read_j.total).then(|| (own_j / board.read_j.total).max(0.0));
        // A neighbour that gave way at the job's first step was only waiting, as a notebook does.
        if self.has_worked() && !self.ledger.has_shared_work() {
            totals.marks.remove(&Disturbance::Shared);
        }
        totals.scale_energy(totals.share.unwrap_or(1.0));
        totals
    }

    /// The record of the run so far, or of a server's present period. There is none if no job ever
    /// ran under the lease.
    pub(super) fn history_record(
        &self,
        choice: Option<&Choice>,
        shared: &Shared,
    ) -> Option<HistoryRecord> {
        Some(self.with_earlier(self.own_record(choice, shared)?))
    }

    fn with_earlier(&self, own: HistoryRecord) -> HistoryRecord {
        match &self.earlier {
            // A server's silence belongs to no period, however it was spent.
            Some(earlier) if own.kind != JobKind::Serving || earlier.requests.is_some() => {
                let whole = own.after(earlier);
                let against_stock = whole.against_stock.and_then(|claim| claim.checked().ok());
                HistoryRecord { against_stock, ..whole }
            }
            _ => own,
        }
    }

    /// The part of that record which this lease has seen.
    fn own_record(&self, choice: Option<&Choice>, shared: &Shared) -> Option<HistoryRecord> {
        let totals = self.totals(shared);
        let setting = match self.spec {
            LeaseSpec::Hold(setting) => setting,
            _ => choice.map(|choice| choice.setting).unwrap_or_default(),
        };
        let whole = HistoryRecord {
            command: self.named_process()?.name,
            kind: self.kind(),
            labels: self.job.labels.clone(),
            features: self.job.features,
            platform: shared.platform().clone(),
            setting,
            time_s: totals.time_s,
            gap_s: None,
            energy_j: totals.whole_energy(),
            base_power_w: totals.base_power_w,
            steps: (totals.steps > 0).then_some(totals.steps),
            requests: None,
            frames: (totals.frames > 0).then_some(totals.frames),
            against_stock: self.claim(shared).and_then(Result::ok),
        };
        match whole.kind.has_periods() {
            true => self.periods.record(shared.now, self.charged(shared), whole),
            false => Some(whole),
        }
    }
}
