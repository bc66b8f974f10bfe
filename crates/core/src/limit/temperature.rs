//! Keeps the junction's temperature under a limit.

use std::time::Duration;

use super::feedback::{Feedback, Scene};
use super::tuning::TUNING;
use crate::outcome::Warning;
use crate::types::Celsius;

pub struct Thermostat {
    pub limit: Celsius,
    pub feedback: Feedback,
    pub last: Result<Celsius, String>,
    /// The GPU works, and the chip is near the limit.
    pub is_alert: bool,
    /// The highest that the GPU has lately run at, and when.
    proven: (f64, Duration),
}

impl Thermostat {
    pub fn new(now: Duration, limit: Celsius) -> Self {
        Self {
            limit,
            feedback: Feedback::new(&TUNING.heat, now),
            last: Err(String::new()),
            is_alert: false,
            proven: (0.0, now),
        }
    }

    pub fn record(&mut self, scene: Scene, reading: &Result<Celsius, String>) {
        self.last.clone_from(reading);
        let reading_c = reading.as_ref().ok().map(|reading| reading.0);
        // A part of the heat comes within a second of any work, so an idle board needs room for that.
        // So does one that may have been held down until a moment ago, by a service that has died.
        let is_cold_start = scene.is_idle || !self.feedback.has_read();
        let running = if is_cold_start { scene.ladder.floor() } else { scene.running };
        // A short time at a low clock, as in a probe, must not cost the slow climb back.
        if running >= self.proven.0 || scene.now >= self.proven.1 + TUNING.longest_pause {
            self.proven = (running, scene.now);
        }
        let Some((outlook, reading_c)) = self.feedback.read(scene, reading_c).zip(reading_c) else {
            return;
        };
        let aim_c = self.limit.0 - TUNING.margin_c;
        self.is_alert = !scene.is_idle && reading_c > aim_c - TUNING.quick_heat_c;
        let reach = ((aim_c - outlook.level) / TUNING.quick_heat_c).max(TUNING.rise);
        self.feedback.steer(scene, outlook, aim_c - outlook.expected, self.proven.0 + reach);
        self.feedback.judge(scene, reading_c, self.limit.0);
    }

    pub fn blindness(&self) -> Option<Warning> {
        let error = self.last.as_ref().err().filter(|_| self.feedback.is_blind)?;
        Some(Warning::TemperatureBlind { limit: self.limit, error: error.clone() })
    }
}
