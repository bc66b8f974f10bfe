//! The limits that bind every job. Each gives a ceiling and a cause, and the lowest ceiling wins.
//!
//! A limit knows nothing of searches or savings.

mod binding;
mod feedback;
mod ladder;
mod power;
mod rests;
mod temperature;
mod tuning;
mod witness;

use std::collections::BTreeMap;
use std::time::Duration;

use self::binding::Binding;
use self::feedback::{Feedback, Scene};
use self::ladder::Ladder;
pub(crate) use self::power::Alarms;
use self::power::Budget;
use self::rests::Rests;
use self::temperature::Thermostat;
use self::tuning::TUNING;
use self::witness::Witness;
use crate::measure::{AlarmRates, Sample};
use crate::outcome::{LimitRecord, Notice, Warning};
use crate::types::{BoardLimits, Capabilities, Ceiling, Hertz, LeaseId, Limit, LimitKind};

/// The limits at work on one board.
pub(crate) struct Limiter {
    board: Capabilities,
    ladder: Ladder,
    limits: BoardLimits,
    budget: Option<Budget>,
    thermostat: Option<Thermostat>,
    /// The ceiling that is under the clock that is wanted, if any is.
    pub holding: Option<Ceiling>,
    /// That ceiling, or else the one under which a job has learnt to stay.
    pub felt: Option<Ceiling>,
    /// The highest clock that the GPU may have just now.
    running_hz: Hertz,
    wanted_hz: Option<Hertz>,
    /// When a limit last really lowered that wish, and which.
    lowered: Option<(Duration, LimitKind)>,
    sampled_at: Duration,
    rests: Rests,
    /// The GPU works, at the highest clock that it may have.
    is_at_ceiling: bool,
    binding: Binding,
    witnesses: BTreeMap<LeaseId, Witness>,
    /// How long power has been over the budget, summed over every budget so far.
    pub over_s: f64,
}

impl Limiter {
    pub fn new(now: Duration, board: &Capabilities) -> Self {
        Self {
            board: board.clone(),
            ladder: Ladder::of(board),
            limits: BoardLimits::default(),
            budget: None,
            thermostat: None,
            holding: None,
            felt: None,
            running_hz: board.cap,
            lowered: None,
            wanted_hz: None,
            sampled_at: now,
            rests: Rests::default(),
            is_at_ceiling: false,
            binding: Binding::default(),
            witnesses: BTreeMap::new(),
            over_s: 0.0,
        }
    }

    /// The board as it was found, without the limit on its clock.
    pub fn board(&self) -> &Capabilities {
        &self.board
    }

    /// What has been learnt holds for one power mode.
    pub fn note_board(&mut self, board: &Capabilities) {
        if (self.board.cap, &self.board.platform) != (board.cap, &board.platform) {
            self.budget = None;
        }
        (self.board, self.ladder) = (board.clone(), Ladder::of(board));
    }

    pub fn set_limits(&mut self, now: Duration, limits: BoardLimits) {
        if self.limits.is_empty() {
            self.sampled_at = now;
        }
        self.limits = limits;
        self.budget = limits.power_budget_w.map(|limit| {
            let new = || Budget::new(now, limit, &self.board, &self.ladder);
            let mut budget = self.budget.take().unwrap_or_else(new);
            budget.limit = limit;
            budget
        });
        self.thermostat = limits.max_temp_c.map(|limit| {
            let mut thermostat =
                self.thermostat.take().unwrap_or_else(|| Thermostat::new(now, limit));
            thermostat.limit = limit;
            thermostat
        });
        self.binding.keep_only(limits);
    }

    /// The lowest of the ceilings. Of two that are alike, the one that never moves is the cause.
    pub fn ceiling(&self, now: Duration) -> Option<Ceiling> {
        let by_clock = self.limits.max_clock_hz.map(|clock| Ceiling {
            cause: Limit::MaxClock(clock),
            gpu_hz: self.board.at_most(clock),
            cpu_hz: None,
        });
        let by_power = self.budget.as_ref().map(|budget| budget.ceiling(now, &self.ladder));
        let by_heat = (self.thermostat.as_ref())
            .map(|it| self.ladder.ceiling(it.feedback.rung, Limit::MaxTemp(it.limit)));
        [by_clock, by_power, by_heat].into_iter().flatten().min_by_key(Ceiling::rank)
    }

    /// Settles [`Self::holding`] for the GPU's clock that is `wanted`. A server's load never holds still
    /// for long enough to show anything in a dip.
    pub fn enforce(
        &mut self,
        now: Duration,
        wanted: Option<Hertz>,
        is_held_back: bool,
        may_dip: bool,
        alarms: &AlarmRates,
    ) {
        let mut ceiling = self.ceiling(now);
        // Under load the stock governor goes to the cap. A job that asks for the highest clock that it
        // is offered would take the cap too.
        let offered_hz =
            self.limits.max_clock_hz.map_or(self.board.cap, |it| self.board.at_most(it));
        let wanted_hz = wanted.filter(|clock| *clock != offered_hz).unwrap_or(self.board.cap);
        let allowed_hz = ceiling.map_or(wanted_hz, |ceiling| ceiling.gpu_hz.min(wanted_hz));
        if let Some(budget) = &mut self.budget {
            budget.consider_dip(may_dip.then_some(allowed_hz), &self.board, alarms);
            if let Some(gpu_hz) = budget.dip().filter(|dip| *dip < allowed_hz) {
                ceiling =
                    Some(Ceiling { cause: Limit::PowerBudget(budget.limit), gpu_hz, cpu_hz: None });
            }
        }
        self.holding = ceiling.filter(|it| it.gpu_hz < wanted_hz || it.cpu_hz.is_some());
        self.felt = self.holding.or(ceiling.filter(|it| is_held_back && it.gpu_hz < offered_hz));
        self.running_hz = self.holding.map_or(wanted_hz, |ceiling| ceiling.gpu_hz);
        let is_new_wish = std::mem::replace(&mut self.wanted_hz, wanted) != wanted;
        let aftermath = self.board.sensor_lag.settling_time(TUNING.aftermath_share);
        self.lowered.take_if(|(at, _)| is_new_wish || now >= *at + aftermath);
        if let Some(ceiling) = self
            .holding
            .and(self.biting())
            .filter(|it| wanted != Some(it.gpu_hz) || it.cpu_hz.is_some())
        {
            self.lowered = Some((now, ceiling.cause.kind()));
        }
    }

    /// Without the board it goes on watching, and is ready when that comes back.
    pub fn stand_by(&mut self) {
        (self.holding, self.felt, self.lowered) = (None, None, None);
        self.running_hz = self.board.cap;
    }

    /// The ceiling that is felt, unless the stock governor stays under it by itself.
    pub fn biting(&self) -> Option<Ceiling> {
        self.felt.filter(|it| self.wanted_hz.is_some() || self.is_at_ceiling || it.cpu_hz.is_some())
    }

    /// The limit because of which the readings are not those of the clock that is wanted.
    pub fn disturbing(&self) -> Option<LimitKind> {
        self.lowered.map(|(_, kind)| kind)
    }

    /// Whether a limit could soon be passed, so that the sensors must be read often.
    pub fn is_alert(&self, now: Duration) -> bool {
        self.budget.as_ref().is_some_and(|budget| !budget.idle_detector.has_lasted(now))
            || self.thermostat.as_ref().is_some_and(|thermostat| thermostat.is_alert)
    }

    pub fn is_sensor_frozen(&self) -> bool {
        self.budget.as_ref().and_then(Budget::frozen_since).is_some()
    }

    pub fn check_sensor(&mut self, now: Duration, sample: &Sample, has_idled: bool) {
        let (rails, ladder) = (&self.board.platform.rails, &self.ladder);
        if let Some(budget) = &mut self.budget
            && let Some(since) = budget.check_sensor(now, sample, rails, has_idled, ladder)
        {
            for witness in self.witnesses.values_mut() {
                disown_power(&mut witness.records, now - since);
            }
        }
    }

    /// Takes a reading of the sensors. `is_busy` is unknown on a board that shows no load.
    pub fn record(
        &mut self,
        now: Duration,
        sample: &Sample,
        is_busy: Option<bool>,
        alarms: Alarms,
    ) {
        let passed = now - std::mem::replace(&mut self.sampled_at, now);
        let power = sample.power(&self.board.platform.rails);
        let budget_and_power = self.limits.power_budget_w.zip(power);
        let draws_little =
            budget_and_power.is_some_and(|(budget, it)| it / budget < TUNING.resting_share);
        let works = is_busy.unwrap_or(!draws_little);
        self.rests.see(now, works);
        self.is_at_ceiling = works && sample.gpu_hz.is_none_or(|clock| clock >= self.running_hz);
        let scene = Scene {
            now,
            ladder: &self.ladder,
            running: self.ladder.height_of(self.running_hz),
            is_pausing: self.rests.is_pausing(now),
            is_idle: self.rests.is_idle(now),
        };
        if let Some(budget) = &mut self.budget {
            budget.record(scene, power, is_busy == Some(true), alarms);
        }
        if let Some((thermostat, reading)) =
            self.thermostat.as_mut().zip(sample.junction_c.as_ref())
        {
            thermostat.record(scene, reading);
        }
        let biting = self.biting();
        self.binding.see(now, passed, biting);
        for limit in self.limits.each() {
            let (reading, is_over) = self.reading(limit);
            let own = biting.filter(|ceiling| ceiling.cause.kind() == limit.kind());
            let is_budget = limit.kind() == LimitKind::PowerBudget;
            self.over_s += if is_over && is_budget { passed.as_secs_f64() } else { 0.0 };
            for witness in self.witnesses.values_mut() {
                let record = LimitRecord::of(&mut witness.records, limit);
                record.see(reading, passed.as_secs_f64(), is_over);
                own.inspect(|it| record.lower(Some(it.gpu_hz), it.cpu_hz, passed.as_secs_f64()));
                record.overcurrent_alarms += if is_budget { alarms.count } else { 0 };
            }
        }
    }

    /// What `limit` is a limit on, in its unit, and whether that is over it.
    fn reading(&self, limit: Limit) -> (Option<f64>, bool) {
        let (reading, most) = match limit {
            Limit::PowerBudget(most) => (self.budget.as_ref().and_then(|it| it.mean_w), most.0),
            Limit::MaxTemp(most) => {
                (self.thermostat.as_ref().and_then(|it| Some(it.last.as_ref().ok()?.0)), most.0)
            }
            Limit::MaxClock(_) => return (Some(self.running_hz.0 as f64), false),
        };
        (reading, reading > Some(most))
    }

    /// What is wrong with each limit just now.
    pub fn warnings(&self) -> Vec<(Limit, Warning)> {
        let unmeetable = |limit: Limit, feedback: &Feedback| {
            let reading = self.reading(limit).0.filter(|_| feedback.is_hopeless)?;
            Some(Warning::LimitUnmeetable {
                ceiling: self.ladder.ceiling(feedback.rung, limit),
                reading,
            })
        };
        let warning = |limit| match limit {
            Limit::PowerBudget(_) => self
                .budget
                .as_ref()
                .and_then(|it| it.blindness().or(unmeetable(limit, &it.feedback))),
            Limit::MaxTemp(_) => self
                .thermostat
                .as_ref()
                .and_then(|it| it.blindness().or(unmeetable(limit, &it.feedback))),
            Limit::MaxClock(clock) => {
                let adjustment = self.board.adjustment(clock).filter(|_| clock < self.board.floor);
                adjustment.map(Warning::ClockAdjusted)
            }
        };
        self.limits.each().filter_map(|limit| Some((limit, warning(limit)?))).collect()
    }

    /// What the `listeners` have yet to be told.
    pub fn news(&mut self, listeners: &[LeaseId]) -> Vec<(LeaseId, Notice)> {
        let (binding, warnings) = (self.binding.newest(), self.warnings());
        let mut notices = Vec::new();
        for &id in listeners {
            let witness = self.witnesses.entry(id).or_default();
            // A service lives long, and the next time is news again.
            if binding.is_none() && self.holding.is_none() && warnings.is_empty() {
                witness.forget_warnings();
            }
            let news = witness.news(self.limits, binding, &warnings);
            notices.extend(news.into_iter().map(|notice| (id, notice)));
        }
        notices
    }

    /// How each limit held for a lease that has ended.
    pub fn close(&mut self, now: Duration, id: LeaseId, age_s: f64) -> Vec<LimitRecord> {
        let mut records = self.witnesses.remove(&id).unwrap_or_default().records;
        if let Some(since) = self.budget.as_ref().and_then(Budget::doubted_since) {
            disown_power(&mut records, now - since);
        }
        records.into_iter().map(|record| record.out_of(age_s)).collect()
    }
}

fn disown_power(records: &mut [LimitRecord], time: Duration) {
    let of_power =
        records.iter_mut().filter(|record| record.limit.kind() == LimitKind::PowerBudget);
    of_power.for_each(|record| record.disown(time.as_secs_f64()));
}
