//! What one lease has been told of the limits, and will be at its end.

use std::collections::BTreeSet;
use std::mem::{self, Discriminant};

use crate::outcome::{LimitRecord, Note, Notice, Warning};
use crate::types::{BoardLimits, Ceiling, Limit, LimitKind};

#[derive(Default)]
pub struct Witness {
    pub records: Vec<LimitRecord>,
    limits: BoardLimits,
    binding: Option<Ceiling>,
    warned: Vec<(LimitKind, Discriminant<Warning>)>,
}

impl Witness {
    /// Gives what is new of these. A warning is given once, until [`Self::forget_warnings`].
    pub fn news(
        &mut self,
        limits: BoardLimits,
        binding: Option<Ceiling>,
        warnings: &[(Limit, Warning)],
    ) -> Vec<Notice> {
        let mut notices = Vec::new();
        let before = mem::replace(&mut self.limits, limits);
        if before != limits {
            for limit in limits.each() {
                LimitRecord::of(&mut self.records, limit);
            }
            let kept = before.each().filter(|old| limits.each().any(|new| new == *old));
            let kept = BTreeSet::from_iter(kept.map(Limit::kind));
            self.warned.retain(|(kind, _)| kept.contains(kind));
            self.binding.take_if(|told| !kept.contains(&told.cause.kind()));
            notices.push(Notice::Note(Note::LimitsInForce(limits)));
        }
        let cause = |ceiling: Option<Ceiling>| ceiling.map(|it| (it.cause, it.cpu_hz.is_some()));
        if cause(binding) != cause(self.binding) {
            let ended = mem::replace(&mut self.binding, binding).map(|it| it.cause);
            let note = binding.map(Note::LimitBinds).or(ended.map(Note::LimitNoLongerBinds));
            notices.extend(note.map(Notice::Note));
        }
        for (limit, warning) in warnings {
            let key = (limit.kind(), mem::discriminant(warning));
            if !self.warned.contains(&key) {
                self.warned.push(key);
                notices.push(Notice::Warning(warning.clone()));
            }
        }
        notices
    }

    pub fn forget_warnings(&mut self) {
        self.warned.clear();
    }
}
