//! Which limit to name as the one that binds. A ceiling comes and goes several times a second, and a
//! log must not.

use std::collections::BTreeMap;
use std::time::Duration;

use super::tuning::TUNING;
use crate::types::{BoardLimits, Ceiling, LimitKind};

struct Spell {
    ceiling: Ceiling,
    time: Duration,
    first_at: Duration,
    last_at: Duration,
}

/// A limit that caps the CPU too counts as another.
#[derive(Default)]
pub struct Binding(BTreeMap<(LimitKind, bool), Spell>);

impl Binding {
    /// `ceiling` has held the clocks down for the time that has `passed`.
    pub fn see(&mut self, now: Duration, passed: Duration, ceiling: Option<Ceiling>) {
        self.0.retain(|_, spell| now < spell.last_at + TUNING.unbinding_time);
        if let Some(ceiling) = ceiling {
            let key = (ceiling.cause.kind(), ceiling.cpu_hz.is_some());
            let first = Spell { ceiling, time: Duration::ZERO, first_at: now, last_at: now };
            let spell = self.0.entry(key).or_insert(first);
            (spell.ceiling, spell.time, spell.last_at) = (ceiling, spell.time + passed, now);
        }
    }

    pub fn keep_only(&mut self, limits: BoardLimits) {
        self.0.retain(|_, spell| limits.each().any(|limit| limit == spell.ceiling.cause));
    }

    /// Of those that have bound lately, it is the last to have begun, so two that take turns are each
    /// named once.
    pub fn newest(&self) -> Option<Ceiling> {
        let lasting = self.0.values().filter(|spell| spell.time >= TUNING.binding_time);
        lasting.max_by_key(|spell| spell.first_at).map(|spell| spell.ceiling)
    }
}
