//! The one controller, which keeps power and temperature under their limits.
//!
//! Both readings trail what the clock does to them, so the controller looks ahead:
//!
//! ```text
//! level    = the reading, smoothed over `smoothing_s`
//! expected = reading + lead_s × (reading − level) / smoothing_s
//! height  += gain_per_s × (aim − expected) × the time passed
//! ```
//!
//! That is a PI controller in its velocity form. The ceiling is the rung that is nearest to the height.
//! It drops at once, and climbs by a little and only so often, which limits the switching. Where the aim
//! lies between two rungs, it alternates between them.

use std::time::Duration;

use super::ladder::Ladder;
use super::tuning::{Gains, TUNING};

/// What the controllers know of the board at a reading.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub now: Duration,
    pub ladder: &'a Ladder,
    /// The height of the highest clock that the GPU may have had since the last reading.
    pub running: f64,
    /// The GPU pauses in its work, so the readings promise room that the work will take back.
    pub is_pausing: bool,
    /// It has had no work for longer than a pause.
    pub is_idle: bool,
}

#[derive(Clone, Copy)]
pub struct Outlook {
    pub level: f64,
    pub expected: f64,
    passed_s: f64,
}

pub struct Feedback {
    gains: &'static Gains,
    level: Option<f64>,
    read_at: Duration,
    height: f64,
    /// The height of the ceiling's rung.
    pub rung: f64,
    climbed_at: Duration,
    at_floor_since: Option<Duration>,
    /// Since when the lowest rung has not been enough, and the reading of that moment.
    failing_since: Option<(Duration, f64)>,
    pub is_hopeless: bool,
    pub is_blind: bool,
}

impl Feedback {
    /// It starts at the top, until the first reading says otherwise.
    pub fn new(gains: &'static Gains, now: Duration) -> Self {
        Self {
            gains,
            level: None,
            read_at: now,
            height: f64::INFINITY,
            rung: f64::INFINITY,
            climbed_at: Duration::ZERO,
            at_floor_since: None,
            failing_since: None,
            is_hopeless: false,
            is_blind: false,
        }
    }

    pub fn has_read(&self) -> bool {
        self.level.is_some()
    }

    /// Nothing is known any more, so only the GPU's lowest clock is safe.
    pub fn go_blind(&mut self, ladder: &Ladder) {
        (self.level, self.is_blind) = (None, true);
        (self.height, self.rung) = (ladder.floor(), ladder.floor());
    }

    /// Takes a reading in. [`Self::steer`] must follow if there is one.
    pub fn read(&mut self, scene: Scene, reading: Option<f64>) -> Option<Outlook> {
        let passed = scene.now.saturating_sub(self.read_at);
        let is_stale = passed > self.gains.blindness;
        let Some(reading) = reading else {
            if is_stale {
                self.go_blind(scene.ladder);
            }
            return None;
        };
        (self.read_at, self.is_blind) = (scene.now, false);
        let Gains { smoothing_s, lead_s, .. } = *self.gains;
        // If jetgov itself was held up, it knows nothing of that time.
        let passed_s = if is_stale { 0.0 } else { passed.as_secs_f64() };
        let before = self.level.filter(|_| !is_stale).unwrap_or(reading);
        let level = reading + (before - reading) * libm::exp(-passed_s / smoothing_s);
        self.level = Some(level);
        Some(Outlook {
            level,
            expected: reading + lead_s * (reading - level) / smoothing_s,
            passed_s,
        })
    }

    /// `room` is what the expected reading lacks of the aim. `highest` is the height that looks safe for
    /// work which now runs lower, so that a job's jump to a high clock is caught beforehand.
    pub fn steer(&mut self, scene: Scene, outlook: Outlook, room: f64, highest: f64) {
        let (Scene { now, ladder, .. }, gains) = (scene, self.gains);
        let step_from =
            |height: f64| (height + TUNING.rise).max(ladder.above(height).unwrap_or(0.0));
        // A dip that only makes up for a burst must not reach the CPU.
        let may_cap_cpu =
            self.at_floor_since.is_some_and(|since| now >= since + TUNING.cpu_patience);
        let lowest = if may_cap_cpu { ladder.bottom() } else { ladder.floor() };
        let highest = highest.max(step_from(ladder.floor()));
        let room = if scene.is_pausing { room.min(0.0) } else { room };
        self.rung = ladder.snap(self.rung);
        self.height += gains.gain_per_s * room * outlook.passed_s;
        self.height = self
            .height
            .min(step_from(self.rung).max(highest - gains.reserve))
            .min(highest)
            .max(lowest);
        let wanted = ladder.snap(self.height);
        if wanted < self.rung {
            self.rung = wanted;
        } else if wanted > self.rung && !scene.is_pausing && now >= self.climbed_at + gains.dwell {
            (self.rung, self.climbed_at) = (wanted, now);
        }
        self.at_floor_since =
            (self.rung <= ladder.floor()).then(|| self.at_floor_since.unwrap_or(now));
    }

    /// Judges whether the limit can be met at all. A reading that falls fast enough is given time.
    pub fn judge(&mut self, scene: Scene, reading: f64, limit: f64) {
        if reading <= limit || self.rung > scene.ladder.bottom() {
            (self.failing_since, self.is_hopeless) = (None, false);
            return;
        }
        let (since, before) = *self.failing_since.get_or_insert((scene.now, reading));
        if scene.now >= since + self.gains.patience {
            self.is_hopeless = reading + self.gains.foresight * (reading - before) > limit;
            self.failing_since = None;
        }
    }
}
