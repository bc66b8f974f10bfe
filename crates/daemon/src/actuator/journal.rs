//! The record from which any later process can put the limits back.

use anyhow::Result;
use jetgov_core::types::{Knob, Limits, Watts};
use serde::{Deserialize, Deserializer, Serialize};

use super::SavedLimits;
use super::saved::Since;
use crate::board::{Board, ExternalState, LockState};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Journal {
    /// The power mode that the claims were made under.
    pub mode_id: Option<u32>,
    pub claims: Vec<SavedLimits>,
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "one_or_many")]
    pub power: Vec<SavedPowerLimit>,
}

/// The releases that governed one card stored its limit without a list.
fn one_or_many<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<SavedPowerLimit>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Stored {
        Many(Vec<SavedPowerLimit>),
        One(SavedPowerLimit),
    }
    Ok(match Stored::deserialize(from)? {
        Stored::Many(limits) => limits,
        Stored::One(limit) => vec![limit],
    })
}

/// A card's power limit as it was found, and what was written over it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedPowerLimit {
    pub control: String,
    pub found_w: Watts,
    /// Any other value is someone else's, and is left alone.
    pub written_w: Vec<Watts>,
    /// What else the limit changes, as it was found.
    #[serde(default)]
    pub found: LockState,
}

impl SavedPowerLimit {
    pub fn undo(&self, board: &mut impl Board) -> Result<Repair> {
        board.reopen(Knob::Gpu, &self.control)?;
        let seen = board.power_limit(&self.control)?.now;
        let is_ours = seen != self.found_w && self.written_w.contains(&seen);
        board.restore_power(&self.control, is_ours.then_some(self.found_w), &self.found)?;
        let power_limit_w = if is_ours { self.found_w } else { seen };
        Ok(Repair { control: self.control.clone(), left: Left::Power { power_limit_w } })
    }
}

/// A control that was put back.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Repair {
    control: String,
    #[serde(flatten)]
    left: Left,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
enum Left {
    Clock(Limits),
    Power { power_limit_w: Watts },
}

impl std::fmt::Display for Repair {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "restored {} to ", self.control)?;
        match self.left {
            Left::Clock(limits) => write!(f, "{limits}"),
            Left::Power { power_limit_w } => write!(f, "a power limit of {power_limit_w}"),
        }
    }
}

impl Journal {
    pub fn claim(&self, control: &str) -> Option<&SavedLimits> {
        self.claims.iter().find(|claim| claim.control == control)
    }

    pub fn pins(&self, knob: Knob) -> bool {
        self.claims.iter().any(|claim| claim.knob == knob && claim.clock().is_some())
    }

    /// A status file that can't be read, as while nvpmodel rewrites it, is no change.
    pub fn mode_changed(&self, now: ExternalState) -> bool {
        now.mode_id.is_some() && now.mode_id != self.mode_id
    }

    /// Undoes everything that can be undone. The rest stays, here and in the store.
    pub fn undo(
        &mut self,
        board: &mut impl Board,
        store: &mut impl JournalStore,
    ) -> Result<Vec<Repair>> {
        let (power, clocks) = (self.undo_power(board, |_| true), self.undo_clocks(board, store));
        Ok([power?, clocks?].concat())
    }

    /// Undoes the power limits of the cards that are `chosen`. One that fails hinders no other.
    pub fn undo_power(
        &mut self,
        board: &mut impl Board,
        chosen: impl Fn(&str) -> bool,
    ) -> Result<Vec<Repair>> {
        let mut repairs = Vec::new();
        self.power.retain(|limit| {
            let repair = chosen(&limit.control).then(|| limit.undo(board));
            let is_undone = matches!(repair, Some(Ok(_)));
            repairs.extend(repair);
            !is_undone
        });
        repairs.into_iter().collect()
    }

    pub fn undo_clocks(
        &mut self,
        board: &mut impl Board,
        store: &mut impl JournalStore,
    ) -> Result<Vec<Repair>> {
        self.claims.retain(|claim| claim.clock().is_some());
        let external_state = board.external_state();
        // A CPU that jetgov pinned is no witness.
        let jetson_clocks = external_state.cpu_pinned == Some(true) && !self.pins(Knob::Cpu);
        let mut repairs = Vec::new();
        for claim in self.claims.clone() {
            let is_outdated = claim.outdated || self.mode_changed(external_state);
            let limits = board.reopen(claim.knob, &claim.control).and_then(|control| {
                let mode_limits = control.and_then(|control| control.mode_limits);
                let new_mode = if is_outdated { mode_limits } else { None };
                let since = Since { new_mode, jetson_clocks };
                self.free(&claim.control, since, board, store)
            });
            repairs.extend(limits.transpose().map(|limits| {
                limits.map(|limits| Repair {
                    control: claim.control.clone(),
                    left: Left::Clock(limits),
                })
            }));
        }
        self.claims.retain(|claim| claim.clock().is_some());
        if self.claims.is_empty() && self.power.is_empty() {
            store.clear()?;
        } else {
            // The older journal still holds what is left, so this may fail.
            let _ = store.save(self);
        }
        repairs.into_iter().collect()
    }

    /// Undoes the claim on `control`, if there is one, and gives the limits that this leaves.
    pub fn free(
        &mut self,
        control: &str,
        since: Since,
        board: &mut impl Board,
        store: &mut impl JournalStore,
    ) -> Result<Option<Limits>> {
        let Some(index) = self.claims.iter().position(|claim| claim.control == control) else {
            return Ok(None);
        };
        let limits = self.claims[index].clone().undo(board, since, |amended| {
            self.claims[index] = amended;
            // A full disk must not keep the clock from being put back.
            let _ = store.save(self);
        })?;
        self.claims[index].written_hz.clear();
        Ok(Some(limits))
    }
}

/// Who owns the board's clocks, and where the journal is kept.
pub trait JournalStore {
    /// Becomes the one owner, or says who is.
    fn acquire(&mut self) -> Result<()>;
    fn release(&mut self);
    /// The journal of this boot, if there is one.
    fn load(&self) -> Result<Option<Journal>>;
    fn save(&mut self, journal: &Journal) -> Result<()>;
    fn clear(&mut self) -> Result<()>;
    /// Whether another jetgov runs a job that it could not govern.
    fn has_guests(&self) -> bool;
}

/// A journal in memory, for a board that no other process can see.
#[derive(Clone, Debug, Default)]
pub struct InProcessStore(pub Option<Journal>);

impl JournalStore for InProcessStore {
    fn acquire(&mut self) -> Result<()> {
        Ok(())
    }

    fn release(&mut self) {}

    fn load(&self) -> Result<Option<Journal>> {
        Ok(self.0.clone())
    }

    fn save(&mut self, journal: &Journal) -> Result<()> {
        self.0 = Some(journal.clone());
        Ok(())
    }

    fn clear(&mut self) -> Result<()> {
        self.0 = None;
        Ok(())
    }

    fn has_guests(&self) -> bool {
        false
    }
}
