//! Notices a power sensor that still answers, but no longer follows the clock or the load.
//!
//! A reading that stands still proves nothing, since a steady load can stay on one count. So where
//! the readings give cause for doubt, the clock is lowered for a moment. A live sensor shows that.

use std::mem;
use std::time::Duration;

use crate::limit::tuning::TUNING;
use crate::types::Hertz;

/// One look at the GPU and at the rail that feeds it.
#[derive(Clone, Copy)]
pub struct SensorReading {
    pub reading_w: f64,
    pub clock: Hertz,
    pub load: Option<f64>,
    /// Near the budget, the limiter itself raises the clock as the load lightens, and power stays.
    pub is_near_budget: bool,
    /// The load has been nil for some seconds.
    pub has_idled: bool,
}

pub struct SensorCheck {
    /// The usable clocks, ascending.
    clocks: Vec<Hertz>,
    looked_at: Duration,
    /// The last reading that differed from the one before, and when it came.
    reading_w: f64,
    changed_at: Duration,
    /// The readings, smoothed.
    level_w: f64,
    /// The clock as a share of the top, or zero while the GPU idles; smoothed.
    effort: f64,
    /// The highest level since the load was last light or the clock last fell.
    peak_w: f64,
    idled_at: Option<Duration>,
    standstill: Standstill,
    /// The busy time for which the reading has not changed. A pause does not reset it.
    stuck_for: Duration,
    /// The time since the sensor last passed in which the level was too low for the work.
    too_low_for: Duration,
    /// The sensor has passed at least once.
    is_proven: bool,
    /// How long a doubt must last to be tested. It doubles each time that the sensor passes.
    patience: Duration,
    state: SensorState,
}

/// A time in which the level has stayed near one value.
#[derive(Clone, Copy)]
struct Standstill {
    since: Duration,
    level_w: f64,
    least_effort: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum SensorState {
    Live,
    /// The two times are the busy time at the lower clock, and above it.
    Dipping {
        to: Hertz,
        obeyed_for: Duration,
        ignored_for: Duration,
    },
    Frozen,
}

impl SensorCheck {
    /// The sensor has shown nothing yet, so any heavy work counts as a rise that it has missed.
    pub fn new(now: Duration, reading_w: f64, clocks: Vec<Hertz>) -> Self {
        Self {
            clocks,
            looked_at: now,
            reading_w,
            changed_at: now,
            level_w: reading_w,
            effort: 0.0,
            peak_w: 0.0,
            idled_at: None,
            standstill: Standstill { since: now, level_w: reading_w, least_effort: 0.0 },
            stuck_for: Duration::ZERO,
            too_low_for: Duration::ZERO,
            is_proven: false,
            patience: TUNING.sensor_patience,
            state: SensorState::Live,
        }
    }

    /// The clock that the GPU must stay under for the test.
    pub fn dip(&self) -> Option<Hertz> {
        match self.state {
            SensorState::Dipping { to, .. } => Some(to),
            _ => None,
        }
    }

    /// If the sensor is frozen: since when its readings have said nothing.
    pub fn frozen_since(&self) -> Option<Duration> {
        (self.state == SensorState::Frozen).then_some(self.standstill.since.min(self.changed_at))
    }

    /// If the level has stayed too low for the work: since when. A short job can end before the dip.
    pub fn doubted_since(&self) -> Option<Duration> {
        (self.too_low_for >= TUNING.sensor_first_doubt).then_some(self.standstill.since)
    }

    pub fn see(&mut self, now: Duration, reading: SensorReading) {
        let passed = now - mem::replace(&mut self.looked_at, now);
        let was_stuck = now >= self.changed_at + TUNING.sensor_patience;
        let differs = |watts: f64, from_w: f64, share: f64| (watts - from_w).abs() > share * from_w;
        let has_changed = differs(reading.reading_w, self.reading_w, TUNING.jitter_share);
        if has_changed {
            (self.reading_w, self.changed_at) = (reading.reading_w, now);
            self.stuck_for = Duration::ZERO;
        }
        self.smooth(now, passed, reading);
        let has_moved = differs(self.level_w, self.standstill.level_w, TUNING.standstill_share);
        // The level goes on moving for a while after the last reading that did.
        if has_changed && (has_moved || was_stuck) {
            self.pass(now);
        } else {
            self.gather_doubt(now, passed, reading);
            self.state = self.judge(passed, reading);
        }
    }

    fn smooth(&mut self, now: Duration, passed: Duration, reading: SensorReading) {
        let gain = |span| 1.0 - libm::exp(-passed.div_duration_f64(span));
        let top = self.clocks[self.clocks.len() - 1];
        let effort = if reading.has_idled { 0.0 } else { reading.clock.mhz() / top.mhz() };
        let has_eased = effort < self.effort - TUNING.standstill_share || !reading.is_heavy();
        self.level_w += gain(TUNING.level_span) * (reading.reading_w - self.level_w);
        self.effort += gain(TUNING.effort_span) * (effort - self.effort);
        self.peak_w =
            if has_eased { 0.0 } else { self.peak_w.max(reading.reading_w.min(self.level_w)) };
        self.standstill.least_effort = self.standstill.least_effort.min(self.effort);
        self.idled_at = if reading.has_idled { Some(now) } else { self.idled_at };
    }

    fn pass(&mut self, now: Duration) {
        if self.dip().is_some() {
            self.patience = (2 * self.patience).min(TUNING.longest_sensor_patience);
        }
        self.state = SensorState::Live;
        self.too_low_for = Duration::ZERO;
        self.is_proven = true;
        self.standstill =
            Standstill { since: now, level_w: self.level_w, least_effort: self.effort };
    }

    fn gather_doubt(&mut self, now: Duration, passed: Duration, reading: SensorReading) {
        // At the lowest clock no dip can settle a doubt, unless the GPU has idled meanwhile.
        if self.lower_clock(reading).is_none() && self.idled_at <= Some(self.changed_at) {
            return;
        }
        if reading.is_busy() && self.changed_at < now {
            self.stuck_for += passed;
        }
        let has_missed_rise = self.effort - self.standstill.least_effort >= TUNING.suspicious_rise;
        let has_collapsed = self.level_w < TUNING.collapse_share * self.peak_w;
        let is_excused = reading.is_near_budget && self.is_proven;
        if reading.is_heavy() && !is_excused && (has_missed_rise || has_collapsed) {
            self.too_low_for += passed;
        } else if reading.is_heavy() {
            self.too_low_for = Duration::ZERO;
        }
    }

    fn lower_clock(&self, reading: SensorReading) -> Option<Hertz> {
        let lower = Hertz::from_mhz(reading.clock.mhz() * TUNING.dip_share);
        lower.nearest(self.clocks.iter().copied()).filter(|lower| *lower < reading.clock)
    }

    fn judge(&mut self, passed: Duration, reading: SensorReading) -> SensorState {
        match self.state {
            _ if !reading.is_busy() => self.state,
            SensorState::Frozen => SensorState::Frozen,
            SensorState::Dipping { to, mut obeyed_for, mut ignored_for } => {
                *(if reading.clock <= to { &mut obeyed_for } else { &mut ignored_for }) += passed;
                if obeyed_for >= TUNING.sensor_dip {
                    SensorState::Frozen
                } else if ignored_for >= TUNING.sensor_dip {
                    // A driver that ignored the dip has shown nothing of the sensor.
                    (self.stuck_for, self.too_low_for) = (Duration::ZERO, Duration::ZERO);
                    SensorState::Live
                } else {
                    SensorState::Dipping { to, obeyed_for, ignored_for }
                }
            }
            SensorState::Live if self.stuck_for.max(self.too_low_for) < self.patience => {
                SensorState::Live
            }
            SensorState::Live => match self.lower_clock(reading) {
                Some(to) => SensorState::Dipping {
                    to,
                    obeyed_for: Duration::ZERO,
                    ignored_for: Duration::ZERO,
                },
                // No clock is lower, but the reading has not changed since the GPU idled.
                None if self.idled_at > Some(self.changed_at) => SensorState::Frozen,
                None => SensorState::Live,
            },
        }
    }
}

impl SensorReading {
    fn is_busy(self) -> bool {
        self.load.is_none_or(|load| load >= TUNING.least_test_load)
    }

    fn is_heavy(self) -> bool {
        self.load >= Some(TUNING.heavy_load)
    }
}
