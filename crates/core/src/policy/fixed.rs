//! Keeps to the same wishes: for measuring a whole run, while a sweep's job warms up, or for a job
//! that is only watched.

use super::Policy;
use crate::outcome::{Choice, Motive, NoClaim, Notice, Reason, RunSummary};
use crate::search::{Event, FirstChoice, View};
use crate::types::{Setting, Wish, Wishes};

pub(super) struct Hold(pub Wishes);

impl Policy for Hold {
    fn on(&mut self, _: Event, _: &View, _: &mut Vec<Notice>) {}

    fn wishes(&self) -> Wishes {
        self.0
    }

    fn motive(&self) -> Motive {
        if self.0.gpu == Wish::NoOpinion { Motive::Waiting } else { Motive::Measurement }
    }
}

#[derive(Default)]
pub(super) struct Watch {
    has_told: bool,
}

impl Policy for Watch {
    fn on(&mut self, _: Event, view: &View, notices: &mut Vec<Notice>) {
        if !std::mem::replace(&mut self.has_told, true) {
            let choice = Choice::new(Setting::STOCK, Reason::OnlyMeasuring, view.capabilities);
            notices.push(Notice::Chose(choice));
        }
    }

    /// To ask for the stock governor would raise another job's clock.
    fn wishes(&self) -> Wishes {
        Wishes::BYSTANDER
    }
}

/// Keeps a job at its first clock.
pub(super) struct Steady(pub FirstChoice);

impl Policy for Steady {
    fn on(&mut self, event: Event, view: &View, notices: &mut Vec<Notice>) {
        if event == Event::Described {
            self.0.choose(view, notices);
        }
    }

    fn summarize(&mut self, view: &View, summary: &mut RunSummary) {
        let why = if view.work.passes == 0 { NoClaim::Silent } else { NoClaim::NotCompared };
        summary.against_stock = Some(Err(why));
        summary.max_slowdown = self.0.spec.goal.max_slowdown;
    }

    fn wishes(&self) -> Wishes {
        Wishes::of(self.0.setting())
    }
}
