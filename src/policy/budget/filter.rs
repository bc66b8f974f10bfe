//! Sees through a lagging sensor, for a load that is steady until it jumps.
//!
//! One Kalman filter is either slow or noisy. So several run side by side, each supposing that the
//! last jump came at another time, and the one that explains the readings best is believed.

use std::time::Duration;

/// What a load does, in shares of the budget: its drift in a second, and the size of a jump.
const DRIFT: f64 = 0.01;
const JUMP: f64 = 0.35;
/// That a jump comes between two readings.
const JUMP_CHANCE: f64 = 0.002;
/// The share of a switch's foretold effect that may be wrong.
const SWITCH_DOUBT: f64 = 0.15;
const MOST_GUESSES: usize = 10;
/// The share of the evidence that is kept from one reading to the next.
const EVIDENCE_KEPT: f64 = 0.999;

/// The power now and what the sensor makes of it, if the load has been steady `since` then.
#[derive(Clone, Copy, Debug)]
pub struct Guess {
    pub since: Duration,
    pub power_w: f64,
    sensed_w: f64,
    power_variance: f64,
    sensed_variance: f64,
    covariance: f64,
    log_odds: f64,
}

impl Guess {
    /// One standard deviation.
    pub fn doubt_w(&self) -> f64 {
        self.power_variance.sqrt()
    }

    fn correct(&mut self, reading_w: f64, noise_w: f64) {
        let (surprise_w, spread) =
            (reading_w - self.sensed_w, self.sensed_variance + noise_w.powi(2));
        let (sensed_gain, power_gain) = (self.sensed_variance / spread, self.covariance / spread);
        self.sensed_w += sensed_gain * surprise_w;
        self.power_w = (self.power_w + power_gain * surprise_w).max(0.0);
        self.power_variance = (self.power_variance - power_gain * self.covariance).max(0.0);
        self.covariance *= 1.0 - sensed_gain;
        self.sensed_variance *= 1.0 - sensed_gain;
        self.log_odds -= (surprise_w.powi(2) / spread + spread.ln()) / 2.0;
    }
}

pub struct Filter {
    lag_s: f64,
    /// The likeliest first.
    guesses: Vec<Guess>,
    /// The log likelihood of the recent readings, if the sensor has this lag.
    pub evidence: f64,
}

impl Filter {
    pub fn new(lag_s: f64, now: Duration, reading_w: f64, scale_w: f64) -> Self {
        let variance = (JUMP * scale_w).powi(2);
        let first = Guess {
            since: now,
            power_w: reading_w,
            sensed_w: reading_w,
            power_variance: variance,
            sensed_variance: variance,
            covariance: 0.0,
            log_odds: 0.0,
        };
        Self { lag_s, guesses: vec![first], evidence: 0.0 }
    }

    pub fn best(&self) -> Guess {
        self.guesses[0]
    }

    pub fn pass(&mut self, time_s: f64, scale_w: f64) {
        let kept = (-time_s / self.lag_s).exp();
        let taken = 1.0 - kept;
        for guess in &mut self.guesses {
            guess.sensed_w = kept * guess.sensed_w + taken * guess.power_w;
            guess.sensed_variance = kept * kept * guess.sensed_variance
                + 2.0 * kept * taken * guess.covariance
                + taken * taken * guess.power_variance;
            guess.covariance = kept * guess.covariance + taken * guess.power_variance;
            guess.power_variance += (DRIFT * scale_w).powi(2) * time_s;
        }
    }

    /// The clock has changed, which should multiply power by `ratio`.
    pub fn switch(&mut self, ratio: f64) {
        for guess in &mut self.guesses {
            let doubt_w = SWITCH_DOUBT * guess.power_w * (ratio - 1.0);
            guess.power_w *= ratio;
            guess.power_variance = guess.power_variance * ratio * ratio + doubt_w.powi(2);
            guess.covariance *= ratio;
        }
    }

    pub fn read(&mut self, now: Duration, reading_w: f64, noise_w: f64, scale_w: f64) {
        self.guesses.iter_mut().for_each(|guess| guess.correct(reading_w, noise_w));
        self.guesses.sort_by(|a, b| b.log_odds.total_cmp(&a.log_odds));
        self.guesses.truncate(MOST_GUESSES);
        let best = self.best();
        self.evidence = self.evidence * EVIDENCE_KEPT + best.log_odds;
        self.guesses.iter_mut().for_each(|guess| guess.log_odds -= best.log_odds);
        self.guesses.push(Guess {
            since: now,
            power_variance: best.power_variance + (JUMP * scale_w).powi(2),
            log_odds: JUMP_CHANCE.ln(),
            ..best
        });
    }
}
