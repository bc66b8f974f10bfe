//! Keeps power under a budget, by lowering whatever clock the arbiter has agreed on.

mod filter;
mod idle_detector;
mod limiter;
mod peak;
mod sensor_check;
mod slope;
mod tracker;
mod tuning;

use std::collections::BTreeMap;
use std::time::Duration;

use self::idle_detector::IdleDetector;
use self::limiter::Limiter;
use self::sensor_check::{SensorCheck, SensorReading};
use self::tuning::TUNING;
use crate::measure::{AlarmRates, Sample};
use crate::outcome::{BudgetRecord, Note, Notice, Warning};
use crate::types::{Capabilities, Hertz, LeaseId, Setting, Watts};

/// The over-current alarms since the last reading.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Alarms {
    pub count: u64,
    pub follow_clock: bool,
}

#[derive(Default)]
pub(crate) struct Budget {
    enforcing: Option<Enforcing>,
    leases: BTreeMap<LeaseId, LeaseBudget>,
    /// How long power has been over the budget, summed over every budget so far.
    pub over_s: f64,
}

struct Enforcing {
    budget: Watts,
    limiter: Limiter,
    idle_detector: IdleDetector,
    /// The check for a frozen sensor. It runs only while the readings are under the budget.
    sensor_check: Option<SensorCheck>,
    cap: Hertz,
    /// How long the sensor takes to forget a lowered clock.
    aftermath: Duration,
    sampled_at: Duration,
    /// The clock that stands in for the wanted one, while that is too high.
    holding: Option<Hertz>,
    dip: Option<Dip>,
    lowered: Option<LoweredWish>,
    over_at_floor_since: Option<Duration>,
}

/// A few seconds at a far lower clock, which show whether over-current alarms follow the clock.
#[derive(Clone, Copy)]
struct Dip {
    from: Hertz,
    to: Hertz,
}

/// The last wish that the budget lowered.
#[derive(Clone, Copy)]
struct LoweredWish {
    at: Duration,
    wanted_hz: Option<Hertz>,
}

/// What a lease has been told, and will be at its end.
#[derive(Default)]
struct LeaseBudget {
    record: BudgetRecord,
    told_unmeetable: bool,
    told_blind: bool,
}

impl Budget {
    pub fn is_in_force(&self) -> bool {
        self.enforcing.is_some()
    }

    pub fn ceiling(&self) -> Option<Hertz> {
        self.enforcing.as_ref().map(|enforcing| enforcing.limiter.ceiling())
    }

    pub fn holding(&self) -> Option<Hertz> {
        self.enforcing.as_ref()?.holding
    }

    pub fn is_idle(&self, now: Duration) -> bool {
        self.enforcing.as_ref().is_some_and(|enforcing| enforcing.idle_detector.has_lasted(now))
    }

    /// `wanted`, lowered to what the budget allows.
    pub fn limit(&self, wanted: Setting) -> Setting {
        let holding = self.enforcing.as_ref().and_then(|enforcing| enforcing.instead_of(wanted));
        Setting { gpu_hz: holding.or(wanted.gpu_hz), ..wanted }
    }

    /// Whether the readings are not those of the clock that is wanted.
    pub fn disturbs(&self) -> bool {
        self.enforcing.as_ref().is_some_and(|enforcing| enforcing.lowered.is_some())
    }

    pub fn is_sensor_frozen(&self) -> bool {
        self.enforcing.as_ref().and_then(Enforcing::frozen_since).is_some()
    }

    /// A reading that is frozen above the budget needs no check, as it brings the lowest clock.
    pub fn check_sensor(
        &mut self,
        now: Duration,
        sample: &Sample,
        rails: &[String],
        has_idled: bool,
    ) {
        let Some(enforcing) = &mut self.enforcing else { return };
        // The other rails may well move while the GPU's is frozen.
        let gpu_rail = rails.iter().find(|label| label.contains("GPU")).map(std::slice::from_ref);
        let (Some(power), Some(Watts(reading_w)), Some(clock)) =
            (sample.power(rails), sample.power(gpu_rail.unwrap_or(rails)), sample.gpu_hz)
        else {
            return;
        };
        let was_frozen = enforcing.frozen_since().is_some();
        if power > enforcing.budget && !was_frozen {
            enforcing.sensor_check = None;
            return;
        }
        let check = (enforcing.sensor_check)
            .get_or_insert_with(|| SensorCheck::new(now, reading_w, enforcing.limiter.clocks()));
        let is_near_budget = power.0 > TUNING.idle_power_share * enforcing.budget.0;
        check.see(
            now,
            SensorReading { reading_w, clock, load: sample.load, is_near_budget, has_idled },
        );
        if let Some(since) = check.frozen_since().filter(|_| !was_frozen) {
            enforcing.limiter.go_blind();
            self.leases
                .values_mut()
                .for_each(|lease| lease.record.disown((now - since).as_secs_f64()));
        }
    }

    /// Takes a reading of module power.
    pub fn record(&mut self, now: Duration, power: Option<Watts>, is_busy: bool, alarms: Alarms) {
        let Some(enforcing) = &mut self.enforcing else { return };
        let Enforcing { budget, limiter, idle_detector, .. } = enforcing;
        idle_detector.see(now, power, is_busy, *budget);
        // A running module never draws nothing.
        limiter.read(now, power.filter(|power| power.0 > 0.0), *budget);
        if alarms.follow_clock {
            limiter.alarm(now);
        }
        let mean = limiter.window_mean();
        let is_over = mean.is_some_and(|mean| mean > *budget);
        let since = enforcing.over_at_floor_since.unwrap_or(now);
        enforcing.over_at_floor_since = (is_over && limiter.is_at_floor()).then_some(since);

        let passed_s = (now - enforcing.sampled_at).as_secs_f64();
        enforcing.sampled_at = now;
        let time_if = |counts: bool| if counts { passed_s } else { 0.0 };
        self.over_s += time_if(is_over);
        for LeaseBudget { record, .. } in self.leases.values_mut() {
            if mean > record.peak_w {
                record.peak_w = mean;
            }
            record.watched_s += time_if(mean.is_some());
            record.over_s += time_if(is_over);
            record.limited_s += time_if(enforcing.holding.is_some());
            record.lowest_hz = record.lowest_hz.into_iter().chain(enforcing.holding).min();
            record.overcurrent_alarms += alarms.count;
        }
    }

    pub fn enforce(
        &mut self,
        now: Duration,
        budget: Watts,
        capabilities: &Capabilities,
        wanted: Setting,
        only_serves: bool,
        alarms: &AlarmRates,
    ) {
        let enforcing =
            self.enforcing.get_or_insert_with(|| Enforcing::new(now, budget, capabilities));
        enforcing.budget = budget;
        enforcing.limiter.only_serves = only_serves;
        enforcing.consider_dip(wanted, capabilities, alarms);
        enforcing.apply(now, wanted);
    }

    /// Without the board it goes on watching, and is ready when that comes back.
    pub fn stand_by(&mut self, now: Duration) {
        if let Some(enforcing) = &mut self.enforcing {
            enforcing.holding = None;
            enforcing.limiter.run_at(now, enforcing.cap);
        }
    }

    pub fn lift(&mut self) {
        self.enforcing = None;
        self.leases.remove(&LeaseId::BOARD);
    }

    /// What `leases` have yet to be told of the budget in force.
    pub fn news(&mut self, now: Duration, leases: &[LeaseId]) -> Vec<(LeaseId, Notice)> {
        let Some(enforcing) = &self.enforcing else { return Vec::new() };
        let mut notices = Vec::new();
        for &id in leases {
            let news = self.leases.entry(id).or_default().news(now, enforcing);
            notices.extend(news.into_iter().map(|notice| (id, notice)));
        }
        notices
    }

    /// How the budget held for a lease, if one was ever in force.
    pub fn close(&mut self, now: Duration, id: LeaseId, age_s: f64) -> Option<BudgetRecord> {
        let mut record = self.leases.remove(&id)?.record;
        let check = self.enforcing.as_ref().and_then(|enforcing| enforcing.sensor_check.as_ref());
        if let Some(since) = check.and_then(SensorCheck::doubted_since) {
            record.disown((now - since).as_secs_f64());
        }
        Some(record.out_of(age_s))
    }
}

impl Enforcing {
    fn new(now: Duration, budget: Watts, capabilities: &Capabilities) -> Self {
        Self {
            budget,
            limiter: Limiter::new(now, capabilities),
            idle_detector: IdleDetector::new(now),
            sensor_check: None,
            cap: capabilities.cap,
            aftermath: capabilities.sensor_lag.settling_time(TUNING.aftermath_share),
            sampled_at: now,
            holding: None,
            dip: None,
            lowered: None,
            over_at_floor_since: None,
        }
    }

    fn frozen_since(&self) -> Option<Duration> {
        self.sensor_check.as_ref()?.frozen_since()
    }

    /// Under load the stock governor goes to the cap, so it is left alone only if that fits.
    fn instead_of(&self, wanted: Setting) -> Option<Hertz> {
        let dips =
            [self.dip.map(|dip| dip.to), self.sensor_check.as_ref().and_then(SensorCheck::dip)];
        let ceiling = dips.into_iter().flatten().fold(self.limiter.ceiling(), Hertz::min);
        (ceiling < wanted.gpu_hz.unwrap_or(self.cap)).then_some(ceiling)
    }

    fn consider_dip(&mut self, wanted: Setting, capabilities: &Capabilities, alarms: &AlarmRates) {
        self.dip.take_if(|dip| !alarms.lacks(dip.from, dip.to, 1.0));
        if self.dip.is_none() && !self.limiter.only_serves {
            let from = self.limiter.ceiling().min(wanted.gpu_hz.unwrap_or(self.cap));
            let to = capabilities.allow(Hertz::from_mhz(from.mhz() * TUNING.dip_share));
            let is_due = to < from && alarms.lacks(from, to, TUNING.dip_again_share);
            self.dip = is_due.then_some(Dip { from, to });
        }
    }

    fn apply(&mut self, now: Duration, wanted: Setting) {
        self.holding = self.instead_of(wanted);
        self.limiter.run_at(now, self.holding.or(wanted.gpu_hz).unwrap_or(self.cap));
        if self.holding.is_some() {
            self.lowered = Some(LoweredWish { at: now, wanted_hz: wanted.gpu_hz });
        } else {
            self.lowered
                .take_if(|last| last.wanted_hz != wanted.gpu_hz || now >= last.at + self.aftermath);
        }
    }
}

impl LeaseBudget {
    fn news(&mut self, now: Duration, enforcing: &Enforcing) -> Vec<Notice> {
        let budget = enforcing.budget;
        let mut notices = Vec::new();
        if self.record.budget_w != budget {
            self.record.budget_w = budget;
            self.told_unmeetable = false;
            notices.push(Notice::Note(Note::BudgetInForce(budget)));
        }
        // A service lives long, and the next time is news again.
        if enforcing.idle_detector.has_lasted(now) {
            self.told_unmeetable = false;
        }
        if enforcing.limiter.is_blind() && !self.told_blind {
            self.told_blind = true;
            let is_frozen = enforcing.frozen_since().is_some();
            notices.push(Notice::Warning(Warning::BudgetBlind { budget, is_frozen }));
        }
        if !self.told_unmeetable
            && enforcing.over_at_floor_since.is_some_and(|since| now >= since + TUNING.hopeless)
            && let Some(power) = enforcing.limiter.window_mean()
        {
            self.told_unmeetable = true;
            notices.push(Notice::Warning(Warning::BudgetUnmeetable { budget, power }));
        }
        notices
    }
}
