//! Keeps to the same wishes: for measuring a whole run, while a sweep's job warms up, or for a job
//! that is only watched.

use super::{Bid, Policy};
use crate::account::Ledger;
use crate::outcome::{Choice, Motive, NoClaim, Notice, Reason, RunSummary};
use crate::search::{Event, FirstChoice, View};
use crate::types::{Setting, Wish, Wishes};

pub(super) struct Hold(pub Wishes);

impl Policy for Hold {
    fn on(&mut self, _: Event, _: &View, _: &mut Ledger, _: &mut Vec<Notice>) {}

    fn bid(&self, _: &View) -> Bid {
        let is_waiting = self.0.gpu == Wish::NoOpinion;
        Bid::new(self.0, if is_waiting { Motive::Waiting } else { Motive::Measurement })
    }
}

#[derive(Default)]
pub(super) struct Watch {
    has_told: bool,
}

impl Policy for Watch {
    fn on(&mut self, _: Event, view: &View, _: &mut Ledger, notices: &mut Vec<Notice>) {
        if !std::mem::replace(&mut self.has_told, true) {
            let choice = Choice::new(Setting::STOCK, Reason::OnlyMeasuring, view.capabilities);
            notices.push(Notice::Chose(choice));
        }
    }

    /// To ask for the stock governor would raise another job's clock.
    fn bid(&self, _: &View) -> Bid {
        Bid::new(Wishes::BYSTANDER, Motive::Choice)
    }
}

/// Keeps a job at its first clock.
pub(super) struct Steady(pub FirstChoice);

impl Policy for Steady {
    fn on(&mut self, event: Event, view: &View, _: &mut Ledger, notices: &mut Vec<Notice>) {
        if let Event::Described = event {
            self.0.choose(view, notices);
        }
    }

    fn bid(&self, _: &View) -> Bid {
        Bid::of(self.0.setting(), Motive::Choice)
    }

    fn summarize(&self, view: &View, _: &Ledger, summary: &mut RunSummary) {
        if view.work.passes > 0 && summary.claim().is_none() {
            summary.against_stock = Some(Err(NoClaim::NotCompared));
        }
        summary.max_slowdown = self.0.spec.goal.max_slowdown;
    }
}
