//! Keeps to the same wishes: for measuring a whole run, while a sweep's job warms up, or for a job
//! that is only watched.

use super::{Event, Policy, View};
use crate::arbiter::{Wish, Wishes};
use crate::notice::{Choice, Motive, Notice, Reason};
use crate::setting::Setting;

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
