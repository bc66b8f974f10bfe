//! Each card's power limit, which like a clock is journalled first and never raised.

use anyhow::Result;
use jetgov_core::outcome::Warning;
use jetgov_core::types::{Capabilities, Watts};

use super::journal::SavedPowerLimit;
use super::{Actuator, Journal, JournalStore};
use crate::board::{Board, PowerMode};

impl<B: Board, C: JournalStore> Actuator<B, C> {
    /// If `wanted` is new, acts on it, and gives the capabilities under that limit and any new warnings.
    pub fn limit_power(&mut self, wanted: Option<Watts>) -> Option<(Capabilities, Vec<Warning>)> {
        let (board, store) = (&mut self.board, &mut self.store);
        let session = self.session.as_mut()?;
        let (device, journal) = (&mut session.device, &mut session.journal);
        if session.power_asked.replace(wanted) == Some(wanted)
            || (wanted.is_none() && journal.power.is_empty())
        {
            return None;
        }
        let is_lifted = |card: &str| wanted.is_none() || device.gpus().all(|gpu| gpu.id != card);
        let lifted = journal.undo_power(board, is_lifted).and_then(|_| store.save(journal));
        let mut outcomes = vec![lifted.map(|()| None)];
        if let Some(wanted) = wanted {
            outcomes.extend(device.gpus().map(|gpu| lower(wanted, &gpu.id, journal, board, store)));
        }
        if let Some(mode) = PowerMode::of_cards(board, device.gpus()) {
            device.power_mode = Some(mode);
            session.capabilities.platform = device.platform();
        }
        let failure = |error| Some(Warning::PowerLimitFailed(format!("{error:#}")));
        let mut warnings =
            Vec::from_iter(outcomes.into_iter().filter_map(|it| it.unwrap_or_else(failure)));
        warnings.dedup();
        // The limit is set anew again and again, and a warning that still holds is no news.
        let told = std::mem::replace(&mut self.power_warnings, warnings.clone());
        warnings.retain(|warning| !told.contains(warning));
        Some((session.capabilities.clone(), warnings))
    }

    /// Whether each card that answers has taken the power limit.
    pub fn keeps_power_limit(&self) -> bool {
        let has_failed = |warning: &Warning| matches!(warning, Warning::PowerLimitFailed(_));
        self.session.is_some() && !self.power_warnings.iter().any(has_failed)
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
    let present = board.lock_state(gpu)?.unwrap_or_default();
    let earlier = journal.power.extract_if(.., |claim| claim.control == gpu).next();
    let ours = earlier.as_ref().filter(|claim| claim.written_w.contains(&seen.now));
    let found_w = ours.map_or(seen.now, |claim| claim.found_w);
    // The limit is in whole watts, so that it reads back as it was written.
    let limit = Watts(wanted.0.floor().max(seen.least.0).min(found_w.0));
    let written_w = ours.map(|_| seen.now).into_iter().chain([limit]).collect();
    let found = earlier.map_or(present, |claim| claim.found);
    journal.power.push(SavedPowerLimit { control: gpu.to_owned(), found_w, written_w, found });
    store.save(journal)?;
    board.limit_power(gpu, limit)?;
    let is_adjusted = wanted < seen.least || wanted > found_w;
    let least = seen.least;
    Ok(is_adjusted.then_some(Warning::PowerLimitAdjusted { wanted, limit, least, found: found_w }))
}
