//! Which clocks a lease asks for, and how it explains the ones that it gets.

use std::mem;

use super::state::JobState;
use super::{Lease, LeaseState};
use crate::governor::arbitrate;
use crate::governor::other_work::OtherWork;
use crate::outcome::{Choice, JobKind, Motive, Note, Notice, Reason, Switch, Warning};
use crate::policy::{Policy, Serving};
use crate::types::{Demand, Setting, Wish, Wishes};

impl Lease {
    /// Whatever a policy asks for, only clocks that this job may have come out.
    pub fn wishes(&self) -> impl Iterator<Item = Wishes> {
        self.active_policies().map(|policy| match &self.state {
            LeaseState::InForce(capabilities) if self.spares_other_work => {
                policy.wishes().within(capabilities).no_slower_than_stock(capabilities.cap)
            }
            LeaseState::InForce(capabilities) => policy.wishes().within(capabilities),
            LeaseState::Waiting | LeaseState::Cancelled => Wishes::BYSTANDER,
        })
    }

    /// Each of these policies counts as one user of the GPU.
    pub fn active_policies(&self) -> impl Iterator<Item = &dyn Policy> {
        let serving = self.active_serving().map(|serving| serving as &dyn Policy);
        self.governs_training().then_some(self.policy.as_ref()).into_iter().chain(serving)
    }

    pub fn governs_training(&self) -> bool {
        match self.job_state() {
            JobState::Stopped | JobState::Dormant => false,
            // A fixed clock applies to a server's requests too.
            JobState::Serving | JobState::AwaitingRequests => {
                !self.server().is_some_and(Serving::steers)
            }
            _ => true,
        }
    }

    pub fn active_serving(&self) -> Option<&Serving> {
        let serves = matches!(self.job_state(), JobState::Serving | JobState::TrainingAndServing);
        self.server().filter(|serving| serves && serving.steers())
    }

    /// Until a server takes a step, the policy for training is kept out of it.
    pub(super) fn only_serves(&self) -> bool {
        self.kind() == JobKind::Serving && self.server().is_some_and(Serving::steers)
    }

    /// Whether a pin stays though the GPU reads as idle. One reading may fall between two kernels,
    /// a measurement wants just what it asked for, and the policy for requests lets go by itself.
    pub fn keeps_pin(&self) -> bool {
        let trains = matches!(self.job_state(), JobState::Training | JobState::TrainingAndServing);
        trains || self.is_measurement() || self.active_serving().is_some()
    }

    /// Whether the lease needs the sensors to be read often.
    pub fn is_measuring(&self) -> bool {
        matches!(self.state, LeaseState::InForce(_))
            && (self.active_policies().any(Policy::is_measuring)
                || self.server().is_some_and(Serving::has_requests))
    }

    /// Steps back to the stock governor while work without a lease uses the GPU. Only a clock that
    /// the user named may slow such work.
    pub fn heed(&mut self, other_work: &OtherWork) {
        let LeaseState::InForce(capabilities) = &self.state else { return };
        let stock = Choice::new(Setting::STOCK, Reason::OtherWork, capabilities);
        let is_affected = other_work.is_present() && !self.spec.is_passive();
        // A server's target takes the place of a fixed clock.
        let is_slowed = self.terms.has_named_clock && !self.only_serves();
        let spares = is_affected && !is_slowed;
        if spares != mem::replace(&mut self.spares_other_work, spares) {
            self.notices.extend((!spares).then_some(Notice::Note(Note::OtherWorkEnded)));
            let choice = if spares { Some(stock) } else { self.own_choice.clone() };
            self.notices.extend(choice.map(Notice::Chose));
        }
        if is_affected && !mem::replace(&mut self.told.other_work, true) {
            let warning = Warning::OtherWork { process: other_work.process(), is_slowed };
            self.notices.push(Notice::Warning(warning));
        }
    }

    pub fn mention_sharing(&mut self) {
        if !self.spec.is_measurement() && !self.spec.is_passive() && !self.told.sharing {
            self.told.sharing = true;
            self.notices.push(Notice::Note(Note::Sharing));
        }
    }

    /// How the board came by `demand`, if that is news.
    pub fn explain(&mut self, agreed: Setting, demand: Demand) -> Option<Switch> {
        let LeaseState::InForce(capabilities) = &self.state else { return None };
        let own = arbitrate(&Vec::from_iter(self.wishes()), capabilities.cap);
        let leading = self.active_policies().max_by_key(|policy| match policy.wishes().gpu {
            Wish::NoOpinion => None,
            Wish::Pin(clock) => Some(clock),
            Wish::Stock => Some(capabilities.cap),
        });
        let motive = match leading {
            Some(_) if self.spares_other_work && own == Setting::STOCK => Motive::OtherWork,
            leading => leading.map_or(Motive::Idle, Policy::motive),
        };
        let switch = Switch { motive, own, agreed, demand };
        (self.told.switch.replace(switch) != Some(switch)).then_some(switch)
    }

    pub fn take_notices(&mut self) -> impl Iterator<Item = Notice> {
        self.notices.drain(..).filter(|notice| {
            let Notice::Chose(choice) = notice else { return true };
            if choice.reason != Reason::OtherWork {
                self.own_choice = Some(choice.clone());
                if self.spares_other_work {
                    return false;
                }
            }
            self.told.choice = Some(choice.clone());
            true
        })
    }
}
