//! The two kinds of work that a server does. Each has its own best clock.

use std::ops::{Index, IndexMut};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServingPhase {
    /// Some request has had no token yet. Where nothing is streamed, that is all of the work.
    Prefill,
    Decode,
}

impl ServingPhase {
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
    pub fn from_fn(of: impl Fn(ServingPhase) -> T) -> Self {
        Self { prefill: of(ServingPhase::Prefill), decode: of(ServingPhase::Decode) }
    }
}

impl<T> Index<ServingPhase> for PerPhase<T> {
    type Output = T;

    fn index(&self, phase: ServingPhase) -> &T {
        match phase {
            ServingPhase::Prefill => &self.prefill,
            ServingPhase::Decode => &self.decode,
        }
    }
}

impl<T> IndexMut<ServingPhase> for PerPhase<T> {
    fn index_mut(&mut self, phase: ServingPhase) -> &mut T {
        match phase {
            ServingPhase::Prefill => &mut self.prefill,
            ServingPhase::Decode => &mut self.decode,
        }
    }
}
