//! Limits that jetgov wrote earlier, and that a job may have saved to write back, as one that runs
//! `jetson_clocks --store` and `--restore` does. Nothing else would ever take them off again.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{Actuator, Journal, JournalStore, SavedLimits};
use crate::board::{Board, State};

#[derive(Default)]
pub(super) struct PastWrites {
    past_writes: Vec<PastWrite>,
    mode_id: Option<u32>,
    has_seen_cpu_pinned: bool,
    /// How often the board has been taken, as it is after each foreign write under a budget.
    takes: u32,
}

struct PastWrite {
    /// The claim as it stood after the write.
    claim: SavedLimits,
    /// A budget's caps pass through every clock, and one that the owner sets must not be lifted. So
    /// such a cap counts only after this take, when another foreign write has come between.
    only_after: Option<u32>,
}

impl PastWrites {
    pub fn note(&mut self, claim: &SavedLimits, mode_id: Option<u32>) {
        if self.mode_id != mode_id {
            *self = Self { mode_id, ..Self::default() };
        }
        let own = || self.claims().filter(|it| it.control == claim.control);
        let is_known = own().any(|it| it.written() == claim.written());
        let was_pinned = own().any(|it| !it.is_cap && it.clock() == claim.clock());
        if claim.lock.is_none() && claim.written() != Some(claim.found) && !is_known {
            let only_after = (claim.is_cap && !was_pinned).then_some(self.takes);
            self.past_writes.push(PastWrite { claim: claim.clone(), only_after });
        }
    }

    /// The board was taken with `claim`'s limits, which are the owner's from now on.
    pub fn note_take(&mut self, claim: &SavedLimits) {
        self.takes += 1;
        self.past_writes.retain(|PastWrite { claim: it, .. }| {
            it.control != claim.control
                || it.written() != Some(claim.found)
                || it.clock() >= Some(it.found.max)
        });
    }

    /// The claim on `control` that left it as it now reads.
    pub fn find(&self, control: &str, state: State, is_cpu_pinned: bool) -> Option<&SavedLimits> {
        // A pin at the top is what jetson_clocks leaves, unless that has come and gone.
        let has_gone = self.has_seen_cpu_pinned && !is_cpu_pinned;
        let is_it = |PastWrite { claim, only_after }: &&PastWrite| {
            claim.control == control
                && claim.written() == Some(state.limits)
                && (has_gone || claim.clock() < Some(claim.found.max))
                && only_after.is_none_or(|take| take < self.takes)
        };
        self.past_writes
            .iter()
            .find(is_it)
            .filter(|_| !state.is_max_hidden)
            .map(|past_write| &past_write.claim)
    }

    /// Whether a write-back would not show under `claim`, though it undoes what was found since.
    pub fn are_hidden_by(&self, claim: &SavedLimits) -> bool {
        let is_hidden =
            |it: &SavedLimits| it.written() == claim.written() && it.found != claim.found;
        self.claims().filter(|it| it.control == claim.control).any(is_hidden)
    }

    fn claims(&self) -> impl Iterator<Item = &SavedLimits> {
        self.past_writes.iter().map(|past_write| &past_write.claim)
    }
}

impl<B: Board, C: JournalStore> Actuator<B, C> {
    /// While the board is not held: puts back each control that reads as jetgov once left it, and
    /// names those.
    pub fn undo_past_writes(&mut self) -> Result<Vec<String>> {
        if self.session.is_some() || self.past_writes.past_writes.is_empty() {
            return Ok(Vec::new());
        }
        let external_state = self.board.external_state();
        let mut journal = Journal { mode_id: self.past_writes.mode_id, ..Journal::default() };
        if journal.mode_changed(external_state) {
            self.forget_past_writes();
            return Ok(Vec::new());
        }
        let is_cpu_pinned = external_state.cpu_pinned == Some(true);
        self.past_writes.has_seen_cpu_pinned |= is_cpu_pinned;
        let controls: BTreeSet<_> = self.past_writes.claims().map(|claim| &claim.control).collect();
        let find = |control: &String| {
            self.past_writes.find(control, self.board.state(control).ok()?, is_cpu_pinned).cloned()
        };
        journal.claims.extend(controls.into_iter().filter_map(find));
        // If another jetgov has the board or has left a journal, the limits are that one's.
        if journal.claims.is_empty()
            || self.store.load()?.is_some()
            || self.store.acquire().is_err()
        {
            return Ok(Vec::new());
        }
        let controls = journal.claims.iter().map(|claim| claim.control.clone()).collect();
        let undone =
            self.store.save(&journal).and_then(|()| journal.undo(&mut self.board, &mut self.store));
        self.store.release();
        undone.map(|_| controls)
    }

    /// Forgets jetgov's past writes, once no job is left that could have saved them.
    pub fn forget_past_writes(&mut self) {
        self.past_writes = PastWrites::default();
    }

    /// What [`Self::undo_past_writes`] may take for jetgov's own.
    pub fn past_writes(&self) -> impl Iterator<Item = &SavedLimits> {
        self.past_writes.claims()
    }
}
