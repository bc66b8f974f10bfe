//! A card's power limit, which like a clock is journalled first and never raised.

use anyhow::Result;
use jetgov_core::outcome::Warning;
use jetgov_core::types::{Capabilities, Watts};

use super::journal::SavedPowerLimit;
use super::{Actuator, Journal, JournalStore};
use crate::board::{Board, PowerMode};

impl<B: Board, C: JournalStore> Actuator<B, C> {
    /// If `wanted` is new, acts on it, and gives the capabilities under that limit and any warning.
    pub fn limit_power(
        &mut self,
        wanted: Option<Watts>,
    ) -> Option<(Capabilities, Option<Warning>)> {
        let session = self.session.as_mut().filter(|session| session.power_asked != wanted)?;
        session.power_asked = wanted;
        let gpu = &session.controls[0].id;
        let journal = &mut session.journal;
        let outcome = match wanted {
            Some(wanted) => lower(wanted, gpu, journal, &mut self.board, &mut self.store),
            None => lift(journal, &mut self.board, &mut self.store).map(|()| None),
        };
        if let Ok(limit) = self.board.power_limit(gpu) {
            session.device.power_mode = Some(PowerMode::of_limit(limit.now));
            session.capabilities.platform = session.device.platform();
        }
        let failure = |error| Some(Warning::PowerLimitFailed(format!("{error:#}")));
        Some((session.capabilities.clone(), outcome.unwrap_or_else(failure)))
    }
}

fn lower(
    wanted: Watts,
    gpu: &str,
    journal: &mut Journal,
    board: &mut impl Board,
    store: &mut impl JournalStore,
) -> Result<Option<Warning>> {
    let seen = board.power_limit(gpu)?;
    let ours = journal.power.take().filter(|claim| claim.written_w.contains(&seen.now));
    let found_w = ours.as_ref().map_or(seen.now, |claim| claim.found_w);
    // The limit is in whole watts, so that it reads back as it was written.
    let limit = Watts(wanted.0.floor().max(seen.least.0).min(found_w.0));
    let written_w = ours.map(|_| seen.now).into_iter().chain([limit]).collect();
    journal.power = Some(SavedPowerLimit { control: gpu.to_owned(), found_w, written_w });
    store.save(journal)?;
    board.limit_power(gpu, limit)?;
    let is_adjusted = wanted < seen.least || wanted > found_w;
    let least = seen.least;
    Ok(is_adjusted.then_some(Warning::PowerLimitAdjusted { wanted, limit, least, found: found_w }))
}

fn lift(
    journal: &mut Journal,
    board: &mut impl Board,
    store: &mut impl JournalStore,
) -> Result<()> {
    let Some(claim) = &journal.power else { return Ok(()) };
    claim.undo(board)?;
    journal.power = None;
    store.save(journal)
}
