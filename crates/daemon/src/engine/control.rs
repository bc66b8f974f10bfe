//! When the engine takes the board, gives way to another program, and puts the board back.

use std::time::Duration;

use jetgov_core::governor::{Access, Input};
use jetgov_core::outcome::{Loss, Warning};
use jetgov_core::types::{Capabilities, Watts};

use super::Engine;
use super::backoff::Traces;
use crate::actuator::JournalStore;
use crate::board::Board;

const RETRY_PERIOD: Duration = Duration::from_secs(1);
/// nvpmodel writes the limits and its status file one after the other. Undoing in between could
/// put an old cap over a new one.
const GIVE_WAY_TIME: Duration = Duration::from_millis(400);
/// A board that is held for its limits alone is looked at anew this often, while it shows no sensors.
const SENSOR_SEARCH_PERIOD: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ControlState {
    /// The board is not held. A new lease or spec, a limit or the end of a backoff takes it.
    Released,
    Held,
    /// Another program is changing the limits; nothing is written until it must be done.
    GivingWay {
        until: Duration,
    },
    /// The board could not be taken, or not be put back.
    Retrying {
        at: Duration,
    },
}

impl<B: Board, C: JournalStore> Engine<B, C> {
    pub(super) fn take_or_release(&mut self, now: Duration) {
        let has_jobs = self.governor.jobs() > 0;
        let power_limit = self.power_limit();
        let is_needed = self.governor.needs_control() || power_limit.is_some();
        let has_limits = !self.governor.limits().is_empty() || self.standing_power_limit.is_some();
        self.asked &= has_jobs;
        let mut is_due = has_limits;
        match self.control_state {
            ControlState::GivingWay { until } if now < until => return,
            ControlState::GivingWay { .. } => self.release(now),
            ControlState::Held if !is_needed || (!has_jobs && self.lacks_sensors(now)) => {
                self.release(now);
            }
            ControlState::Held if self.next_look_at_cards().is_some_and(|at| at <= now) => {
                self.release(now);
                is_due = true;
            }
            ControlState::Held
                if self.access == Access::LimitsOnly && !has_limits && !self.asked =>
            {
                self.release(now);
            }
            ControlState::Retrying { at } if now >= at && !is_needed => {
                let repaired = self.actuator.repair().is_ok();
                self.control_state = if repaired {
                    ControlState::Released
                } else {
                    ControlState::Retrying { at: now + RETRY_PERIOD }
                };
            }
            ControlState::Retrying { at } => is_due = now >= at,
            ControlState::Released if !has_jobs => self.undo_past_writes(now),
            ControlState::Held | ControlState::Released => {}
        }
        if !has_jobs {
            self.actuator.forget_past_writes();
        }
        let is_asked = std::mem::take(&mut self.asked);
        if is_asked && self.access == Access::LimitsOnly {
            self.access = Access::Full;
            self.backoff.end(now);
            self.announce_gain(now);
        }
        let is_free =
            !matches!(self.control_state, ControlState::Held | ControlState::GivingWay { .. });
        if (is_asked || is_due) && is_needed && is_free {
            self.take(now, is_asked);
        } else if is_asked
            && is_free
            && let Err(error) = self.survey(now)
        {
            self.governor.handle(now, Input::Lost(Loss::Unavailable(format!("{error:#}"))));
        }
        if is_asked && !is_free && self.clocks_refusal().is_some() {
            self.announce_gain(now);
        }
        if let Some((capabilities, warnings)) = self.actuator.limit_power(power_limit) {
            self.gain(now, capabilities);
            for warning in warnings {
                self.governor.handle(now, Input::Warning(warning));
            }
        }
        if let Some(capabilities) = self.actuator.widen(&self.governor.knobs()) {
            self.gain(now, capabilities);
        }
    }

    /// The limit on each card's own power.
    pub(super) fn power_limit(&self) -> Option<Watts> {
        Watts::least([self.standing_power_limit, self.governor.power_limit()])
    }

    /// Cards whose clocks can't be set are held all the same, for their power limit.
    fn clocks_refusal(&self) -> Option<Loss> {
        Some(Loss::Unavailable(self.actuator.device()?.clocks_refusal()?.to_owned()))
    }

    /// Cards that are held without their clocks are not watched. So they are taken anew now and then, to
    /// find one that is back, or has lost its limit in a reset.
    pub(super) fn next_look_at_cards(&self) -> Option<Duration> {
        let is_unwatched = self.clocks_refusal().is_some()
            || (self.standing_power_limit.is_some() && !self.governor.needs_control());
        self.found_at.filter(|_| is_unwatched).map(|at| at + SENSOR_SEARCH_PERIOD)
    }

    /// Whether the rails are still missing for a budget. At boot their driver may come after the
    /// service.
    fn lacks_sensors(&self, now: Duration) -> bool {
        let has_budget = self.governor.limits().power_budget_w.is_some();
        let lacks_rails = self.actuator.device().is_some_and(|device| device.module_rails.is_err());
        self.is_search_due(now) && has_budget && lacks_rails
    }

    fn is_search_due(&self, now: Duration) -> bool {
        self.found_at.is_none_or(|at| now >= at + SENSOR_SEARCH_PERIOD)
    }

    /// Looks for the sensors of a board that is only recorded, until they are found.
    pub(super) fn find_sensors(&mut self, now: Duration) {
        if self.governor.jobs() == 0
            && self.metrics.platform.rails.is_empty()
            && self.is_search_due(now)
        {
            self.found_at = Some(now);
            // The service has warned of a board that is not there.
            let _ = self.survey(now);
        }
    }

    fn survey(&mut self, now: Duration) -> anyhow::Result<()> {
        let capabilities = self.actuator.survey()?;
        self.metrics.platform = capabilities.platform.clone();
        self.governor.handle(now, Input::Surveyed(capabilities));
        Ok(())
    }

    /// A new job's energy is measured even if the board can't be had.
    fn take(&mut self, now: Duration, has_new_job: bool) {
        match self.actuator.take() {
            Ok(_) => {
                self.control_state = ControlState::Held;
                self.found_at = Some(now);
                self.sampled_at = None;
                self.announce_gain(now);
            }
            Err(error) => {
                if has_new_job {
                    // Its failure would have the cause that is about to be told.
                    let _ = self.survey(now);
                }
                self.lose(now, Loss::Unavailable(format!("{error:#}")));
            }
        }
    }

    /// Tells the governor of the board that is held, if one is. Only a limit may write over a max
    /// that heat hides, as it can't wait.
    fn announce_gain(&mut self, now: Duration) {
        let Some(capabilities) = self.actuator.capabilities().cloned() else { return };
        let hidden = self.actuator.gpu_claim().filter(|claim| claim.was_max_hidden);
        let heat_cap = hidden.map(|claim| claim.found.max);
        self.metrics.platform = capabilities.platform.clone();
        match (heat_cap, self.access) {
            (None, _) => self.gain(now, capabilities),
            (Some(cap), Access::LimitsOnly) => {
                self.gain(now, capabilities);
                self.governor.handle(now, Input::Warning(Warning::HeatCapMayStay(cap)));
            }
            (Some(_), Access::Full) => {
                self.governor.handle(now, Input::Surveyed(capabilities));
                self.lose(now, Loss::HeatHidesLimits);
            }
        }
    }

    /// For jobs that run without the board: follows the power mode, and asks for the board again
    /// once the program that jetgov gave way to has left room.
    pub(super) fn watch_other_managers(&mut self, now: Duration) {
        let is_watching = match self.control_state {
            ControlState::Released => true,
            ControlState::Held => self.access == Access::LimitsOnly,
            ControlState::GivingWay { .. } | ControlState::Retrying { .. } => false,
        };
        let Some(traces) = is_watching.then(|| self.traces()).flatten() else { return };
        let before = self.backoff.see(now, traces);
        let is_new_mode = before.is_none_or(|it| it.external.mode_id != traces.external.mode_id);
        if is_new_mode && self.control_state == ControlState::Released {
            // A board that has gone shows in the readings.
            let _ = self.survey(now);
        }
        self.asked |= self.access == Access::LimitsOnly && self.backoff.is_over(now);
    }

    /// Gives None while the GPU's limits can't be read in full.
    fn traces(&self) -> Option<Traces> {
        let board = &self.actuator.board;
        let limits = match self.actuator.gpu_claim() {
            Some(claim) if claim.was_max_hidden => return None,
            Some(claim) => claim.found,
            None => self.actuator.gpu_state().filter(|state| !state.is_max_hidden)?.limits,
        };
        Some(Traces { limits, external: board.external_state(), last_write: board.last_write() })
    }

    fn gain(&mut self, now: Duration, capabilities: Capabilities) {
        self.metrics.platform = capabilities.platform.clone();
        match self.clocks_refusal() {
            None => self.governor.handle(now, Input::Gained(capabilities, self.access)),
            Some(loss) => {
                self.governor.handle(now, Input::Surveyed(capabilities));
                self.governor.handle(now, Input::Lost(loss));
            }
        }
    }

    fn release(&mut self, now: Duration) {
        self.control_state = ControlState::Released;
        let released = match self.power_limit() {
            Some(_) => self.actuator.release_clocks(),
            None => self.actuator.release(),
        };
        match released {
            Ok(()) => self.undo_past_writes(now),
            Err(error) => self.fail_to_restore(now, error),
        }
    }

    pub(super) fn undo_past_writes(&mut self, now: Duration) {
        match self.actuator.undo_past_writes() {
            Ok(controls) => controls.into_iter().for_each(|control| {
                self.governor.handle(now, Input::Warning(Warning::WrittenBack(control)));
            }),
            Err(error) => self.fail_to_restore(now, error),
        }
    }

    fn fail_to_restore(&mut self, now: Duration, error: anyhow::Error) {
        self.control_state = ControlState::Retrying { at: now + RETRY_PERIOD };
        self.restore_failure = Some(error);
    }

    pub(super) fn lose(&mut self, now: Duration, loss: Loss) {
        self.control_state = if loss.gave_way() {
            self.access = Access::LimitsOnly;
            self.backoff.begin(now, &loss);
            ControlState::GivingWay { until: now + GIVE_WAY_TIME }
        } else {
            self.release(now);
            ControlState::Retrying { at: now + RETRY_PERIOD }
        };
        self.governor.handle(now, Input::Lost(loss));
    }
}
