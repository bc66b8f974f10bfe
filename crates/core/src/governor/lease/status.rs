//! Where each job stands, for `status`, for the job itself and for the history.

use std::time::Duration;

use super::{Lease, LeaseState};
use crate::account::Charged;
use crate::governor::tuning::TUNING;
use crate::governor::{Aims, Shared};
use crate::outcome::{
    AgainstStock, Choice, Gauges, Inferred, JobKind, Loss, Notice, Served, Switch,
};
use crate::types::{Hertz, Joules, Labels, Process, Watts};

pub struct JobStatus {
    pub process: Process,
    pub kind: JobKind,
    pub labels: Labels,
    pub aims: Aims,
    pub power_budget_w: Option<Watts>,
    /// The board's clock, whoever chose it.
    pub gpu_hz: Option<Hertz>,
    /// Why the lease is not in force.
    pub loss: Option<Loss>,
    pub choice: Option<Choice>,
    pub switch: Option<Switch>,
    pub uses_gpu: bool,
    pub age: Duration,
    pub energy_j: Option<Joules>,
    /// What the job has saved so far.
    pub against_stock: Option<AgainstStock>,
    pub steps: Option<u64>,
    pub total_steps: Option<u64>,
    pub left_s: Option<f64>,
    pub requests: Option<u64>,
    pub served: Option<Served>,
    pub frames: Option<Inferred>,
}

impl Lease {
    pub fn base_w(&self) -> Watts {
        self.terms.aims.goal.base_power_w.unwrap_or_default()
    }

    /// The job's own energy so far, with its base power.
    fn energy(&self, shared: &Shared) -> Option<Joules> {
        let own_j = self.charged(shared).energy_since(Charged::default(), self.base_w())?;
        Some(own_j + self.earlier.as_ref().and_then(|earlier| earlier.energy_j).unwrap_or_default())
    }

    pub fn job_status(&self, now: Duration, shared: &Shared) -> Option<JobStatus> {
        let earlier_s = self.earlier.as_ref().map_or(0.0, |earlier| earlier.time_s);
        let against_stock = match self.earlier {
            Some(_) => self.history_record(None, shared).and_then(|record| record.against_stock),
            None => self.claim(shared).and_then(Result::ok),
        };
        let length = self.job.length;
        let done = self.progress.steps_done();
        let is_in_force = matches!(self.state, LeaseState::InForce(_));
        Some(JobStatus {
            process: self.named_process()?,
            kind: self.kind(),
            labels: self.job.labels.clone(),
            aims: self.terms.aims,
            power_budget_w: self.terms.limits.power_budget_w,
            gpu_hz: shared.gpu_hz(),
            loss: self.told.loss.clone().filter(|_| !is_in_force),
            choice: self.told.choice.clone(),
            switch: self.told.switch,
            uses_gpu: self.job_state().uses_gpu(),
            age: now.saturating_sub(self.opened.at) + Duration::from_secs_f64(earlier_s),
            energy_j: self.energy(shared),
            against_stock,
            steps: (done > 0 || length.total_steps.is_some()).then_some(done),
            total_steps: length.total_steps,
            left_s: self.progress.left_s(length),
            requests: (self.kind() == JobKind::Serving).then_some(self.requests),
            served: self.server().filter(|_| self.requests > 0).map(|it| it.served(&self.ledger)),
            frames: self.inferred(),
        })
    }

    /// Tells a subscriber its gauges, the metrics a server's figures, and the history its record, when
    /// those are due.
    pub fn report(&mut self, shared: &Shared) {
        if self.gauges_due.is_some_and(|due| due <= shared.now) && shared.has_sampled {
            self.gauges_due = Some(shared.now + TUNING.gauges_period);
            let energy_j = self.energy(shared);
            self.notices.push(Notice::Gauges(Gauges {
                energy_j: energy_j.or(shared.power_w.map(|_| Joules(0.0))),
                power_w: shared.power_w.map(|power| power + self.base_w()),
                gpu_hz: shared.gpu_hz(),
            }));
        }
        let (told_at, told_requests) = self.told.served;
        if self.requests > told_requests && shared.now >= told_at + TUNING.served_period {
            self.told.served = (shared.now, self.requests);
            self.notices.extend(self.served(shared).map(|it| Notice::ServedSoFar(Box::new(it))));
        }
        let has_periods = self.kind().has_periods();
        if has_periods && self.periods.is_over(shared.now, self.ledger.charged) {
            self.end_period(shared);
        }
        let age = shared.now - self.opened.at;
        if age >= self.told.checkpoint_age + TUNING.checkpoint_period
            && (!has_periods || self.periods.is_begun())
        {
            self.told.checkpoint_age = age;
            let record = self.history_record(self.told.choice.as_ref(), shared);
            self.notices.extend(record.map(|record| Notice::Checkpoint(Box::new(record))));
        }
    }
}
