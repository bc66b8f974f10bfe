//! The highest clock that keeps every coming second under the budget.

use std::collections::VecDeque;
use std::time::Duration;

use super::peak::Peak;
use super::slope::PowerSlope;
use super::tracker::{PowerTracker, WINDOW};
use super::tuning::TUNING;
use crate::types::{Capabilities, Hertz, SensorLag, Watts, thinned};

/// A switch whose effect on power is still to be seen.
struct PendingSwitch {
    at: Duration,
    from: Hertz,
    before_w: f64,
}

/// The clocks that over-current alarms have ruled out.
struct OvercurrentBar {
    ceiling: Hertz,
    at: Duration,
    lasts: Duration,
}

pub struct Limiter {
    clocks: Vec<Hertz>,
    slope: PowerSlope,
    sensor_lag: SensorLag,
    /// The estimate of true power. There is none before the first reading, or while the sensor is
    /// blind.
    tracker: Option<PowerTracker>,
    read_at: Duration,
    /// The clock that the GPU runs at.
    clock: Hertz,
    ceiling: Hertz,
    /// The clock that each recent reading would have climbed to, the newest first.
    offers: VecDeque<(Duration, Hertz)>,
    pending: Option<PendingSwitch>,
    bar: Option<OvercurrentBar>,
    /// Requests are all the load, so the GPU idles between them.
    pub only_serves: bool,
    peak: Peak,
}

impl Limiter {
    /// It starts at the top: a job begins on an idle GPU, and its first load is one more burst.
    pub fn new(now: Duration, capabilities: &Capabilities) -> Self {
        let clocks = thinned(&capabilities.clocks(), TUNING.most_clocks);
        let is_blind = capabilities.platform.rails.is_empty();
        Self {
            slope: PowerSlope::new(&clocks, capabilities.table[capabilities.table.len() - 1]),
            sensor_lag: capabilities.sensor_lag,
            tracker: None,
            read_at: now,
            clock: capabilities.cap,
            ceiling: if is_blind { capabilities.floor } else { capabilities.cap },
            offers: VecDeque::new(),
            pending: None,
            bar: None,
            only_serves: false,
            peak: Peak::default(),
            clocks,
        }
    }

    pub fn ceiling(&self) -> Hertz {
        self.ceiling
    }

    pub fn clocks(&self) -> Vec<Hertz> {
        self.clocks.clone()
    }

    /// Nothing is known of power any more, so only the lowest clock is safe.
    pub fn go_blind(&mut self) {
        self.tracker = None;
        self.pending = None;
        self.ceiling = self.clocks[0];
        self.offers.clear();
    }

    pub fn is_at_floor(&self) -> bool {
        self.clock == self.clocks[0]
    }

    pub fn is_blind(&self) -> bool {
        self.tracker.is_none() && self.ceiling == self.clocks[0]
    }

    /// The estimated mean power of the last second.
    pub fn window_mean(&self) -> Option<Watts> {
        self.tracker.as_ref()?.window_mean_w().map(Watts)
    }

    /// Says what the GPU runs at from now on.
    pub fn run_at(&mut self, now: Duration, clock: Hertz) {
        if clock == self.clock {
            return;
        }
        self.learn_from_switch();
        if let Some(tracker) = &mut self.tracker {
            let before = tracker.present();
            // A server's load never holds still for long enough to show what a switch did.
            let is_sure =
                !self.only_serves && before.std_dev_w() < TUNING.sure_share * before.power_w;
            self.pending = is_sure.then_some(PendingSwitch {
                at: now,
                from: self.clock,
                before_w: before.power_w,
            });
            tracker.switch(now, self.slope.ratio(self.clock, clock));
        }
        self.clock = clock;
    }

    /// The board's own alarm sees spikes that the sensor can't.
    pub fn alarm(&mut self, now: Duration) {
        let lasts = match &self.bar {
            Some(bar) if now < bar.at + TUNING.alarm_delay => return,
            Some(bar) if now < bar.at + bar.lasts => bar.lasts,
            Some(bar) if now < bar.at + bar.lasts + TUNING.longest_bar => {
                (bar.lasts * 2).min(TUNING.longest_bar)
            }
            _ => TUNING.first_bar,
        };
        let ceiling = self.highest(|clock| clock < self.clock);
        self.ceiling = self.ceiling.min(ceiling);
        self.bar = Some(OvercurrentBar { ceiling, at: now, lasts });
    }

    pub fn read(&mut self, now: Duration, reading: Option<Watts>, budget: Watts) {
        let passed = now.saturating_sub(self.read_at);
        let Some(Watts(reading_w)) = reading else {
            if passed > TUNING.blindness {
                self.go_blind();
            }
            return;
        };
        // jetgov itself was held up, and knows nothing of that time.
        if passed > TUNING.blindness {
            self.tracker = None;
            self.pending = None;
        }
        self.read_at = now;
        let scale_w = budget.0.clamp(reading_w, 10.0 * reading_w).max(1.0);
        let tracker = self
            .tracker
            .get_or_insert_with(|| PowerTracker::new(self.sensor_lag, now, reading_w, scale_w));
        tracker.read(now, reading_w, scale_w);
        let present = tracker.present();
        if self.only_serves {
            self.pending = None;
            self.peak.see(now, self.clock, tracker.level_w(TUNING.peak_span_s), &self.slope);
        }
        if self.pending.as_ref().is_some_and(|pending| now >= pending.at + WINDOW) {
            self.learn_from_switch();
        }
        self.slope.forget(passed);

        let target_w = budget.0 * (1.0 - TUNING.margin_share);
        // A server repays no burst: a clock under the safe one would only lengthen its queue.
        let (power_w, allowed_w) = if self.only_serves {
            (self.peak.power_w(now, self.clock, &self.slope), target_w)
        } else {
            (present.power_w, self.allowance_w(target_w))
        };
        let safe = self.highest(|clock| power_w * self.slope.ratio(self.clock, clock) <= allowed_w);
        self.ceiling = self.ceiling.min(safe);
        self.climb(now, safe);
    }

    /// The steady power from now on that keeps every window under `target_w`. After a burst it is
    /// lower than the target, to make up for what the burst took.
    fn allowance_w(&self, target_w: f64) -> f64 {
        let window_s = WINDOW.as_secs_f64();
        (self.tracker.iter().flat_map(PowerTracker::trailing))
            .filter(|(past_s, _)| window_s - past_s >= TUNING.reaction_s)
            .map(|(past_s, energy_j)| (target_w * window_s - energy_j) / (window_s - past_s))
            .fold(target_w, f64::min)
    }

    fn climb(&mut self, now: Duration, offer: Hertz) {
        self.offers.push_front((now, offer));
        let is_old = |(at, _): &(Duration, Hertz)| *at + TUNING.patience <= now;
        let Some(oldest) = self.offers.iter().position(is_old) else { return };
        self.offers.truncate(oldest + 1);
        let barred = self.bar.iter().filter(|bar| now < bar.at + bar.lasts).map(|bar| bar.ceiling);
        let agreed = self.offers.iter().map(|(_, offer)| *offer).chain(barred).min();
        if let Some(agreed) = agreed.filter(|agreed| *agreed > self.ceiling) {
            self.ceiling = agreed;
        }
    }

    fn learn_from_switch(&mut self) {
        if let Some((pending, tracker)) = self.pending.take().zip(self.tracker.as_ref()) {
            let after = tracker.present();
            let std_dev = after.std_dev_w() / pending.before_w;
            self.slope.learn(pending.from, self.clock, after.power_w / pending.before_w, std_dev);
        }
    }

    /// The highest clock that `fits`, else the lowest of all.
    fn highest(&self, fits: impl Fn(Hertz) -> bool) -> Hertz {
        self.clocks.iter().copied().rfind(|clock| fits(*clock)).unwrap_or(self.clocks[0])
    }
}
