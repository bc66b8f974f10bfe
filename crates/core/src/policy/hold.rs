//! Keeps to the same wishes, for measuring a whole run or while a sweep's job warms up.

use super::{Event, Policy, View};
use crate::arbiter::{Wish, Wishes};
use crate::notice::{Motive, Notice};
use crate::prelude::*;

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
