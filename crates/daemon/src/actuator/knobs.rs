//! The CPU and memory clocks, which are looked for on demand and can fail without the GPU's.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use jetgov_core::outcome::Loss;
use jetgov_core::types::{Capabilities, Knob, Setting};

use super::saved::Since;
use super::{Actuator, JournalStore, SavedLimits, Session};
use crate::board::Board;

impl<B: Board, C: JournalStore> Actuator<B, C> {
    /// Looks for those of `knobs` that it has not looked for yet, and gives the new capabilities.
    pub fn widen(&mut self, knobs: &BTreeSet<Knob>) -> Option<Capabilities> {
        let session = self.session.as_mut()?;
        let Capabilities { others, barred, .. } = &session.capabilities;
        let is_new = |knob: &&Knob| !others.contains_key(knob) && !barred.contains_key(knob);
        let new: Vec<_> = knobs.iter().filter(is_new).filter(|knob| **knob != Knob::Gpu).collect();
        for knob in &new {
            if let Err(error) = session.offer(**knob, &mut self.board) {
                session.capabilities.barred.insert(**knob, format!("{error:#}"));
            }
        }
        (!new.is_empty()).then(|| session.capabilities.clone())
    }

    /// The new capabilities, once after each time that a knob has failed.
    pub fn take_narrowed(&mut self) -> Option<Capabilities> {
        let session = self.session.as_mut()?;
        std::mem::take(&mut session.is_narrowed).then(|| session.capabilities.clone())
    }

    /// Whether `setting` asks for a knob that can't be set.
    pub fn falls_short_of(&self, setting: Setting) -> bool {
        let mut barred = self.session.iter().flat_map(|session| session.capabilities.barred.keys());
        barred.any(|knob| setting.get(*knob).is_some())
    }

    /// Gives `knob` up until the board is next taken. Only a failure of the GPU's knob loses the
    /// whole board.
    pub(super) fn fail(&mut self, knob: Knob, error: &anyhow::Error) -> Result<(), Loss> {
        let session = match &mut self.session {
            Some(session) if knob != Knob::Gpu => session,
            _ => return Err(Loss::Unavailable(format!("{error:#}"))),
        };
        for control in session.controls.extract_if(.., |control| control.knob == knob) {
            // What can't be undone now stays in the journal, and is tried again on release.
            let board = &mut self.board;
            let store = &mut self.store;
            let _ = session.journal.free(&control.id, Since::default(), board, store);
        }
        let _ = session.save_freed(&mut self.store);
        session.capabilities.others.remove(&knob);
        session.capabilities.barred.insert(knob, format!("{error:#}"));
        session.is_narrowed = true;
        session.failed_reads = 0;
        Ok(())
    }
}

impl Session {
    /// A knob with several controls, as the CPU has one for each cluster, offers the clocks of all.
    fn offer(&mut self, knob: Knob, board: &mut impl Board) -> Result<()> {
        let controls = board.controls(knob)?;
        ensure!(!controls.is_empty(), "this board has no control for it");
        let mut clocks = BTreeSet::new();
        for control in &controls {
            ensure!(
                self.journal.claim(&control.id).is_none(),
                "an earlier pin on {} could not be undone; `jetgov restore` says why",
                control.id
            );
            let saved = SavedLimits::in_full(board, control)?;
            let range = saved.floor(control)..=saved.ceiling(control);
            clocks.extend(control.clocks.iter().filter(|clock| range.contains(clock)));
        }
        self.controls.extend(controls);
        self.capabilities.others.insert(knob, clocks.into_iter().collect());
        Ok(())
    }

    /// A freed CPU or memory clock is anyone's again, and is read anew before its next pin.
    pub(super) fn save_freed(&mut self, store: &mut impl JournalStore) -> Result<()> {
        self.journal.claims.retain(|claim| claim.knob == Knob::Gpu || claim.clock().is_some());
        store.save(&self.journal)
    }
}
