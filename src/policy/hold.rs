//! Keeps one setting, for measuring a whole run.

use super::{Event, Notice, Policy, View};
use crate::units::Setting;

pub(super) struct Hold(pub Setting);

impl Policy for Hold {
    fn on(&mut self, _: Event, _: &View, _: &mut Vec<Notice>) {}

    fn wants(&self) -> Setting {
        self.0
    }
}
