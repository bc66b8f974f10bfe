//! Where each job stands, for `status`, for the job itself and for the history.

use std::time::Duration;

use super::{Lease, LeaseState};
use crate::governor::tuning::TUNING;
use crate::governor::{Aims, Shared};
use crate::outcome::{Choice, Gauges, Kind, Loss, Notice, Switch};
use crate::types::{Hertz, Joules, Labels, Platform, Process, Watts};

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

impl Lease {
    pub fn base_w(&self) -> Watts {
        self.terms.aims.goal.base_power_w.unwrap_or_default()
    }

    pub fn standing(&self, now: Duration, shared: &Shared) -> Option<Standing> {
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
            uses_gpu: self.job_state().uses_gpu(),
            age: now.saturating_sub(self.opened.at),
            energy_j: self.tab.energy(self.base_w()),
            steps: (done > 0 || course.total_steps.is_some()).then_some(done),
            total_steps: course.total_steps,
            left_s: self.progress.left_s(course),
            requests: (self.kind() == Kind::Serving).then(|| self.tab.requests()),
        })
    }

    /// Tells a subscriber its gauges, and the history of a server's spell, when those are due.
    pub fn report(&mut self, platform: &Platform, shared: &Shared) {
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
}
