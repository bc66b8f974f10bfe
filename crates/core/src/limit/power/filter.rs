//! Sees through a lagging sensor, for a load that is steady until it jumps.
//!
//! One Kalman filter is either slow or noisy. So several run side by side, each supposing that the
//! last jump came at another time, and the one that explains the readings best is believed.

use std::time::Duration;

use super::tuning::TUNING;

/// The power now and what the sensor makes of it, if the load has been steady `since` then.
#[derive(Clone, Copy, Debug)]
pub struct Hypothesis {
    pub since: Duration,
    pub power_w: f64,
    sensed_w: f64,
    power_variance: f64,
    sensed_variance: f64,
    covariance: f64,
    log_odds: f64,
}

impl Hypothesis {
    /// The standard deviation of the estimated power.
    pub fn std_dev_w(&self) -> f64 {
        self.power_variance.sqrt()
    }

    fn correct(&mut self, reading_w: f64, noise_w: f64) {
        let innovation_w = reading_w - self.sensed_w;
        let spread = self.sensed_variance + noise_w.powi(2);
        let sensed_gain = self.sensed_variance / spread;
        let power_gain = self.covariance / spread;
        self.sensed_w += sensed_gain * innovation_w;
        self.power_w = (self.power_w + power_gain * innovation_w).max(0.0);
        self.power_variance = (self.power_variance - power_gain * self.covariance).max(0.0);
        self.covariance *= 1.0 - sensed_gain;
        self.sensed_variance *= 1.0 - sensed_gain;
        self.log_odds -= (innovation_w.powi(2) / spread + libm::log(spread)) / 2.0;
    }
}

pub struct KalmanBank {
    lag_s: f64,
    /// The hypotheses, the likeliest first.
    hypotheses: Vec<Hypothesis>,
    /// The log likelihood of the recent readings, if the sensor has this lag.
    pub evidence: f64,
}

impl KalmanBank {
    pub fn new(lag_s: f64, now: Duration, reading_w: f64, scale_w: f64) -> Self {
        let variance = (TUNING.jump_share * scale_w).powi(2);
        let first = Hypothesis {
            since: now,
            power_w: reading_w,
            sensed_w: reading_w,
            power_variance: variance,
            sensed_variance: variance,
            covariance: 0.0,
            log_odds: 0.0,
        };
        Self { lag_s, hypotheses: vec![first], evidence: 0.0 }
    }

    pub fn best(&self) -> Hypothesis {
        self.hypotheses[0]
    }

    pub fn pass(&mut self, time_s: f64, scale_w: f64) {
        let kept = libm::exp(-time_s / self.lag_s);
        let taken = 1.0 - kept;
        for hypothesis in &mut self.hypotheses {
            hypothesis.sensed_w = kept * hypothesis.sensed_w + taken * hypothesis.power_w;
            hypothesis.sensed_variance = kept * kept * hypothesis.sensed_variance
                + 2.0 * kept * taken * hypothesis.covariance
                + taken * taken * hypothesis.power_variance;
            hypothesis.covariance =
                kept * hypothesis.covariance + taken * hypothesis.power_variance;
            hypothesis.power_variance += (TUNING.drift_share_per_s * scale_w).powi(2) * time_s;
        }
    }

    /// The clock has changed, which should multiply power by `ratio`.
    pub fn switch(&mut self, ratio: f64) {
        for hypothesis in &mut self.hypotheses {
            let std_dev_w = TUNING.switch_error_share * hypothesis.power_w * (ratio - 1.0);
            hypothesis.power_w *= ratio;
            hypothesis.power_variance =
                hypothesis.power_variance * ratio * ratio + std_dev_w.powi(2);
            hypothesis.covariance *= ratio;
        }
    }

    pub fn read(&mut self, now: Duration, reading_w: f64, noise_w: f64, scale_w: f64) {
        self.hypotheses.iter_mut().for_each(|hypothesis| hypothesis.correct(reading_w, noise_w));
        self.hypotheses.sort_by(|a, b| b.log_odds.total_cmp(&a.log_odds));
        self.hypotheses.truncate(TUNING.most_hypotheses);
        let best = self.best();
        self.evidence = self.evidence * TUNING.evidence_kept + best.log_odds;
        self.hypotheses.iter_mut().for_each(|hypothesis| hypothesis.log_odds -= best.log_odds);
        self.hypotheses.push(Hypothesis {
            since: now,
            power_variance: best.power_variance + (TUNING.jump_share * scale_w).powi(2),
            log_odds: libm::log(TUNING.jump_chance),
            ..best
        });
    }
}
