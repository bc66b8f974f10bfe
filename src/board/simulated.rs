//! A board in virtual time: the kernel's rules for limits, and the AGX Orin's power sensor.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{Board, Bound, DeviceInfo, ExternalState, Limits, Reading, State};
use crate::units::{Hertz, Knob, Watts};

/// The sensor averages 512 samples, which acts like a first-order filter.
const SENSOR_LAG_S: f64 = 0.43;
/// One count of the AGX Orin's two main rails.
const SENSOR_STEP_W: f64 = 0.4;
/// Assumed, as no measurement of it is published: a reading flickers by about one count.
const SENSOR_NOISE_W: f64 = 0.2;

/// A clock's limits as the kernel keeps them.
#[derive(Clone, Copy, Debug)]
pub struct Requests {
    /// The one request that all of user space shares.
    pub user: Limits,
    pub thermal_cap: Option<Hertz>,
}

impl Requests {
    pub fn effective(self) -> Limits {
        let max = self.thermal_cap.map_or(self.user.max, |cap| cap.min(self.user.max));
        Limits { min: self.user.min.min(max), max }
    }
}

#[derive(Clone)]
pub struct Simulated {
    pub device: DeviceInfo,
    /// One for each of the survey's controls.
    pub requests: Vec<Requests>,
    /// Linux 4.9 refuses min above max, and a read gives what was stored.
    pub old_kernel: bool,
    pub load: f64,
    pub overcurrent_events: u64,
    lagged_w: Vec<f64>,
    random: fastrand::Rng,
}

impl Simulated {
    pub fn new(device: DeviceInfo, seed: u64) -> Self {
        let requests = device.controls.iter().map(|control| Requests {
            user: control.mode_limits.unwrap_or(control.full_range()),
            thermal_cap: None,
        });
        Self {
            requests: requests.collect(),
            old_kernel: false,
            load: 0.0,
            overcurrent_events: 0,
            lagged_w: vec![0.0; device.rails.len()],
            random: fastrand::Rng::with_seed(seed),
            device,
        }
    }

    /// The clock that `knob` is held at, or `None` while the stock governor has a choice.
    pub fn pinned(&self, knob: Knob) -> Option<Hertz> {
        let index = self.device.controls.iter().position(|control| control.knob == knob)?;
        let limits = self.requests[index].effective();
        (limits.min == limits.max).then_some(limits.max)
    }

    /// Lets `time` pass while the board draws `power`, most of it on the first rail.
    pub fn draw(&mut self, power: Watts, time: Duration) {
        let others = self.lagged_w.len().saturating_sub(1) as f64;
        let kept = (-time.as_secs_f64() / SENSOR_LAG_S).exp();
        for (index, lagged) in self.lagged_w.iter_mut().enumerate() {
            let share = if index == 0 { 4.0 } else { 1.0 } / (4.0 + others);
            *lagged = *lagged * kept + power.0 * share * (1.0 - kept);
        }
    }

    fn index(&self, control: &str) -> Result<usize> {
        let index = self.device.controls.iter().position(|known| known.id == control);
        index.with_context(|| format!("this board has no clock named {control}"))
    }
}

/// A draw from the standard normal distribution, by the Box-Muller method.
pub fn gaussian(random: &mut fastrand::Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}

impl Board for Simulated {
    fn discover(&mut self) -> Result<DeviceInfo> {
        Ok(self.device.clone())
    }

    fn state(&self, control: &str) -> Result<State> {
        let requests = self.requests[self.index(control)?];
        Ok(State {
            limits: if self.old_kernel { requests.user } else { requests.effective() },
            throttled: requests.thermal_cap.is_some(),
        })
    }

    fn write(&mut self, control: &str, writes: &[(Bound, Hertz)]) -> Result<()> {
        let index = self.index(control)?;
        for write in writes {
            let next = self.requests[index].user.with(*write);
            ensure!(!self.old_kernel || next.min <= next.max, "invalid argument: min above max");
            self.requests[index].user = next;
        }
        Ok(())
    }

    fn external_state(&self) -> ExternalState {
        ExternalState {
            mode_id: self.device.power_mode.as_ref().map(|mode| mode.id),
            cpu_pinned: None,
        }
    }

    fn read(&mut self, _: Duration) -> Reading {
        let counts = |watts: &f64| {
            let noisy = watts + SENSOR_NOISE_W * gaussian(&mut self.random);
            Ok(Watts((noisy / SENSOR_STEP_W).round().max(0.0) * SENSOR_STEP_W))
        };
        Reading {
            rail_w: self.lagged_w.iter().map(counts).collect(),
            gpu_hz: Some(self.requests[0].effective().max),
            load: Some(self.load),
            temp_c: None,
            throttled: self.requests[0].thermal_cap.is_some(),
            overcurrent_events: Some(self.overcurrent_events),
            card: None,
        }
    }
}
