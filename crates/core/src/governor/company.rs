//! Who works beside whom, and which setting all of them come to.

use super::lease::Lease;
use super::tuning::TUNING;
use super::{Access, Governor, arbitrate, hurried};
use crate::measure::Disturbance;
use crate::outcome::Motive;
use crate::policy::Bid;
use crate::types::{Setting, Tolerance, Wishes};

pub(super) struct Agreement {
    /// The setting that the time is booked to.
    pub booked: Setting,
    /// The setting that the board is to have. It differs while a request is hurried.
    pub agreed: Setting,
}

impl Governor {
    /// How many jobs use the GPU, those of other jetgov processes included.
    pub(super) fn users(&self) -> usize {
        self.own_users() + self.neighbours.count
    }

    fn own_users(&self) -> usize {
        self.leases.values().filter(|it| it.job_state().uses_gpu()).count()
    }

    pub(super) fn tick_leases(&mut self) {
        self.leases.values_mut().for_each(|lease| lease.note_time(&self.shared));
        let is_any_working = self.leases.values().any(|lease| lease.job_state().is_working());
        let is_at_work =
            |lease: &Lease| lease.job_state().is_working() && !lease.is_between_requests();
        let is_work_known = self.leases.values().any(is_at_work) || self.neighbours.is_any_working;
        self.leases.values_mut().for_each(|lease| lease.note_neighbours(is_work_known));
        let has_several_jobs = self.own_users() > 1;
        if has_several_jobs {
            self.shared.meter.disturb(Disturbance::Shared);
        }
        let is_ungoverned_work =
            |lease: &Lease| lease.spec.is_passive() && lease.job_state().is_working();
        self.other_work.is_ungoverned_job_working =
            self.is_any_governed() && self.leases.values().any(is_ungoverned_work);
        if self.other_work.is_present() {
            self.shared.meter.disturb(Disturbance::Busy);
        }

        // Then a busy GPU does not show that a silent job still works.
        let is_load_explained = is_any_working || self.shared.gpu_idle_for() >= TUNING.idleness;
        let tolerances = Vec::from_iter(self.leases.values().map(Lease::tolerance));
        let guest = if self.has_guest { Tolerance::STOCK } else { Tolerance::ANY };
        for (index, lease) in self.leases.values_mut().enumerate() {
            if (self.access == Some(Access::Full) || lease.only_watches())
                && let Some(capabilities) = &self.shared.capabilities
            {
                lease.begin(capabilities, &self.shared);
            }
            lease.heed(&self.other_work);
            let others = tolerances[..index].iter().chain(&tolerances[index + 1..]);
            lease.keep_company(
                has_several_jobs || self.has_guest,
                others.copied().fold(guest, Tolerance::and),
            );
            lease.tick(is_load_explained, &self.shared);
            if has_several_jobs && is_any_working {
                lease.mention_sharing();
            }
        }
    }

    /// Takes the jobs that have reported nothing, and have never been seen beside an idle GPU, to be
    /// at work.
    pub(super) fn suspect_newcomers(&mut self) {
        for lease in self.leases.values_mut().filter(|lease| !lease.has_seen_idling) {
            lease.works_unseen = true;
        }
    }

    pub(super) fn agree(&self) -> Agreement {
        let Some(capabilities) = &self.shared.capabilities else {
            return Agreement { booked: Setting::STOCK, agreed: Setting::STOCK };
        };
        let guest = self.has_guest.then(|| Bid::new(Wishes::BYSTANDER, Motive::Waiting));
        let bids = Vec::from_iter(
            self.leases.values().flat_map(|it| it.bids.iter().copied()).chain(guest),
        );
        let booked = arbitrate(&bids, capabilities.cap);
        let agreed = hurried(&bids, booked, capabilities);
        // The stock governor is the control, so no time at the top clock may pass for its own.
        Agreement { booked: if booked == Setting::STOCK { agreed } else { booked }, agreed }
    }
}
