//! One clock's limits as they were found, what was written over them, and how to undo that.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::board::{Board, Bound, Control, Limits, State};
use crate::units::Hertz;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub control: String,
    pub found: Limits,
    /// The clocks that a limit may hold on jetgov's account: the pin, and during a switch the
    /// previous one too. Any other value is someone else's, and is left alone.
    pub written_hz: Vec<Hertz>,
}

impl Claim {
    pub fn new(control: &Control, state: State) -> Result<Self> {
        // The thermal cap shows in the limits. Written back, it would outlast the heat.
        let found = match (state.throttled, control.mode_limits) {
            (false, _) => state.limits,
            (true, Some(limits)) => limits,
            (true, None) if state.limits == control.full_range() => state.limits,
            (true, None) => bail!(
                "heat is capping {} and the power mode is unknown, so its own limits can't be \
                 told from that cap; let the board cool",
                control.id
            ),
        };
        Ok(Self { control: control.id.clone(), found, written_hz: Vec::new() })
    }

    /// The highest clock that may be written. jetgov's write replaces the power mode's cap in the
    /// kernel, so it has to enforce that cap itself, and likewise a lower one that the owner set.
    pub fn ceiling(&self, control: &Control) -> Hertz {
        let mode_cap = control.mode_limits.map_or(self.found.max, |limits| limits.max);
        control.at_most(mode_cap.min(self.found.max))
    }

    pub fn pin(&self) -> Option<Hertz> {
        self.written_hz.last().copied()
    }

    /// Whether `state` is what this claim left, allowing for a thermal cap on top.
    pub fn is_intact(&self, State { limits: seen, throttled }: State) -> bool {
        let Some(pin) = self.pin() else { return throttled || seen == self.found };
        seen == Limits::pin(pin)
            || (throttled && seen.max < pin && [seen.max, pin].contains(&seen.min))
    }

    /// Puts back each limit that still holds jetgov's value. If the power mode has changed since,
    /// `new_mode` has the limits that take the place of those found. Gives the limits it leaves.
    /// `amend` is to journal what should be put back if this process dies halfway.
    pub fn undo(
        &self,
        board: &mut impl Board,
        new_mode: Option<Limits>,
        amend: impl FnOnce(Limits),
    ) -> Result<Limits> {
        let State { limits: seen, throttled } = board.state(&self.control)?;
        let Some(&highest) = self.written_hz.iter().max() else { return Ok(seen) };
        let is_ours = |clock| self.written_hz.contains(&clock);
        let mut max_is_ours = is_ours(seen.max) || (throttled && seen.max < highest);
        let mut min_is_ours = is_ours(seen.min);

        // From Linux 5.10 on, a max under our min hides that min until the max rises again.
        if seen.min == seen.max && seen.max < highest && !min_is_ours {
            if max_is_ours {
                min_is_ours = true;
            } else if new_mode.is_some() {
                // The max may not be lifted past the new cap, so the CPU has to tell whether
                // jetson_clocks followed nvpmodel.
                min_is_ours = board.regime().cpu_pinned != Some(true);
            } else {
                // Only lifting the max for an instant shows whose min lies beneath it.
                amend(Limits { min: self.found.min.min(seen.max), max: seen.max });
                board.write(&self.control, &[(Bound::Max, highest)])?;
                let lifted = board.state(&self.control)?.limits;
                max_is_ours = lifted.max < highest;
                min_is_ours = max_is_ours || is_ours(lifted.min);
                if !max_is_ours {
                    board.write(&self.control, &[(Bound::Max, seen.max)])?;
                }
            }
        }

        let baseline = new_mode.unwrap_or(self.found);
        let max = if max_is_ours { baseline.max } else { seen.max };
        let target =
            Limits { min: if min_is_ours { baseline.min } else { seen.min }.min(max), max };
        // A limit that reads right needs no write, unless the reading may hide what is stored.
        let masked = throttled || seen.max < highest && seen.min == seen.max;
        let is_due = |(bound, _): &(Bound, Hertz)| match bound {
            Bound::Min => target.min != seen.min || (min_is_ours && masked),
            Bound::Max => target.max != seen.max || (max_is_ours && masked),
        };
        let writes: Vec<_> = seen.writes_to(target).into_iter().filter(is_due).collect();
        board.write(&self.control, &writes)?;
        Ok(target)
    }
}
