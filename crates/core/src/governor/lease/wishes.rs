//! Which clocks a lease asks for, and how it explains the ones that it gets.

use std::mem;

use super::events::Parts;
use super::state::JobState;
use super::{Lease, LeaseState};
use crate::governor::other_work::OtherWork;
use crate::governor::{Shared, arbitrate, hurried};
use crate::outcome::{Choice, JobKind, Motive, Note, Notice, Reason, Switch, Warning};
use crate::policy::{Bid, Grip, Policy, Serving};
use crate::types::{Demand, LimitKind, Setting, Tolerance, Wish, Wishes};

impl Lease {
    /// Asks the policies that have work for their bids. Whatever they ask for, only clocks that this
    /// job may have come out.
    pub(super) fn renew_bids(&mut self, shared: &Shared) {
        let (trains, serves) = (self.governs_training(), self.governs_requests());
        let spares_other_work = self.spares_other_work;
        // One reading of the load may fall between two kernels, and a measurement wants just what it
        // asked for.
        let keeps_pin = self.progress.is_running() || self.is_measurement();
        self.bids = self.with_view(shared, |Parts { policy, serving, view, .. }| {
            let Some(view) = view else {
                return Vec::from_iter(
                    (trains || serves).then(|| Bid::new(Wishes::BYSTANDER, Motive::Waiting)),
                );
            };
            let training = policy.filter(|_| trains).map(|policy| policy.bid(view));
            let training =
                training.map(|bid| if keeps_pin { Bid { grip: Grip::Pin, ..bid } } else { bid });
            let serving = serving.as_ref().filter(|_| serves).map(|serving| serving.bid(view));
            let allowed = |bid: Bid| {
                let wishes = bid.wishes.within(view.capabilities);
                let spared = wishes.no_slower_than_stock(view.capabilities.cap);
                match spares_other_work && spared != wishes {
                    true => {
                        Bid { is_hurried: bid.is_hurried, ..Bid::new(spared, Motive::OtherWork) }
                    }
                    false => Bid { wishes, ..bid },
                }
            };
            training.into_iter().chain(serving).map(allowed).collect()
        });
    }

    /// What the job could bear at the last tick.
    pub fn tolerance(&self) -> Tolerance {
        self.bids.iter().map(|bid| bid.tolerance).fold(Tolerance::ANY, Tolerance::and)
    }

    /// Says whether other jobs use the GPU just now, and what they can bear.
    pub fn keep_company(&mut self, has_company: bool, others: Tolerance) {
        let does_both = self.job_state() == JobState::TrainingAndServing;
        self.is_shared = has_company || does_both || self.spares_other_work;
        self.traffic.share(self.is_shared);
        let own = self.bids.get(1).map_or(Tolerance::ANY, |serving| serving.tolerance);
        let unleased = if self.spares_other_work { Tolerance::STOCK } else { Tolerance::ANY };
        self.others = others.and(own).and(unleased);
    }

    pub fn governs_training(&self) -> bool {
        match self.job_state() {
            JobState::Stopped | JobState::Dormant => false,
            // A fixed clock applies to a server's requests too, and a pause may be an evaluation.
            JobState::Serving | JobState::AwaitingRequests => {
                !self.server().is_some_and(Serving::steers)
                    || (self.progress.has_worked() && !self.is_dormant)
            }
            _ => true,
        }
    }

    pub fn governs_requests(&self) -> bool {
        matches!(self.job_state(), JobState::Serving | JobState::TrainingAndServing)
            && self.server().is_some_and(Serving::steers)
    }

    /// Until a server takes a step, the policy for training is kept out of it.
    pub(super) fn only_serves(&self) -> bool {
        self.kind() == JobKind::Serving && self.server().is_some_and(Serving::steers)
    }

    /// Whether the lease needs the sensors to be read often.
    pub fn is_measuring(&self) -> bool {
        self.bids.iter().any(|bid| bid.is_measuring) || self.job_state() == JobState::Serving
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
    pub fn explain(
        &mut self,
        agreed: Setting,
        demand: Demand,
        limited_by: Option<LimitKind>,
    ) -> Option<Switch> {
        let LeaseState::InForce(capabilities) = &self.state else { return None };
        let own = hurried(&self.bids, arbitrate(&self.bids, capabilities.cap), capabilities);
        let leading = self.bids.iter().max_by_key(|bid| match bid.wishes.gpu {
            Wish::NoOpinion => None,
            Wish::Pin(clock) => Some(clock),
            Wish::Stock => Some(capabilities.cap),
        });
        let motive = match leading {
            Some(_) if self.spares_other_work && own == Setting::STOCK => Motive::OtherWork,
            leading => leading.map_or(Motive::Idle, |bid| bid.motive),
        };
        let switch = Switch { motive, own, agreed, demand, limited_by };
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
