//! Answers the board's own over-current alarm, which sees spikes that the sensor can't.

use std::time::Duration;

use crate::limit::tuning::TUNING;
use crate::measure::AlarmRates;
use crate::types::{Capabilities, Hertz};

/// The over-current alarms since the last reading.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Alarms {
    pub count: u64,
    pub follow_clock: bool,
}

/// The clocks above `ceiling` are ruled out for a while.
struct Bar {
    ceiling: Hertz,
    at: Duration,
    lasts: Duration,
}

/// A few seconds at a far lower clock, which show whether the alarms follow the clock.
#[derive(Clone, Copy)]
struct Dip {
    from: Hertz,
    to: Hertz,
}

#[derive(Default)]
pub struct Overcurrent {
    bar: Option<Bar>,
    dip: Option<Dip>,
}

impl Overcurrent {
    pub fn bar(&self, now: Duration) -> Option<Hertz> {
        self.bar.as_ref().filter(|bar| now < bar.at + bar.lasts).map(|bar| bar.ceiling)
    }

    pub fn dip(&self) -> Option<Hertz> {
        self.dip.map(|dip| dip.to)
    }

    /// An alarm that follows the clock has come, and `ceiling` is the next clock down.
    pub fn alarm(&mut self, now: Duration, ceiling: Hertz) {
        let lasts = match &self.bar {
            Some(bar) if now < bar.at + TUNING.alarm_delay => return,
            Some(bar) if now < bar.at + bar.lasts => bar.lasts,
            Some(bar) if now < bar.at + bar.lasts + TUNING.longest_bar => {
                (bar.lasts * 2).min(TUNING.longest_bar)
            }
            _ => TUNING.first_bar,
        };
        self.bar = Some(Bar { ceiling, at: now, lasts });
    }

    /// Ends a dip that has shown enough, and begins one `from` this clock if that is due.
    pub fn consider_dip(&mut self, from: Option<Hertz>, board: &Capabilities, alarms: &AlarmRates) {
        self.dip.take_if(|dip| !alarms.lacks(dip.from, dip.to, 1.0));
        if let Some(from) = from.filter(|_| self.dip.is_none()) {
            let to = board.allow(Hertz::from_mhz(from.mhz() * TUNING.dip_share));
            let is_due = to < from && alarms.lacks(from, to, TUNING.dip_again_share);
            self.dip = is_due.then_some(Dip { from, to });
        }
    }
}
