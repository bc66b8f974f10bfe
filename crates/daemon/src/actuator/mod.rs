//! The only writer of clocks: journal first, never outside the owner's limits, and
//! never against another program.

mod capabilities;
mod journal;
mod knobs;
mod past_writes;
mod power;
mod saved;

use anyhow::{Context, Result, ensure};
use jetgov_core::outcome::{Loss, Warning};
use jetgov_core::types::{BoardLimits, Capabilities, Demand, Hertz, Knob, Watts};

use self::capabilities::capabilities;
pub use self::journal::{InProcessStore, Journal, JournalStore, Repair};
use self::past_writes::PastWrites;
pub use self::saved::SavedLimits;
use self::saved::Since;
use crate::board::{Board, Control, DeviceInfo, State};
use crate::words::Describe;

/// One failed read of the limits is a hiccup; this many in a row mean that the node is gone.
const FAILED_READS: u32 = 3;

pub struct Actuator<B: Board, C: JournalStore> {
    pub board: B,
    pub store: C,
    session: Option<Session>,
    past_writes: PastWrites,
    /// The GPU's control, once it has been discovered.
    gpu: Option<String>,
    /// The clocks were lost, and the cards' power limits are still in the journal.
    has_left_limits: bool,
    /// What came of setting those limits the last time.
    power_warnings: Vec<Warning>,
}

/// What is to be written to one control.
struct Change {
    control: Control,
    /// The clock to set. None frees the control.
    clock: Option<Hertz>,
    is_cap: bool,
}

/// What the actuator holds from taking the board until releasing it.
struct Session {
    /// The board as it was found. Discovering it anew could lose a sensor for the rest of the
    /// session.
    device: DeviceInfo,
    /// The controls that may be set: the GPU's, then those of the knobs that were asked for.
    controls: Vec<Control>,
    capabilities: Capabilities,
    /// The capabilities have lost a knob, and nobody has been told.
    is_narrowed: bool,
    /// Each GPU that may be set has a claim. The other knobs have one only while they hold a pin.
    journal: Journal,
    /// The power limit that was last asked for, or that none was, whatever came of it.
    power_asked: Option<Option<Watts>>,
    cpu_was_pinned: Option<bool>,
    failed_reads: u32,
}

impl<B: Board, C: JournalStore> Actuator<B, C> {
    pub fn new(board: B, store: C) -> Self {
        Self {
            board,
            store,
            session: None,
            past_writes: PastWrites::default(),
            gpu: None,
            has_left_limits: false,
            power_warnings: Vec::new(),
        }
    }

    /// Becomes the owner of the board as it is now. Writes nothing but repairs.
    pub fn take(&mut self) -> Result<Capabilities> {
        let device = self.discover()?;
        match self.store.acquire() {
            Err(error) if device.is_card => {
                return Err(error.context(
                    "one jetgov at a time governs a machine, on one card or on several as one",
                ));
            }
            acquired => acquired?,
        }
        self.begin(&device).inspect_err(|_| self.store.release())
    }

    /// What the board offers, for one who only reads it. It takes no lock, and no root.
    pub fn survey(&mut self) -> Result<Capabilities> {
        let device = self.discover()?;
        Ok(capabilities(&device, &SavedLimits::new(&self.board, device.gpu())?))
    }

    /// Refuses a limit on the clock that is under the floor. A board that is not there yet can't tell.
    pub fn check_limits(&mut self, limits: BoardLimits) -> Result<()> {
        let Some(clock) = limits.max_clock_hz else { return Ok(()) };
        let Some(board) = self.capabilities().cloned().or_else(|| self.survey().ok()) else {
            return Ok(());
        };
        let reason = board.floor_reason.map(|reason| format!(" ({})", reason.describe()));
        ensure!(
            clock >= board.floor || clock.means(board.floor),
            "a max clock of {clock} is under the GPU's lowest clock{}; give {} or more",
            reason.unwrap_or_default(),
            board.floor
        );
        Ok(())
    }

    fn discover(&mut self) -> Result<DeviceInfo> {
        self.board.discover().inspect(|device| self.gpu = Some(device.gpu().id.clone()))
    }

    /// As it reads now, whoever holds it.
    pub fn gpu_state(&self) -> Option<State> {
        self.board.state(self.gpu.as_ref()?).ok()
    }

    fn begin(&mut self, device: &DeviceInfo) -> Result<Capabilities> {
        let stale = self.store.load()?;
        let mut journal = stale.clone().unwrap_or_default();
        // A cluster that went offline under a pin must not keep the GPU from being governed, and nor
        // must another card. Power limits stay until [`Self::limit_power`] says which are wanted.
        if stale.is_some()
            && let Err(error) = journal.undo_clocks(&mut self.board, &mut self.store)
            && device.gpus().any(|gpu| journal.claim(&gpu.id).is_some())
        {
            return Err(error);
        }
        let external_state = self.board.external_state();
        let mode_changed = journal.mode_changed(external_state);
        journal.claims.iter_mut().for_each(|claim| claim.outdated |= mode_changed);
        journal.mode_id = external_state.mode_id;
        let found = SavedLimits::new(&self.board, device.gpu())?;
        let capabilities = capabilities(device, &found);
        self.past_writes.note_take(&found);
        let is_settable = |_: &&Control| device.clocks_refusal().is_none();
        let controls = Vec::from_iter(device.gpus().filter(is_settable).cloned());
        for control in &controls {
            journal.claims.push(SavedLimits::new(&self.board, control)?);
        }
        self.session = Some(Session {
            device: device.clone(),
            controls,
            capabilities: capabilities.clone(),
            is_narrowed: false,
            journal,
            power_asked: None,
            cpu_was_pinned: external_state.cpu_pinned,
            failed_reads: 0,
        });
        Ok(capabilities)
    }

    /// Puts the limits back. If that fails the journal stays, for [`Self::repair`].
    pub fn release(&mut self) -> Result<()> {
        self.power_warnings.clear();
        if std::mem::take(&mut self.has_left_limits) && self.session.is_none() {
            return self.repair().map(drop);
        }
        self.end_session(Journal::undo)
    }

    /// Puts only the clocks back. One card that fails must not cost the others their power limit.
    pub fn release_clocks(&mut self) -> Result<()> {
        self.has_left_limits |=
            self.session.as_ref().is_some_and(|it| !it.journal.power.is_empty());
        self.end_session(Journal::undo_clocks)
    }

    fn end_session(
        &mut self,
        undo: impl FnOnce(&mut Journal, &mut B, &mut C) -> Result<Vec<Repair>>,
    ) -> Result<()> {
        let Some(mut session) = self.session.take() else { return Ok(()) };
        for gpu in session.journal.claims.iter_mut().filter(|claim| claim.knob == Knob::Gpu) {
            // A write-back takes back the foreign write that the GPU was then found with. A switch
            // that failed also leaves an earlier clock, but that is no write-back.
            if let Ok(state) = self.board.state(&gpu.control)
                && !gpu.is_switching()
                && !gpu.is_intact(state)
                && let Some(past_write) = self.past_writes.find(&gpu.control, state, true)
            {
                gpu.found = past_write.found;
            }
        }
        let undone = undo(&mut session.journal, &mut self.board, &mut self.store);
        self.store.release();
        undone.map(drop)
    }

    /// Undoes whatever a journal on the disk records.
    pub fn repair(&mut self) -> Result<Vec<Repair>> {
        if self.store.load()?.is_none() {
            return Ok(Vec::new());
        }
        self.store.acquire()?;
        let stale = self.store.load().map(Option::unwrap_or_default);
        let repairs = stale.and_then(|mut stale| stale.undo(&mut self.board, &mut self.store));
        self.store.release();
        repairs
    }

    /// The board as it was taken, while it is held.
    pub fn device(&self) -> Option<&DeviceInfo> {
        self.session.as_ref().map(|session| &session.device)
    }

    pub fn capabilities(&self) -> Option<&Capabilities> {
        self.session.as_ref().map(|session| &session.capabilities)
    }

    /// The claim on the GPU, while the board is held. Those of several cards are alike.
    pub fn gpu_claim(&self) -> Option<&SavedLimits> {
        self.session.as_ref().and_then(|session| session.journal.claim(&session.device.gpu().id))
    }

    /// Whether the board is still as this actuator left it.
    pub fn check(&mut self) -> Result<(), Loss> {
        let Some(session) = &mut self.session else { return Ok(()) };
        let claims =
            session.controls.iter().filter_map(|control| session.journal.claim(&control.id));
        let states: Vec<_> =
            claims.map(|claim| (claim, self.board.state(&claim.control))).collect();
        let external_state = self.board.external_state();
        if session.journal.mode_changed(external_state) {
            return Err(Loss::ModeChanged);
        }
        let mut unread = None;
        for (claim, state) in states {
            match state {
                // The heat has lifted, and the owner's limits show for the first time.
                Ok(state) if claim.was_max_hidden && !state.is_max_hidden => {
                    return Err(Loss::HeatHidesLimits);
                }
                Ok(state) if claim.is_intact(state) => {}
                Ok(state) => {
                    return Err(Loss::Overruled {
                        control: claim.control.clone(),
                        limits: state.limits,
                    });
                }
                Err(error) => unread = unread.or(Some((claim.knob, error))),
            }
        }
        if (session.cpu_was_pinned, external_state.cpu_pinned) == (Some(false), Some(true))
            && !session.journal.pins(Knob::Cpu)
        {
            return Err(Loss::CpuPinned);
        }
        session.failed_reads = if unread.is_some() { session.failed_reads + 1 } else { 0 };
        match unread {
            Some((knob, error)) if session.failed_reads >= FAILED_READS => self.fail(knob, &error),
            _ => Ok(()),
        }
    }

    /// Sets the clocks of `demand` and frees the others. Says whether anything changed.
    pub fn set(&mut self, demand: Demand) -> Result<bool, Loss> {
        if self.next_change(demand).is_none() {
            return Ok(false);
        }
        self.check()?;
        while let Some(change) = self.next_change(demand) {
            if let Err(error) = self.switch(&change) {
                self.fail(change.control.knob, &error)?;
            }
        }
        Ok(true)
    }

    fn next_change(&self, demand: Demand) -> Option<Change> {
        let session = self.session.as_ref()?;
        session.controls.iter().find_map(|control| {
            let claim = session.journal.claim(&control.id);
            let clock = demand.setting.get(control.knob).map(|it| allowed(control, claim, it));
            let is_cap = match control.knob {
                Knob::Gpu => demand.is_cap,
                Knob::Cpu => demand.is_cpu_cap,
                Knob::Mem => false,
            };
            let present = claim.and_then(|claim| Some((claim.clock()?, claim.is_cap)));
            (clock.map(|clock| (clock, is_cap)) != present).then(|| Change {
                control: control.clone(),
                clock,
                is_cap,
            })
        })
    }

    fn switch(&mut self, Change { control, clock, is_cap }: &Change) -> Result<()> {
        let session = self.session.as_mut().context("the board is not held")?;
        let journal = &mut session.journal;
        let Some(clock) = *clock else {
            journal.free(&control.id, Since::default(), &mut self.board, &mut self.store)?;
            return session.save_freed(&mut self.store);
        };
        let index = journal.claims.iter().position(|claim| claim.control == control.id);
        let index = index.unwrap_or(journal.claims.len());
        if index == journal.claims.len() {
            journal.claims.push(SavedLimits::in_full(&self.board, control)?);
        }
        let before = self.board.state(&control.id)?.limits;
        let claim = &mut journal.claims[index];
        let clock = allowed(control, Some(claim), clock);
        let unchanged = claim.clone();
        // From this write on, the thermal cap that was found is all that is left of the owner's max.
        claim.was_max_hidden = false;
        claim.written_hz.push(clock);
        claim.is_cap = *is_cap;
        claim.min_hz = None;
        if *is_cap && claim.found.min >= clock && self.past_writes.are_hidden_by(claim) {
            let lower = control.clocks.iter().copied().rfind(|lower| *lower < clock);
            claim.min_hz = lower.filter(|lower| *lower >= claim.floor(control));
            claim.written_hz.splice(..0, claim.min_hz);
        }
        let limits = claim.written().expect("it has a clock");
        claim.lock.iter_mut().for_each(|lock| lock.settled = false);
        if let Err(error) = self.store.save(journal) {
            journal.claims[index] = unchanged;
            return Err(error.context("no clock is set without a journal to undo it"));
        }
        self.board.write(&control.id, &before.writes_to(limits))?;
        let claim = &mut journal.claims[index];
        let state = self.board.state(&control.id)?;
        ensure!(
            claim.is_intact(state),
            "{} reads {} after {clock} was written to it; look for another program that manages \
             the clock, and at dmesg",
            control.id,
            state.limits
        );
        claim.written_hz = claim.min_hz.into_iter().chain([clock]).collect();
        self.past_writes.note(claim, journal.mode_id);
        if let Some(lock) = &mut claim.lock {
            lock.settled = true;
            // Without this, a repair would only be readier to unlock.
            let _ = self.store.save(journal);
        }
        Ok(())
    }
}

impl<B: Board, C: JournalStore> Drop for Actuator<B, C> {
    fn drop(&mut self) {
        // On failure the journal stays, and the guardian or the next jetgov tries again.
        let _ = self.release();
        let _ = self.undo_past_writes();
    }
}

fn allowed(control: &Control, claim: Option<&SavedLimits>, clock: Hertz) -> Hertz {
    let within = |claim: &SavedLimits| clock.clamp(claim.floor(control), claim.ceiling(control));
    control.at_most(claim.map_or(clock, within))
}
