//! Where each job stands, for `status`, for the job itself and for the history.

use std::time::Duration;

use super::lease::{Lease, LeaseState};
use super::tuning::TUNING;
use super::{Aims, Governor, Shared, module_rails};
use crate::measure::Measurement;
use crate::outcome::{Choice, Gauges, Kind, Loss, Notice, Spell, Switch};
use crate::types::{GpuProcess, Hertz, Joules, Labels, Platform, Process, Watts};

pub struct Standing {
    pub process: Process,
    pub kind: Kind,
    pub labels: Labels,
    pub aims: Aims,
    pub power_budget_w: Option<Watts>,
    /// The board's, whoever chose it.
    pub gpu_hz: Option<Hertz>,
    /// Why the lease is not in force.
    pub loss: Option<Loss>,
    pub choice: Option<Choice>,
    pub switch: Option<Switch>,
    pub uses_gpu: bool,
    pub age: Duration,
    pub energy_j: Option<Joules>,
    pub steps: Option<u64>,
    pub total_steps: Option<u64>,
    pub left_s: Option<f64>,
    pub requests: Option<u64>,
}

impl Governor {
    /// Of the leases that have a job.
    pub fn standings(&self, now: Duration) -> impl Iterator<Item = Standing> {
        self.leases.values().filter_map(move |lease| lease.standing(now, &self.shared))
    }

    /// Shares the energy since the last time among the jobs that use the GPU, or else among all.
    pub(super) fn charge(&mut self) {
        let total_j = self.shared.meter.energy(module_rails(&self.capabilities));
        let drawn_j = total_j.unwrap_or(self.charged_j) - self.charged_j;
        self.charged_j += drawn_j;
        let users = self.leases.values().filter(|it| it.uses_gpu()).count() + self.neighbours;
        let all = self.leases.len();
        for lease in self.leases.values_mut() {
            let share = match users {
                0 => 1.0 / all as f64,
                _ => f64::from(lease.uses_gpu()) / users as f64,
            };
            lease.tab.charge(self.shared.now, drawn_j, share);
        }
    }
}

impl Lease {
    pub(super) fn base_w(&self) -> Watts {
        self.terms.aims.goal.base_power_w.unwrap_or_default()
    }

    /// Whether requests have lately come, if it is a server and nothing else.
    fn has_requests(&self) -> Option<bool> {
        let mut answers = self.policies.iter().filter_map(|policy| policy.has_requests());
        answers.next().filter(|_| !self.progress.has_worked())
    }

    /// Whether it can't be the cause of any load. A server may work before its first request, as
    /// when it builds an engine, and a silent training may be evaluating.
    pub(super) fn is_idle(&self) -> bool {
        self.is_stopped || (self.has_requests() == Some(false) && self.tab.requests() > 0)
    }

    pub(super) fn has_lately_worked(&self, now: Duration) -> bool {
        self.is_working(now) || self.has_requests() == Some(true)
    }

    /// Whether the process is the job's own, or one that the job started.
    pub(super) fn owns(&self, process: &GpuProcess) -> bool {
        let pid = self.process.as_ref().and_then(|process| process.pid);
        pid.is_some_and(|pid| pid == process.pid || process.ancestors.contains(&pid))
    }

    /// Whether a stranger on the GPU may be this job's, as a container's process or the server behind
    /// a proxy is. A job that has worked with no stranger there has shown that it needs none.
    pub(super) fn may_own_a_stranger(&mut self, owns_any: bool, has_strangers: bool) -> bool {
        self.works_in_view |= owns_any || (self.progress.has_worked() && !has_strangers);
        !self.works_in_view
    }

    fn uses_gpu(&self) -> bool {
        self.has_requests().unwrap_or_else(|| self.activities().next().is_some())
    }

    fn kind(&self) -> Kind {
        match self.has_requests() {
            _ if self.spec.is_measurement() => Kind::Measurement,
            Some(_) => Kind::Serving,
            None => Kind::Run,
        }
    }

    fn standing(&self, now: Duration, shared: &Shared) -> Option<Standing> {
        let course = self.job.course;
        let done = self.progress.steps_done();
        let is_in_force = matches!(self.state, LeaseState::InForce(_));
        Some(Standing {
            process: self.process.clone()?,
            kind: self.kind(),
            labels: self.job.labels.clone(),
            aims: self.terms.aims,
            power_budget_w: self.terms.power_budget_w,
            gpu_hz: shared.gpu_hz(),
            loss: self.told.loss.clone().filter(|_| !is_in_force),
            choice: self.told.choice.clone(),
            switch: self.told.switch,
            uses_gpu: self.uses_gpu(),
            age: now.saturating_sub(self.opened.at),
            energy_j: self.tab.energy(self.base_w()),
            steps: (done > 0 || course.total_steps.is_some()).then_some(done),
            total_steps: course.total_steps,
            left_s: self.progress.left_s(course),
            requests: self.has_requests().map(|_| self.tab.requests()),
        })
    }

    /// Tells a subscriber its gauges, and the history of a server's spell, when those are due.
    pub(super) fn report(&mut self, platform: &Platform, shared: &Shared) {
        if self.gauges_due.is_some_and(|due| due <= shared.now) && shared.has_sampled {
            self.gauges_due = Some(shared.now + TUNING.gauges_period);
            let energy_j = self.tab.energy(self.base_w());
            self.notices.push(Notice::Gauges(Gauges {
                energy_j: energy_j.or(shared.power_w.map(|_| Joules(0.0))),
                power_w: shared.power_w.map(|power| power + self.base_w()),
                gpu_hz: shared.gpu_hz(),
            }));
        }
        if self.kind() == Kind::Serving && self.tab.is_spell_over(shared.now) {
            self.end_spell(platform, shared);
        }
    }

    /// Tells the history of a server's requests so far, which it served on `platform`.
    pub(super) fn end_spell(&mut self, platform: &Platform, shared: &Shared) {
        if self.kind() == Kind::Serving && self.tab.requests() > 0 {
            self.record(&self.totals(platform, shared), platform);
        }
    }

    /// With the job's own share of the energy.
    pub(super) fn totals(&self, platform: &Platform, shared: &Shared) -> Measurement {
        let end = shared.meter.snapshot(shared.now, self.progress.work, Vec::new());
        let mut totals = end.since(&self.opened, &platform.rails);
        totals.base_power_w = self.terms.aims.goal.base_power_w;
        self.tab.share_out(&mut totals);
        totals
    }

    /// A run's ledger is of the whole board, so its saving is shared as its energy is.
    pub(super) fn share_saving(&mut self, totals: &Measurement) {
        let Some(share) = totals.share.filter(|_| self.kind() == Kind::Run) else { return };
        for notice in &mut self.notices {
            if let Notice::Statement(statement) = notice {
                statement.against_stock.iter_mut().for_each(|claim| claim.saved_j.0 *= share);
            }
        }
    }

    /// For the history, if the lease has a job.
    pub(super) fn record(&mut self, totals: &Measurement, platform: &Platform) {
        let Some(process) = &self.process else { return };
        let summaries = self.policies.iter().filter_map(|policy| policy.summary());
        let mut choice = self.told.choice.clone();
        let mut against_stock = None;
        for notice in summaries.chain(self.notices.iter().cloned()) {
            match notice {
                Notice::Served(served) if self.kind() == Kind::Serving => {
                    against_stock = served.against_stock;
                }
                Notice::Statement(statement) => {
                    choice = statement.choice.or(choice);
                    against_stock = statement.against_stock.ok();
                }
                _ => {}
            }
        }
        let whole = Spell {
            command: process.name.clone(),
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
            // As `run` says of it.
            against_stock: against_stock.filter(|_| !self.was_lost),
        };
        let spell =
            if whole.kind == Kind::Serving { self.tab.end_spell(whole) } else { Some(whole) };
        self.notices.extend(spell.map(|spell| Notice::Recorded(Box::new(spell))));
    }
}
