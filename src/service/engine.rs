//! The one loop: it feeds the governor from a board and carries out its setting. It has no clock
//! of its own, so it runs the same in real and in virtual time.

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::journal::Custody;
use super::metrics::Tally;
use super::{Keeper, Status};
use crate::board::{Board, Limits, Reading};
use crate::policy::{
    Governor, Input, JobEvent, LeaseId, Lesson, Loss, LossKind, Mark, Memory, Notice, Options,
    Order, Sample,
};

const RETRY_PERIOD: Duration = Duration::from_secs(1);
/// nvpmodel writes the limits and its status file one after the other. Undoing in between could
/// put an old cap over a new one.
const GIVE_WAY_TIME: Duration = Duration::from_millis(400);
/// How long cur_freq may take to follow a switch.
const SWITCH_TIME: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    Order(Order),
    Job(JobEvent),
    Close,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Grip {
    /// The board is not held, and only a new lease or order takes it.
    Loose,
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

pub struct Engine<B: Board, C: Custody> {
    pub keeper: Keeper<B, C>,
    pub tally: Tally,
    governor: Governor,
    grip: Grip,
    /// A lease or order has come that the board should be taken for.
    asked: bool,
    sampled_at: Option<Duration>,
    switched_at: Duration,
    overcurrent_events: Option<u64>,
    /// Why the limits could not be put back, until someone has reported it.
    restore_failure: Option<anyhow::Error>,
}

impl<B: Board, C: Custody> Engine<B, C> {
    pub fn new(keeper: Keeper<B, C>, defaults: Options) -> Self {
        Self {
            keeper,
            tally: Tally::default(),
            governor: Governor::new(defaults),
            grip: Grip::Loose,
            asked: false,
            sampled_at: None,
            switched_at: Duration::ZERO,
            overcurrent_events: None,
            restore_failure: None,
        }
    }

    /// Takes a request in; [`Self::tick`] acts on it.
    pub fn submit(&mut self, now: Duration, lease: LeaseId, request: Request) {
        let is_new = !self.governor.has_lease(lease);
        let input = match request {
            Request::Close if is_new => return,
            Request::Close => {
                // The totals should know of a disturbance in the lease's last moment.
                if self.sampled_at != Some(now) {
                    self.sample(now);
                }
                Input::Close(lease)
            }
            Request::Job(event) => {
                self.asked |= is_new;
                if let JobEvent::Request { latency_s: Some(latency_s) } = event {
                    self.tally.request(latency_s);
                }
                Input::Job(lease, event)
            }
            Request::Order(order) => {
                self.asked = true;
                Input::Order(lease, order)
            }
        };
        self.governor.handle(now, input);
    }

    pub fn set_defaults(&mut self, now: Duration, defaults: Options) {
        self.governor.handle(now, Input::Defaults(Box::new(defaults)));
    }

    pub fn set_memory(&mut self, memory: Memory) {
        self.governor.handle(Duration::ZERO, Input::Memory(memory));
    }

    pub fn take_lessons(&mut self) -> Vec<Lesson> {
        std::mem::take(&mut self.governor.lessons)
    }

    /// Does all that is due. Call it after submitting, and at [`Self::next_wake`].
    pub fn tick(&mut self, now: Duration) -> Vec<(LeaseId, Notice)> {
        self.adjust_grip(now);
        // The clock comes before the sensors, which are slow to read.
        let mut notices = self.act(now);
        if self.next_sample().is_some_and(|due| due <= now) {
            self.sample(now);
            notices.extend(self.act(now));
        }
        notices
    }

    /// None while there is nothing to do but wait for a job.
    pub fn next_wake(&self) -> Option<Duration> {
        let grip = match self.grip {
            Grip::GivingWay { until: at } | Grip::Retrying { at } => Some(at),
            Grip::Loose | Grip::Held => None,
        };
        grip.into_iter().chain(self.next_sample()).min()
    }

    /// How long another program should still be given before the engine is dropped.
    pub fn giving_way_for(&self, now: Duration) -> Duration {
        match self.grip {
            Grip::GivingWay { until } => until.saturating_sub(now),
            _ => Duration::ZERO,
        }
    }

    pub fn jobs(&self) -> usize {
        self.governor.jobs()
    }

    pub fn take_restore_failure(&mut self) -> Option<anyhow::Error> {
        self.restore_failure.take()
    }

    pub fn status(&mut self, now: Duration) -> Result<Status> {
        let board = &mut self.keeper.board;
        let survey = board.survey()?;
        let limits = board.state(&survey.gpu().id)?.limits;
        let status = Status::new(&survey, &board.read(now), limits);
        let pinned_hz = match self.keeper.gpu_claim() {
            Some(claim) => claim.pin(),
            None => {
                let journal = self.keeper.custody.load().ok().flatten();
                journal.and_then(|journal| journal.claim(&survey.gpu().id)?.pin())
            }
        };
        // A card can't show a lock that another process set.
        let limits = pinned_hz.filter(|_| survey.is_card()).map_or(limits, Limits::pin);
        Ok(Status { pinned_hz, limits, jobs: self.governor.jobs(), ..status })
    }

    fn next_sample(&self) -> Option<Duration> {
        let due = self.sampled_at.map(|at| at + self.governor.sample_period());
        (self.governor.jobs() > 0).then(|| due.unwrap_or_default())
    }

    fn adjust_grip(&mut self, now: Duration) {
        let has_jobs = self.governor.jobs() > 0;
        self.asked &= has_jobs;
        match self.grip {
            Grip::GivingWay { until } if now < until => return,
            Grip::GivingWay { .. } => self.release(now),
            Grip::Held if !has_jobs => self.release(now),
            Grip::Retrying { at } if now >= at && !has_jobs => {
                let repaired = self.keeper.repair().is_ok();
                self.grip =
                    if repaired { Grip::Loose } else { Grip::Retrying { at: now + RETRY_PERIOD } };
            }
            Grip::Retrying { at } => self.asked |= now >= at,
            Grip::Held | Grip::Loose => {}
        }
        if std::mem::take(&mut self.asked) && self.grip != Grip::Held {
            match self.keeper.take() {
                Ok(reach) => {
                    (self.grip, self.sampled_at, self.overcurrent_events) =
                        (Grip::Held, None, None);
                    self.tally.gain(&reach);
                    self.governor.handle(now, Input::Gained(reach));
                }
                Err(error) => self.lose(now, Loss::unavailable(error)),
            }
        }
        if let Some((reach, warning)) = self.keeper.limit_power(self.governor.power_limit()) {
            self.governor.handle(now, Input::Gained(reach));
            warning.into_iter().for_each(|text| self.governor.handle(now, Input::Warning(text)));
        }
        if let Some(reach) = self.keeper.widen(&self.governor.knobs()) {
            self.governor.handle(now, Input::Gained(reach));
        }
    }

    fn release(&mut self, now: Duration) {
        self.grip = Grip::Loose;
        if let Err(error) = self.keeper.release() {
            self.grip = Grip::Retrying { at: now + RETRY_PERIOD };
            self.restore_failure = Some(error);
        }
    }

    fn lose(&mut self, now: Duration, loss: Loss) {
        self.grip = if loss.kind == LossKind::Unavailable {
            self.release(now);
            Grip::Retrying { at: now + RETRY_PERIOD }
        } else {
            Grip::GivingWay { until: now + GIVE_WAY_TIME }
        };
        self.governor.handle(now, Input::Lost(loss));
    }

    fn act(&mut self, now: Duration) -> Vec<(LeaseId, Notice)> {
        let mut notices = self.governor.advance(now);
        if self.grip != Grip::Held {
            return notices;
        }
        match self.keeper.set(self.governor.setting()) {
            Ok(false) => {}
            Ok(true) => self.switched_at = now,
            Err(loss) => {
                // These announce a clock that was never set.
                notices
                    .retain(|(_, notice)| !matches!(notice, Notice::Ready(_) | Notice::Chose(_)));
                self.lose(now, loss);
                notices.extend(self.governor.advance(now));
            }
        }
        if let Some(reach) = self.keeper.take_narrowed() {
            self.governor.handle(now, Input::Narrowed(reach));
            notices.extend(self.act(now));
        }
        notices
    }

    fn sample(&mut self, now: Duration) {
        if self.grip == Grip::Held
            && let Err(loss) = self.keeper.check()
        {
            self.lose(now, loss);
        }
        let reading = self.keeper.board.read(now);
        self.tally.sample(now, &reading);
        let before = self.overcurrent_events;
        self.overcurrent_events = reading.overcurrent_events.or(before);
        let marks = [
            (Mark::Pin, self.slipped(now, &reading)),
            (Mark::Pin, self.keeper.falls_short_of(self.governor.setting())),
            (Mark::Heat, reading.throttled),
            (Mark::Overcurrent, before.is_some() && self.overcurrent_events > before),
            (Mark::Shared, self.keeper.custody.has_guests()),
        ];
        let sample = Sample {
            rail_w: reading.rail_w.into_iter().map(Result::ok).collect(),
            counted_j: reading.card.as_ref().and_then(|card| card.energy_j),
            temp_c: reading.temp_c,
            load: reading.load,
            marks: marks.into_iter().filter_map(|(mark, seen)| seen.then_some(mark)).collect(),
        };
        self.sampled_at = Some(now);
        self.governor.handle(now, Input::Sample(sample));
    }

    /// The limits can be right while the driver runs the GPU at another clock.
    fn slipped(&self, now: Duration, reading: &Reading) -> bool {
        let pin = self.keeper.gpu_claim().and_then(|claim| claim.pin());
        now - self.switched_at >= SWITCH_TIME
            && reading.load != Some(0.0)
            && pin.is_some_and(|pin| reading.is_off(pin))
    }
}
