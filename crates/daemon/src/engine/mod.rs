//! The one loop: it feeds the governor from a board and carries out its setting. It has no clock
//! of its own, so it runs the same in real and in virtual time.

mod backoff;
mod control;

use std::time::Duration;

use anyhow::Result;
use jetgov_core::governor::{Access, Governor, Input, LeaseSpec, Neighbours, Options};
use jetgov_core::measure::{Disturbance, Sample};
use jetgov_core::outcome::{
    BoardUse, BudgetState, HistoryRecord, LimitsState, Notice, ResultCache, SearchResult,
};
use jetgov_core::types::{BoardLimits, JobEvent, LeaseId, Process, ServerEvent, Watts};
use serde::{Deserialize, Serialize};

use self::backoff::Backoff;
use self::control::ControlState;
use crate::actuator::{Actuator, JournalStore, SavedLimits};
use crate::board::{Board, PowerMode};
use crate::metrics::Metrics;
use crate::status::{RunningJob, Status};
use crate::words::Describe;

/// How long cur_freq may take to follow a switch.
const SWITCH_TIME: Duration = Duration::from_millis(500);
/// While there are jobs, other programs on the GPU and at its limits are looked for this often.
const LOOK_AROUND_PERIOD: Duration = Duration::from_millis(900);
/// The answer must fit into a socket's buffer.
const MOST_LISTED_JOBS: usize = 64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    Open(LeaseSpec),
    Job(JobEvent),
    Remember(Box<SearchResult>),
    /// A job now runs under the lease.
    Process(Process),
    /// Whether the job is stopped, as by Ctrl-Z.
    Stopped(bool),
    Close,
}

pub struct Engine<B: Board, C: JournalStore> {
    pub actuator: Actuator<B, C>,
    pub metrics: Metrics,
    governor: Governor,
    control_state: ControlState,
    /// A lease or spec has come that the board should be taken for.
    asked: bool,
    /// What it is taken for. That stays the limits alone from giving way until it is asked for.
    access: Access,
    backoff: Backoff,
    /// The cards' own power limit that holds with no job too.
    standing_power_limit: Option<Watts>,
    /// When the board's parts were last looked for.
    found_at: Option<Duration>,
    sampled_at: Option<Duration>,
    looked_around_at: Option<Duration>,
    switched_at: Duration,
    /// Why the limits could not be put back, until someone has reported it.
    restore_failure: Option<anyhow::Error>,
}

impl<B: Board, C: JournalStore> Engine<B, C> {
    pub fn new(actuator: Actuator<B, C>, defaults: Options) -> Self {
        Self {
            actuator,
            metrics: Metrics::default(),
            governor: Governor::new(defaults),
            control_state: ControlState::Released,
            asked: false,
            access: Access::Full,
            backoff: Backoff::default(),
            standing_power_limit: None,
            found_at: None,
            sampled_at: None,
            looked_around_at: None,
            switched_at: Duration::ZERO,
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
                if let JobEvent::Server(ServerEvent::Request(answer)) = &event {
                    self.metrics.request(answer);
                }
                Input::Job(lease, event)
            }
            Request::Remember(result) => Input::Remember(lease, result),
            Request::Process(process) => Input::Process(lease, process),
            Request::Stopped(is_stopped) => Input::Stopped(lease, is_stopped),
            Request::Open(spec) => {
                self.asked = true;
                Input::Open(lease, spec)
            }
        };
        self.governor.handle(now, input);
        // The meter rests between jobs, so the first one can't wait for the next period's reading.
        if is_new && self.governor.has_lease(lease) && self.governor.jobs() == 1 {
            self.sampled_at = None;
        }
    }

    pub fn set_defaults(&mut self, now: Duration, defaults: Options) {
        self.governor.handle(now, Input::Defaults(Box::new(defaults)));
    }

    /// The limits that hold with no job too.
    pub fn set_standing_limits(&mut self, now: Duration, limits: BoardLimits) {
        self.governor.handle(now, Input::StandingLimits(limits));
    }

    pub fn set_standing_power_limit(&mut self, limit: Option<Watts>) {
        self.standing_power_limit = limit;
    }

    /// Limits to keep for jobs that hold no lease just now.
    pub fn set_absent_limits(&mut self, now: Duration, limits: BoardLimits) {
        self.governor.handle(now, Input::AbsentLimits(limits));
    }

    /// The process of each job, with the limits that it runs under.
    pub fn job_limits(&self) -> impl Iterator<Item = (u32, BoardLimits)> {
        self.governor.job_limits()
    }

    pub fn record_board(&mut self, now: Duration, is_on: bool) {
        self.governor.handle(now, Input::RecordBoard(is_on));
    }

    /// What the whole board has used since the last call, if that is recorded.
    pub fn take_board_use(&mut self) -> Option<BoardUse> {
        self.governor.take_board_use()
    }

    pub fn limits_state(&self) -> LimitsState {
        self.governor.limits_state()
    }

    /// Whether every limit is being kept. Gives None if there is none.
    pub fn keeps_limits(&self) -> Option<bool> {
        let LimitsState { limits, in_force, .. } = self.limits_state();
        let of_board = (!limits.is_empty()).then_some(in_force);
        let of_cards = self.power_limit().map(|_| self.actuator.keeps_power_limit());
        of_board.into_iter().chain(of_cards).min()
    }

    pub fn budget_state(&self) -> Option<BudgetState> {
        self.governor.budget_state()
    }

    pub fn set_neighbours(&mut self, now: Duration, neighbours: Neighbours) {
        self.governor.handle(now, Input::Neighbours(neighbours));
    }

    /// Tells a lease what its job had done before the service was restarted.
    pub fn resume(&mut self, now: Duration, lease: LeaseId, earlier: HistoryRecord) {
        self.governor.handle(now, Input::Resume(lease, Box::new(earlier)));
    }

    pub fn has_lease(&self, lease: LeaseId) -> bool {
        self.governor.has_lease(lease)
    }

    /// Closes every lease, for a service that stops, and gives their last notices. The jobs go on, so
    /// their records are only checkpoints.
    pub fn close_all(&mut self, now: Duration) -> Vec<(LeaseId, Notice)> {
        for lease in Vec::from_iter(self.governor.lease_ids()) {
            self.submit(now, lease, Request::Close);
        }
        let mut notices = Vec::new();
        for (lease, mut notice) in self.governor.advance(now) {
            if let Notice::Closed(summary) = &mut notice {
                notices
                    .extend(summary.record.take().map(|it| (lease, Notice::Checkpoint(it.into()))));
            }
            self.metrics.hear(lease, &notice);
            notices.push((lease, notice));
        }
        notices
    }

    pub fn running(&self, now: Duration) -> Vec<RunningJob> {
        self.governor.job_statuses(now).take(MOST_LISTED_JOBS).map(RunningJob::from).collect()
    }

    pub fn set_cache(&mut self, cache: ResultCache) {
        self.governor.handle(Duration::ZERO, Input::Cache(cache));
    }

    /// Does all that is due. Call it after submitting, and at [`Self::next_wake`].
    pub fn tick(&mut self, now: Duration) -> Vec<(LeaseId, Notice)> {
        self.take_or_release(now);
        // The clock comes before the sensors, which are slow to read.
        let mut notices = self.act(now);
        if self.next_sample().is_some_and(|due| due <= now) {
            self.sample(now);
            notices.extend(self.act(now));
        }
        notices.iter().for_each(|(lease, notice)| self.metrics.hear(*lease, notice));
        notices
    }

    /// When the engine next needs a tick. Gives None while there is nothing to do but wait for a
    /// job.
    pub fn next_wake(&self) -> Option<Duration> {
        let control_state = match self.control_state {
            ControlState::GivingWay { until: at } | ControlState::Retrying { at } => Some(at),
            ControlState::Held => self.next_look_at_cards(),
            ControlState::Released => None,
        };
        control_state.into_iter().chain(self.next_sample()).min()
    }

    /// As [`Self::next_wake`], for a loop that would rather be woken by a job than by its timer.
    pub fn latest_wake(&self) -> Option<Duration> {
        let is_held = self.control_state == ControlState::Held;
        let slack = if is_held { self.governor.sample_slack() } else { Duration::ZERO };
        self.next_wake().map(|at| at + slack)
    }

    /// How long another program should still be given before the engine is dropped.
    pub fn giving_way_for(&self, now: Duration) -> Duration {
        match self.control_state {
            ControlState::GivingWay { until } => until.saturating_sub(now),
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
        // A held board is not looked for anew under its jobs, unless its sensors were missing.
        let held = self.actuator.device().filter(|device| device.module_rails.is_ok()).cloned();
        let board = &mut self.actuator.board;
        let mut device = match held {
            Some(device) => device,
            None => board.discover()?,
        };
        if device.is_card {
            device.power_mode = PowerMode::of_cards(board, device.gpus());
        }
        let limits = board.state(&device.gpu().id)?.limits;
        let mut status = Status::new(&device, &board.read(now), limits);
        let vitals = board.vitals(now);
        let claim = self.actuator.gpu_claim().cloned().or_else(|| {
            self.actuator.store.load().ok().flatten()?.claim(&device.gpu().id).cloned()
        });
        let clock = |is_cap| claim.as_ref().filter(|it| it.is_cap == is_cap)?.clock();
        let (pinned_hz, capped_hz) = (clock(false), clock(true));
        // A card can't show a lock that another process set.
        let locked = claim.as_ref().filter(|_| device.is_card).and_then(SavedLimits::written);
        let limits = locked.unwrap_or(limits);
        if let Some(card) = &mut status.card {
            card.power_limit_w = self.power_limit();
        }
        let (jobs, power_budget) = (self.governor.jobs(), self.governor.budget_state());
        let (running, ungoverned_work) = (self.running(now), self.governor.sees_other_work());
        let warnings = self.governor.limit_warnings();
        Ok(Status {
            pinned_hz,
            capped_hz,
            limits,
            jobs,
            ungoverned_work,
            running,
            power_budget,
            board_limits: self.limits_state(),
            limit_warnings: warnings
                .iter()
                .map(|(limit, it)| (limit.kind(), it.describe()))
                .collect(),
            vitals,
            ..status
        })
    }

    fn next_sample(&self) -> Option<Duration> {
        let due = self.sampled_at.map(|at| at + self.governor.sample_period());
        self.governor.needs_board().then(|| due.unwrap_or_default())
    }

    fn act(&mut self, now: Duration) -> Vec<(LeaseId, Notice)> {
        let mut notices = self.governor.advance(now);
        if self.control_state != ControlState::Held {
            return notices;
        }
        match self.actuator.set(self.governor.demand()) {
            Ok(false) => {}
            Ok(true) => {
                self.switched_at = now;
                if self.access == Access::LimitsOnly {
                    self.backoff.note_own_write(self.actuator.board.last_write());
                }
            }
            Err(loss) => {
                // These announce a clock that was never set.
                notices.retain(|(_, notice)| {
                    !matches!(notice, Notice::Ready(_) | Notice::Chose(_) | Notice::Switched(_))
                });
                self.lose(now, loss);
                notices.extend(self.governor.advance(now));
            }
        }
        if let Some(capabilities) = self.actuator.take_narrowed() {
            self.governor.handle(now, Input::Narrowed(capabilities));
            notices.extend(self.act(now));
        }
        notices
    }

    fn sample(&mut self, now: Duration) {
        if self.control_state == ControlState::Held
            && let Err(loss) = self.actuator.check()
        {
            self.lose(now, loss);
        }
        if self.control_state == ControlState::Released {
            self.undo_past_writes(now);
            self.find_sensors(now);
        }
        let mut sample = self.actuator.board.read(now);
        if self.governor.limits().max_temp_c.is_some() {
            let junction = self.actuator.board.junction(&sample);
            sample.junction_c = Some(junction.map_err(|error| format!("{error:#}")));
        }
        let checks = [
            (Disturbance::Pin, self.slipped(now, &sample)),
            (Disturbance::Pin, self.actuator.falls_short_of(self.governor.demand().setting)),
            (Disturbance::Heat, sample.throttled),
            (Disturbance::Shared, self.actuator.store.has_guests()),
        ];
        let seen = Vec::from_iter(checks.into_iter().filter_map(|(kind, is)| is.then_some(kind)));
        self.sampled_at = Some(now);
        self.governor.handle(now, Input::Sample(&sample, &seen));
        self.metrics.record(sample, self.governor.energy());
        self.look_around(now);
    }

    fn look_around(&mut self, now: Duration) {
        if self.governor.jobs() == 0 {
            self.looked_around_at = None;
        } else if self.looked_around_at.is_none_or(|at| now >= at + LOOK_AROUND_PERIOD) {
            self.looked_around_at = Some(now);
            self.watch_other_managers(now);
            if let Some(processes) = self.actuator.board.gpu_processes() {
                self.governor.handle(now, Input::GpuProcesses(processes));
            }
        }
    }

    /// The limits can be right while the driver runs the GPU at another clock.
    fn slipped(&self, now: Duration, sample: &Sample) -> bool {
        let pin = self.actuator.gpu_claim().filter(|it| !it.is_cap).and_then(|claim| claim.clock());
        now - self.switched_at >= SWITCH_TIME
            && sample.load != Some(0.0)
            && pin.is_some_and(|pin| sample.is_off(pin))
    }
}
