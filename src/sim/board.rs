//! A board in virtual time: the kernel's rules for limits, and a power sensor that lags.

use std::time::Duration;

use anyhow::{Context, Result};
use jetgov_core::measure::{CounterCheck, Sample};
use jetgov_core::types::{Hertz, Joules, Knob, Limits, RangeEnd, Setting, Watts};
use jetgov_daemon::board::{Board, DeviceInfo, ExternalState, State};

use super::{Incident, IncidentKind, Physics, gaussian};

/// A clock's limits as the kernel keeps them.
#[derive(Clone, Copy, Debug)]
pub struct KernelLimits {
    /// The one request that all of user space shares.
    pub user: Limits,
    pub thermal_cap: Option<Hertz>,
}

impl KernelLimits {
    pub fn effective(self) -> Limits {
        let max = self.thermal_cap.map_or(self.user.max, |cap| cap.min(self.user.max));
        Limits { min: self.user.min.min(max), max }
    }
}

#[derive(Clone)]
pub struct SimulatedBoard {
    pub device: DeviceInfo,
    /// There is one request for each of the device's controls.
    pub requests: Vec<KernelLimits>,
    pub load: f64,
    /// The last reading of the load, and until when it stands.
    held_load: (f64, Duration),
    pub temp_c: Option<f64>,
    /// The clock that the stock governor has chosen, where that is simulated.
    pub(super) stock_hz: Option<Hertz>,
    pub physics: Physics,
    /// The energy so far, on a card that counts it.
    pub counted_j: Option<Joules>,
    overcurrent_events: u64,
    sensor_fault: Option<IncidentKind>,
    lagged_w: Vec<f64>,
    random: fastrand::Rng,
}

impl SimulatedBoard {
    pub fn new(device: DeviceInfo, physics: Physics, seed: u64) -> Self {
        let requests = device.controls.iter().map(|control| KernelLimits {
            user: control.mode_limits.unwrap_or(control.full_range()),
            thermal_cap: None,
        });
        Self {
            requests: requests.collect(),
            load: 0.0,
            held_load: (0.0, Duration::ZERO),
            temp_c: None,
            stock_hz: None,
            physics,
            counted_j: None,
            overcurrent_events: 0,
            sensor_fault: None,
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

    /// The GPU's upper limit, where that leaves the stock governor only a part of the table.
    pub fn cap(&self) -> Option<Hertz> {
        let Limits { min, max } = self.requests[0].effective();
        (min < max && max < self.device.gpu().full_range().max).then_some(max)
    }

    pub fn setting(&self) -> Setting {
        let pin = |setting: Setting, knob| setting.with(knob, self.pinned(knob));
        Knob::ALL.into_iter().fold(Setting::default(), pin)
    }

    /// Puts the board as `incidents` have it at `now`, and drops those that are over.
    pub(super) fn undergo(&mut self, incidents: &mut Vec<Incident>, now: Duration) {
        let now_s = now.as_secs_f64();
        incidents.retain(|Incident { during_s, kind }| {
            if now_s < during_s.start {
                return true;
            }
            let is_on = now_s < during_s.end;
            let gpu = &mut self.requests[0];
            match kind {
                IncidentKind::ThermalCap(cap) => gpu.thermal_cap = is_on.then_some(*cap),
                IncidentKind::Overcurrent(clocks) => {
                    self.overcurrent_events += u64::from(is_on && clocks.contains(&gpu.user.min));
                }
                IncidentKind::OvercurrentEverywhere { per_s } => {
                    let so_far = ((now_s.min(during_s.end) - during_s.start) * per_s) as u64;
                    self.overcurrent_events = self.overcurrent_events.max(so_far);
                }
                IncidentKind::ForeignLimits(limits) => {
                    gpu.user = *limits;
                    return false;
                }
                IncidentKind::SensorFails | IncidentKind::SensorFreezes { .. } => {
                    self.sensor_fault = is_on.then(|| kind.clone());
                }
            }
            is_on
        });
    }

    /// Lets `time` pass while the board draws `power`, most of it on the first rail.
    pub fn draw(&mut self, power: Watts, time: Duration) {
        let others = self.lagged_w.len().saturating_sub(1) as f64;
        let kept = (-time.as_secs_f64() / self.physics.sensor_lag_s).exp();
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

impl Board for SimulatedBoard {
    fn discover(&mut self) -> Result<DeviceInfo> {
        Ok(self.device.clone())
    }

    fn state(&self, control: &str) -> Result<State> {
        let requests = self.requests[self.index(control)?];
        let limits = requests.effective();
        Ok(State { limits, is_max_hidden: requests.thermal_cap == Some(limits.max) })
    }

    fn write(&mut self, control: &str, writes: &[(RangeEnd, Hertz)]) -> Result<()> {
        let index = self.index(control)?;
        for write in writes {
            self.requests[index].user = self.requests[index].user.with(*write);
        }
        Ok(())
    }

    fn external_state(&self) -> ExternalState {
        ExternalState {
            mode_id: self.device.power_mode.as_ref().map(|mode| mode.id),
            cpu_pinned: None,
        }
    }

    fn read(&mut self, now: Duration) -> Sample {
        let Physics { sensor_noise_w, sensor_step_w, load_hold, .. } = self.physics;
        if load_hold.is_zero() || now >= self.held_load.1 {
            self.held_load = (self.load, now + load_hold * if self.load > 0.0 { 1 } else { 2 });
        }
        let counts = |watts: &f64| {
            let (watts, noise_w) = match self.sensor_fault {
                None => (*watts, sensor_noise_w),
                Some(IncidentKind::SensorFreezes { power, noise_w }) => (power.0, noise_w),
                Some(_) => return Err("the sensor has failed".to_owned()),
            };
            let noisy = watts + noise_w * gaussian(&mut self.random);
            Ok(Watts((noisy / sensor_step_w).round().max(0.0) * sensor_step_w))
        };
        Sample {
            rail_w: self
                .device
                .rails
                .iter()
                .cloned()
                .zip(self.lagged_w.iter().map(counts))
                .collect(),
            gpu_hz: self.stock_hz.or(Some(self.requests[0].effective().max)),
            load: Some(self.held_load.0),
            temp_c: self.temp_c,
            throttled: self.requests[0].thermal_cap.is_some(),
            overcurrent_events: Some(self.overcurrent_events),
            counted_j: self.counted_j,
            counter_check: CounterCheck::Agrees,
            ..Sample::default()
        }
    }
}
