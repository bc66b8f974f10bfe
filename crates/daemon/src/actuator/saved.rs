//! One clock's limits as they were found, what was written over them, and how to undo that.

use anyhow::{Result, ensure};
use jetgov_core::types::{Hertz, Knob, Limits, RangeEnd};
use serde::{Deserialize, Serialize};

use crate::board::{Board, Control, LockState, State};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedLimits {
    pub control: String,
    #[serde(default = "gpu")]
    pub knob: Knob,
    pub found: Limits,
    /// `found` has the thermal cap as its max. The owner's may be that or any higher one, so a
    /// write would lose it for good.
    #[serde(skip)]
    pub was_max_hidden: bool,
    /// The clocks that a limit may hold on jetgov's account: the pin, and during a switch the
    /// previous one too. Any other value is someone else's, and is left alone.
    pub written_hz: Vec<Hertz>,
    /// Only a clock that has a lock in place of limits has this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock: Option<Lock>,
    /// It could not be undone, and has outlived the power mode that it was made under.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub outdated: bool,
    /// The last clock was written to the max alone. Undoing needs no word of that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_cap: bool,
    /// A cap's min, where that is not what was found or the cap itself. It is among `written_hz`.
    #[serde(skip)]
    pub min_hz: Option<Hertz>,
}

fn gpu() -> Knob {
    Knob::Gpu
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lock {
    pub found: LockState,
    /// No write is under way. During one, the clock can be locked at a rate that nobody chose.
    pub settled: bool,
}

/// What the board's other managers have done since a claim was made.
#[derive(Clone, Copy, Debug, Default)]
pub struct Since {
    /// The limits of a new power mode, which take the place of those found.
    pub new_mode: Option<Limits>,
    pub jetson_clocks: bool,
}

impl SavedLimits {
    /// Reads the control as it is now.
    pub fn new(board: &impl Board, control: &Control) -> Result<Self> {
        let state = board.state(&control.id)?;
        let most = control.mode_limits.unwrap_or(control.full_range()).max;
        Ok(Self {
            control: control.id.clone(),
            knob: control.knob,
            found: state.limits,
            was_max_hidden: state.is_max_hidden && state.limits.max < most,
            written_hz: Vec::new(),
            lock: board.lock_state(&control.id)?.map(|found| Lock { found, settled: false }),
            outdated: false,
            is_cap: false,
            min_hz: None,
        })
    }

    /// As [`Self::new`], for a clock that is better left alone than left with the thermal cap.
    pub fn in_full(board: &impl Board, control: &Control) -> Result<Self> {
        let saved = Self::new(board, control)?;
        ensure!(
            !saved.was_max_hidden,
            "heat is capping {}, which hides its own limits; let the board cool",
            control.id
        );
        Ok(saved)
    }

    /// The highest clock that may be written. jetgov's write replaces the power mode's cap in the
    /// kernel, so it has to enforce that cap itself, and likewise a lower one that the owner set.
    pub fn ceiling(&self, control: &Control) -> Hertz {
        let mode_cap = control.mode_limits.map_or(self.found.max, |limits| limits.max);
        control.at_most(mode_cap.min(self.found.max))
    }

    /// The lowest clock that may be written: the power mode's floor, or a higher one that the owner
    /// set. A pin, as by jetson_clocks, is no floor, or no job could be governed on such a board.
    pub fn floor(&self, control: &Control) -> Hertz {
        let mode_floor = control.mode_limits.unwrap_or(control.full_range()).min;
        let owners = if self.found.is_pin() { mode_floor } else { self.found.min };
        control.at_least(mode_floor.max(owners)).min(self.ceiling(control))
    }

    /// The clock of its pin or its cap.
    pub fn clock(&self) -> Option<Hertz> {
        self.written_hz.last().copied()
    }

    /// Whether a write of its clock was begun over an earlier one, and was not seen to end.
    pub fn is_switching(&self) -> bool {
        self.written_hz.len() > 1 + usize::from(self.min_hz.is_some())
    }

    /// What the limits should read, while it holds any.
    pub fn written(&self) -> Option<Limits> {
        let max = self.clock()?;
        let min = if self.is_cap { self.min_hz.unwrap_or(self.found.min) } else { max };
        Some(Limits { min: min.min(max), max })
    }

    /// Whether `state` is what this claim left, allowing for a thermal cap on top.
    pub fn is_intact(&self, State { limits: seen, is_max_hidden }: State) -> bool {
        let Some(written) = self.written() else { return is_max_hidden || seen == self.found };
        seen == written
            || (is_max_hidden
                && seen.max < written.max
                && [seen.max, written.min].contains(&seen.min))
    }

    /// Puts back what still holds jetgov's value, and gives the limits that it leaves.
    /// `amend` is to journal what should be put back if this process dies halfway.
    pub fn undo(
        &self,
        board: &mut impl Board,
        since: Since,
        amend: impl FnOnce(Self),
    ) -> Result<Limits> {
        let state = board.state(&self.control)?;
        let Some(&highest) = self.written_hz.iter().max() else { return Ok(state.limits) };
        let Some(lock) = &self.lock else { return self.unpin(board, state, highest, since, amend) };
        let seen = state.limits;
        let is_moved = seen.min == seen.max && !self.written_hz.contains(&seen.max);
        // A new mode's cap can move jetgov's own lock.
        if lock.settled && is_moved && (since.new_mode.is_none() || since.jetson_clocks) {
            return Ok(seen);
        }
        amend(Self { lock: Some(Lock { settled: false, ..lock.clone() }), ..self.clone() });
        board.unlock(&self.control, &lock.found)?;
        Ok(board.state(&self.control)?.limits)
    }

    fn unpin(
        &self,
        board: &mut impl Board,
        State { limits: seen, is_max_hidden }: State,
        highest: Hertz,
        Since { new_mode, jetson_clocks }: Since,
        amend: impl FnOnce(Self),
    ) -> Result<Limits> {
        if self.knob == Knob::Cpu && seen == self.found && new_mode.is_none() && !is_max_hidden {
            // cpufreq may have yet to show the pin. If it refuses this write, it refused that too.
            let _ = board.write(&self.control, &seen.writes_to(seen));
            return Ok(seen);
        }
        let is_ours = |clock| self.written_hz.contains(&clock);
        let mut max_is_ours = is_ours(seen.max) || (is_max_hidden && seen.max < highest);
        let mut min_is_ours = is_ours(seen.min);

        // From Linux 5.10 on, a max under our min hides that min until the max rises again.
        if seen.min == seen.max && seen.max < highest && !min_is_ours {
            if max_is_ours {
                min_is_ours = true;
            } else if new_mode.is_some() {
                // The max may not be lifted past the new cap to look beneath it.
                min_is_ours = !jetson_clocks;
            } else {
                // Only lifting the max for an instant shows whose min lies beneath it.
                let found = Limits { min: self.found.min.min(seen.max), max: seen.max };
                amend(Self { found, ..self.clone() });
                board.write(&self.control, &[(RangeEnd::Max, highest)])?;
                let lifted = board.state(&self.control)?.limits;
                max_is_ours = lifted.max <= seen.max;
                min_is_ours = is_ours(lifted.min) || (lifted.is_pin() && lifted.max < highest);
                if !max_is_ours {
                    board.write(&self.control, &[(RangeEnd::Max, seen.max)])?;
                }
            }
        }

        let baseline = new_mode.unwrap_or(self.found);
        // A thermal cap is nobody's max, so it must not lower the min that is put back.
        let max =
            if max_is_ours || (is_max_hidden && min_is_ours) { baseline.max } else { seen.max };
        let target =
            Limits { min: if min_is_ours { baseline.min } else { seen.min }.min(max), max };
        // A limit that reads right needs no write, unless the reading may hide what is stored.
        let masked = is_max_hidden || seen.max < highest && seen.min == seen.max;
        let is_due = |(bound, _): &(RangeEnd, Hertz)| match bound {
            RangeEnd::Min => target.min != seen.min || (min_is_ours && masked),
            RangeEnd::Max => max_is_ours && (target.max != seen.max || masked),
        };
        let writes: Vec<_> = seen.writes_to(target).into_iter().filter(is_due).collect();
        board.write(&self.control, &writes)?;
        Ok(target)
    }
}
