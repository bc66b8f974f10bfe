//! The two kinds of work that a server does. Each has its own best clock.

use std::ops::{Index, IndexMut};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Some request has had no token yet. Where nothing is streamed, that is all of the work.
    Prefill,
    Decode,
}

impl Phase {
    pub const BOTH: [Self; 2] = [Self::Prefill, Self::Decode];

    pub fn other(self) -> Self {
        if self == Self::Prefill { Self::Decode } else { Self::Prefill }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct PerPhase<T> {
    pub prefill: T,
    pub decode: T,
}

impl<T> PerPhase<T> {
    pub fn from_fn(of: impl Fn(Phase) -> T) -> Self {
        Self { prefill: of(Phase::Prefill), decode: of(Phase::Decode) }
    }
}

impl<T> Index<Phase> for PerPhase<T> {
    type Output = T;

    fn index(&self, phase: Phase) -> &T {
        match phase {
            Phase::Prefill => &self.prefill,
            Phase::Decode => &self.decode,
        }
    }
}

impl<T> IndexMut<Phase> for PerPhase<T> {
    fn index_mut(&mut self, phase: Phase) -> &mut T {
        match phase {
            Phase::Prefill => &mut self.prefill,
            Phase::Decode => &mut self.decode,
        }
    }
}
