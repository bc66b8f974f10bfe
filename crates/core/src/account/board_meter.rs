//! Keeps account of the whole board, whatever runs on it.

use std::time::Duration;

use super::tuning::TUNING;
use crate::outcome::BoardUse;
use crate::types::{Cost, LimitKind, Watts};

#[derive(Default)]
pub struct BoardMeter {
    /// What has been used since this was last taken.
    pub used: BoardUse,
    read_at: Option<Duration>,
    busy_at: Option<Duration>,
    /// The least that the board has lately drawn.
    idle_w: Option<f64>,
}

impl BoardMeter {
    /// Books the time since the last reading by this one. A time without readings is left out.
    pub fn record(
        &mut self,
        now: Duration,
        power: Option<Watts>,
        has_job_at_work: bool,
        is_gpu_busy: bool,
        binding: Option<LimitKind>,
    ) {
        let Some(power) = power else { return };
        let passed = self.read_at.replace(now).map(|at| now - at);
        let Some(passed) = passed.filter(|passed| *passed <= TUNING.longest_board_gap) else {
            return;
        };
        self.busy_at = if is_gpu_busy { Some(now) } else { self.busy_at };
        // Idling can come to cost more, as under jetson_clocks. Only a GPU at rest can show that.
        let rests = self.busy_at.is_none_or(|at| now >= at + TUNING.board_rest);
        let rise =
            if rests { libm::exp(passed.div_duration_f64(TUNING.idle_rise_time)) } else { 1.0 };
        let idle_w = *self.idle_w.insert(self.idle_w.map_or(power.0, |it| power.0.min(it * rise)));
        // Short requests fall between two readings of the load, and still show in the power.
        let part = match is_gpu_busy || power.0 > TUNING.most_idle_ratio * idle_w {
            _ if has_job_at_work => &mut self.used.jobs,
            true => &mut self.used.other_work,
            false => &mut self.used.idle,
        };
        *part += Cost { time_s: passed.as_secs_f64(), energy_j: power * passed };
        if let Some(kind) = binding {
            *self.used.limited_s.entry(kind).or_default() += passed.as_secs_f64();
        }
    }
}
