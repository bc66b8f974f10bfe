//! The only writer of clocks: journal first, never above the cap, and never against another program.

mod knobs;
mod power;

use anyhow::{Context, Result, ensure};

use super::claim::{Claim, Since};
use super::journal::{Custody, Journal, Repair};
use super::status::reach;
use crate::board::{Board, Control, Limits, Survey};
use crate::policy::{Loss, LossKind, Reach};
use crate::units::{Hertz, Knob, Setting, Watts};

/// One failed read of the limits is a hiccup; this many in a row mean that the node is gone.
const FAILED_READS: u32 = 3;

pub struct Keeper<B: Board, C: Custody> {
    pub board: B,
    pub custody: C,
    tenure: Option<Tenure>,
}

/// From taking the board to releasing it.
struct Tenure {
    /// Those that may be set: the GPU's, then those of the knobs that were asked for.
    controls: Vec<Control>,
    reach: Reach,
    /// The reach has lost a knob, and nobody has been told.
    is_narrowed: bool,
    /// The GPU's claim comes first. The others are there only while they hold a pin.
    journal: Journal,
    /// The power limit that was last asked for, whatever came of it.
    power_asked: Option<Watts>,
    cpu_was_pinned: Option<bool>,
    failed_reads: u32,
}

impl<B: Board, C: Custody> Keeper<B, C> {
    pub fn new(board: B, custody: C) -> Self {
        Self { board, custody, tenure: None }
    }

    /// Becomes the owner of the board as it is now. Writes nothing but repairs.
    pub fn take(&mut self) -> Result<Reach> {
        let survey = self.board.survey()?;
        match self.custody.acquire() {
            Err(error) if survey.is_card() => {
                return Err(error.context("one jetgov at a time governs a machine, on one card"));
            }
            acquired => acquired?,
        }
        self.begin(&survey).inspect_err(|_| self.custody.surrender())
    }

    fn begin(&mut self, survey: &Survey) -> Result<Reach> {
        let stale = self.custody.load()?;
        let mut journal = stale.clone().unwrap_or_default();
        // A cluster that went offline under a pin must not keep the GPU from being governed.
        if stale.is_some()
            && let Err(error) = journal.undo(&mut self.board, &mut self.custody)
            && (journal.pins(Knob::Gpu) || journal.power.is_some())
        {
            return Err(error);
        }
        let regime = self.board.regime();
        let mode_changed = journal.mode_changed(regime);
        journal.claims.iter_mut().for_each(|claim| claim.outdated |= mode_changed);
        journal.mode_id = regime.mode_id;
        journal.claims.insert(0, Claim::new(&self.board, survey.gpu())?);
        let reach = reach(survey, &journal.claims[0]);
        self.tenure = Some(Tenure {
            controls: vec![survey.gpu().clone()],
            reach: reach.clone(),
            is_narrowed: false,
            journal,
            power_asked: None,
            cpu_was_pinned: regime.cpu_pinned,
            failed_reads: 0,
        });
        Ok(reach)
    }

    /// Puts the limits back. If that fails the journal stays, for [`Self::repair`].
    pub fn release(&mut self) -> Result<()> {
        let Some(mut tenure) = self.tenure.take() else { return Ok(()) };
        let undone = tenure.journal.undo(&mut self.board, &mut self.custody);
        self.custody.surrender();
        undone.map(drop)
    }

    /// Undoes whatever a journal on the disk records.
    pub fn repair(&mut self) -> Result<Vec<Repair>> {
        if self.custody.load()?.is_none() {
            return Ok(Vec::new());
        }
        self.custody.acquire()?;
        let stale = self.custody.load().map(Option::unwrap_or_default);
        let repairs = stale.and_then(|mut stale| stale.undo(&mut self.board, &mut self.custody));
        self.custody.surrender();
        repairs
    }

    /// The claim on the GPU, while the board is held.
    pub fn gpu_claim(&self) -> Option<&Claim> {
        self.tenure.as_ref().map(|tenure| &tenure.journal.claims[0])
    }

    /// Whether the board is still as this keeper left it.
    pub fn check(&mut self) -> Result<(), Loss> {
        let Some(tenure) = &mut self.tenure else { return Ok(()) };
        let claims = tenure.controls.iter().filter_map(|control| tenure.journal.claim(&control.id));
        let states: Vec<_> =
            claims.map(|claim| (claim, self.board.state(&claim.control))).collect();
        let regime = self.board.regime();
        let loss = |kind, message: &str| Err(Loss { kind, message: message.to_owned() });
        if tenure.journal.mode_changed(regime) {
            return loss(LossKind::ModeChanged, "the power mode changed, and its limits now apply");
        }
        let mut unread = None;
        for (claim, state) in states {
            match state {
                Ok(state) if claim.is_intact(state) => {}
                Ok(state) => {
                    let message = format!(
                        "another program (nvpmodel, jetson_clocks or jtop?) set {} to {}, and \
                         jetgov leaves it so",
                        claim.control, state.limits
                    );
                    return loss(LossKind::Overruled, &message);
                }
                Err(error) => unread = unread.or(Some((claim.knob, error))),
            }
        }
        if (tenure.cpu_was_pinned, regime.cpu_pinned) == (Some(false), Some(true))
            && !tenure.journal.pins(Knob::Cpu)
        {
            let message = "the CPU was pinned, as jetson_clocks does, so jetgov lets go of the GPU; \
                run jetson_clocks again if the GPU is to stay at its top clock";
            return loss(LossKind::Overruled, message);
        }
        tenure.failed_reads = if unread.is_some() { tenure.failed_reads + 1 } else { 0 };
        match unread {
            Some((knob, error)) if tenure.failed_reads >= FAILED_READS => self.fail(knob, &error),
            _ => Ok(()),
        }
    }

    /// Pins the clocks of `setting` and frees the others. Says whether anything changed.
    pub fn set(&mut self, setting: Setting) -> Result<bool, Loss> {
        if self.next_change(setting).is_none() {
            return Ok(false);
        }
        self.check()?;
        while let Some((control, clock)) = self.next_change(setting) {
            if let Err(error) = self.switch(&control, clock) {
                self.fail(control.knob, &error)?;
            }
        }
        Ok(true)
    }

    fn next_change(&self, setting: Setting) -> Option<(Control, Option<Hertz>)> {
        let tenure = self.tenure.as_ref()?;
        tenure.controls.iter().find_map(|control| {
            let claim = tenure.journal.claim(&control.id);
            let wanted = setting.get(control.knob).map(|clock| allowed(control, claim, clock));
            (wanted != claim.and_then(Claim::pin)).then(|| (control.clone(), wanted))
        })
    }

    fn switch(&mut self, control: &Control, clock: Option<Hertz>) -> Result<()> {
        let tenure = self.tenure.as_mut().context("the board is not held")?;
        let journal = &mut tenure.journal;
        let Some(clock) = clock else {
            journal.free(&control.id, Since::default(), &mut self.board, &mut self.custody)?;
            return tenure.save_freed(&mut self.custody);
        };
        let index = journal.claims.iter().position(|claim| claim.control == control.id);
        let index = index.unwrap_or(journal.claims.len());
        if index == journal.claims.len() {
            journal.claims.push(Claim::new(&self.board, control)?);
        }
        let before = self.board.state(&control.id)?.limits;
        let claim = &mut journal.claims[index];
        let clock = allowed(control, Some(claim), clock);
        claim.written_hz.push(clock);
        claim.lock.iter_mut().for_each(|lock| lock.settled = false);
        if let Err(error) = self.custody.save(journal) {
            journal.claims[index].written_hz.pop();
            return Err(error.context("no clock is set without a journal to undo it"));
        }
        self.board.write(&control.id, &before.writes_to(Limits::pin(clock)))?;
        let (claim, state) = (&mut journal.claims[index], self.board.state(&control.id)?);
        ensure!(
            claim.is_intact(state),
            "{} reads {} after {clock} was written to it; look for another program that manages \
             the clock, and at dmesg",
            control.id,
            state.limits
        );
        claim.written_hz = vec![clock];
        if let Some(lock) = &mut claim.lock {
            lock.settled = true;
            // Without this, a repair would only be readier to unlock.
            let _ = self.custody.save(journal);
        }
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
