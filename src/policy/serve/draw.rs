//! Learns the board's power against the clock and the load, idle time included.

use std::time::Duration;

use super::fit::{BUMPS, Fit, terms};
use crate::policy::View;
use crate::policy::meter::Stamp;

/// The sensor lags, so a window starts this long after a switch.
const SETTLE: Duration = Duration::from_secs(1);
const WINDOW: Duration = Duration::from_secs(3);
/// The scatter of one window's power, as a share of it.
const NOISE: f64 = 0.06;

pub struct Draw {
    /// Of the power over [`guess`], in units of `idle_w`.
    fit: Fit<{ BUMPS + 4 }>,
    idle_w: Option<f64>,
    /// The start of the window, and the requests finished since.
    window: Option<(Stamp, u32)>,
}

/// The energy of a request before any is measured, against idling for its time at the top clock.
/// It goes as the square of the voltage, plus a leak for as long as the request takes.
fn work(speed: f64) -> f64 {
    1.5 * ((0.6 + 0.4 * speed).powi(2) + 0.05 / speed)
}

/// `load` is the share of the time that the requests would take at the top clock.
fn guess(speed: f64, load: f64) -> f64 {
    1.0 + 0.1 * speed * speed + load * work(speed)
}

fn at(speed: f64, load: f64) -> [f64; BUMPS + 4] {
    let busy = load * work(speed);
    terms(&[0.5, 0.2 * speed * speed, 0.7 * busy, 0.7 * busy * (speed - 0.5)], speed, 0.12 * busy)
}

impl Draw {
    pub fn new() -> Self {
        Self { fit: Fit::new(), idle_w: None, window: None }
    }

    /// The power at `speed` over that at `present`, less `hope` standard deviations of what is not
    /// known. That hope is what makes it try a clock.
    pub fn ratio(&self, speed: f64, present: f64, load: f64, hope: f64) -> f64 {
        let (there, here) = (at(speed, load), at(present, load));
        let power = |speed, terms| (guess(speed, load) + self.fit.mean(terms)).max(0.05);
        let doubt = self.fit.variance(&std::array::from_fn(|i| there[i] - here[i])).sqrt();
        (power(speed, &there) - hope * doubt) / power(present, &here)
    }

    pub fn count_request(&mut self) {
        self.window.iter_mut().for_each(|(_, requests)| *requests += 1);
    }

    pub fn interrupt(&mut self) {
        self.window = None;
    }

    /// `speed` has been in force from `since`, and a request takes `top_s` at the top clock.
    pub fn watch(&mut self, view: &View, speed: f64, since: Duration, top_s: f64) {
        self.window.take_if(|(start, _)| start.at < since);
        if view.now < since + SETTLE
            || self.window.as_ref().is_some_and(|(start, _)| view.now < start.at + WINDOW)
        {
            return;
        }
        let end = view.stamp();
        let Some((start, requests)) = self.window.replace((end.clone(), 0)) else { return };
        let span = end.since(&start, Some(view.reach));
        let Some(energy) = span.energy_j.filter(|_| span.marks.is_empty()) else { return };
        let (power_w, load) = (energy.0 / span.time_s, f64::from(requests) * top_s / span.time_s);
        let guess = guess(speed, load);
        let power = power_w / *self.idle_w.get_or_insert(power_w / guess);
        let terms = at(speed, load);
        let noise = NOISE * (guess + self.fit.mean(&terms)).max(0.5);
        self.fit.observe(view.now.as_secs_f64(), &terms, power - guess, noise * noise);
    }
}
