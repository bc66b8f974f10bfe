//! The only writer of clocks: journal first, never above the cap, and never against another program.

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::claim::Claim;
use super::journal::{Custody, Journal};
use super::status::reach;
use crate::board::{Board, Control, Limits, Regime, Survey};
use crate::policy::{Loss, LossKind, Reach};
use crate::units::{Hertz, Knob, Setting};

/// One failed read of the limits is a hiccup; this many in a row mean that the node is gone.
const FAILED_READS: u32 = 3;

pub struct Keeper<B: Board, C: Custody> {
    pub board: B,
    pub custody: C,
    tenure: Option<Tenure>,
}

/// From taking the board to releasing it.
struct Tenure {
    survey: Survey,
    regime: Regime,
    journal: Journal,
    failed_reads: u32,
}

/// A clock that an earlier process had left pinned.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Repair {
    pub control: String,
    #[serde(flatten)]
    pub limits: Limits,
}

impl std::fmt::Display for Repair {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "restored {} to {}", self.control, self.limits)
    }
}

impl<B: Board, C: Custody> Keeper<B, C> {
    pub fn new(board: B, custody: C) -> Self {
        Self { board, custody, tenure: None }
    }

    /// Becomes the owner of the board as it is now. Writes nothing but repairs.
    pub fn take(&mut self) -> Result<Reach> {
        let survey = self.board.survey()?;
        self.custody.acquire()?;
        self.begin(survey).inspect_err(|_| self.custody.surrender())
    }

    fn begin(&mut self, survey: Survey) -> Result<Reach> {
        if let Some(stale) = self.custody.load()? {
            self.undo(&stale)?;
        }
        let regime = self.board.regime();
        let claim = Claim::new(survey.gpu(), self.board.state(&survey.gpu().id)?)?;
        let reach = reach(&survey, &claim);
        let journal = Journal { mode_id: regime.mode_id, claims: vec![claim] };
        self.tenure = Some(Tenure { survey, regime, journal, failed_reads: 0 });
        Ok(reach)
    }

    /// Puts the limits back. If that fails the journal stays, for [`Self::repair`].
    pub fn release(&mut self) -> Result<()> {
        let Some(tenure) = self.tenure.take() else { return Ok(()) };
        let undone = self.undo(&tenure.journal);
        self.custody.surrender();
        undone.map(drop)
    }

    /// Undoes whatever a journal on the disk records.
    pub fn repair(&mut self) -> Result<Vec<Repair>> {
        if self.custody.load()?.is_none() {
            return Ok(Vec::new());
        }
        self.custody.acquire()?;
        let stale = self.custody.load();
        let repairs = stale.and_then(|stale| self.undo(&stale.unwrap_or_default()));
        self.custody.surrender();
        repairs
    }

    fn undo(&mut self, journal: &Journal) -> Result<Vec<Repair>> {
        let mut repairs = Vec::new();
        let pinned: Vec<_> =
            journal.claims.iter().enumerate().filter(|(_, claim)| claim.pin().is_some()).collect();
        if !pinned.is_empty() {
            let survey = self.board.survey()?;
            let mode_changed = mode_changed(journal.mode_id, self.board.regime());
            for (index, claim) in pinned {
                let control = survey.controls.iter().find(|control| control.id == claim.control);
                let new_mode =
                    control.and_then(|control| control.mode_limits).filter(|_| mode_changed);
                let limits = claim.undo(&mut self.board, new_mode, |found| {
                    let mut amended = journal.clone();
                    amended.claims[index].found = found;
                    // A full disk must not keep the clock from being put back.
                    let _ = self.custody.save(&amended);
                });
                repairs
                    .push(limits.map(|limits| Repair { control: claim.control.clone(), limits }));
            }
        }
        let repairs = repairs.into_iter().collect::<Result<_>>()?;
        self.custody.clear()?;
        Ok(repairs)
    }

    /// The claim on the GPU, while the board is held.
    pub fn gpu_claim(&self) -> Option<&Claim> {
        self.tenure.as_ref().map(|tenure| &tenure.journal.claims[0])
    }

    /// Whether the board is still as this keeper left it.
    pub fn check(&mut self) -> Result<(), Loss> {
        let Some(tenure) = &mut self.tenure else { return Ok(()) };
        let claims = &tenure.journal.claims;
        let states: Result<Vec<_>> =
            claims.iter().map(|claim| self.board.state(&claim.control)).collect();
        let regime = self.board.regime();
        let loss = |kind, message: &str| Err(Loss { kind, message: message.to_owned() });
        if mode_changed(tenure.regime.mode_id, regime) {
            return loss(LossKind::ModeChanged, "the power mode changed, and its limits now apply");
        }
        let states = match states {
            Ok(states) => states,
            Err(error) => {
                tenure.failed_reads += 1;
                let gone = tenure.failed_reads >= FAILED_READS;
                return if gone { Err(Loss::unavailable(error)) } else { Ok(()) };
            }
        };
        tenure.failed_reads = 0;
        if let Some((claim, state)) =
            claims.iter().zip(states).find(|(claim, state)| !claim.is_intact(*state))
        {
            let message = format!(
                "another program (nvpmodel, jetson_clocks or jtop?) set {} to {}, and jetgov \
                 leaves it so",
                claim.control, state.limits
            );
            return loss(LossKind::Overruled, &message);
        }
        let is_claimed = |control: &Control| claims.iter().any(|claim| claim.control == control.id);
        let has_cpu = tenure
            .survey
            .controls
            .iter()
            .any(|control| control.knob == Knob::Cpu && is_claimed(control));
        if !has_cpu && (tenure.regime.cpu_pinned, regime.cpu_pinned) == (Some(false), Some(true)) {
            let message = "the CPU was pinned, as jetson_clocks does, so jetgov lets go of the GPU; \
                run jetson_clocks again if the GPU is to stay at its top clock";
            return loss(LossKind::Overruled, message);
        }
        Ok(())
    }

    /// Pins the clocks of `setting` and frees the others. Says whether anything changed.
    pub fn set(&mut self, setting: Setting) -> Result<bool, Loss> {
        let Some(tenure) = &self.tenure else { return Ok(false) };
        let changes: Vec<_> = (tenure.survey.controls.iter())
            .filter_map(|control| {
                let claim = tenure.journal.claims.iter().find(|claim| claim.control == control.id);
                let allow = |clock| allowed(control, claim, clock);
                let wanted = setting.get(control.knob).map(allow);
                (wanted != claim.and_then(Claim::pin)).then(|| (control.clone(), wanted))
            })
            .collect();
        if changes.is_empty() {
            return Ok(false);
        }
        self.check()?;
        for (control, clock) in changes {
            self.switch(&control, clock).map_err(Loss::unavailable)?;
        }
        Ok(true)
    }

    fn switch(&mut self, control: &Control, clock: Option<Hertz>) -> Result<()> {
        let journal = &mut self.tenure.as_mut().context("the board is not held")?.journal;
        let state = self.board.state(&control.id)?;
        let index = journal.claims.iter().position(|claim| claim.control == control.id);
        let index = index.unwrap_or(journal.claims.len());
        if index == journal.claims.len() {
            journal.claims.push(Claim::new(control, state)?);
        }
        let Some(clock) = clock else {
            journal.claims[index].undo(&mut self.board, None, drop)?;
            journal.claims[index].written_hz.clear();
            return self.custody.save(journal);
        };
        let clock = allowed(control, Some(&journal.claims[index]), clock);
        journal.claims[index].written_hz.push(clock);
        if let Err(error) = self.custody.save(journal) {
            journal.claims[index].written_hz.pop();
            return Err(error.context("no clock is set without a journal to undo it"));
        }
        self.board.write(&control.id, &state.limits.writes_to(Limits::pin(clock)))?;
        let (claim, state) = (&mut journal.claims[index], self.board.state(&control.id)?);
        ensure!(
            claim.is_intact(state),
            "{} reads {} after {clock} was written to it; look for another program that manages \
             the clock, and at dmesg",
            control.id,
            state.limits
        );
        claim.written_hz = vec![clock];
        Ok(())
    }
}

impl<B: Board, C: Custody> Drop for Keeper<B, C> {
    fn drop(&mut self) {
        // On failure the journal stays, and the guardian or the next jetgov tries again.
        let _ = self.release();
    }
}

fn allowed(control: &Control, claim: Option<&Claim>, clock: Hertz) -> Hertz {
    control.at_most(claim.map_or(clock, |claim| clock.min(claim.ceiling(control))))
}

/// A status file that can't be read, as while nvpmodel rewrites it, is no change.
fn mode_changed(before: Option<u32>, now: Regime) -> bool {
    now.mode_id.is_some() && now.mode_id != before
}
