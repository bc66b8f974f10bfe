//! The board that this machine really has: the first kind that answers.

use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use jetgov_core::measure::Sample;
use jetgov_core::types::{Celsius, GpuProcess, Hertz, Knob, RangeEnd, Watts};

use super::{
    Backend, Board, Control, DeviceInfo, DeviceSelector, ExternalState, LockState, PowerLimit,
    State, Vitals,
};

pub struct Machine {
    backends: Vec<Box<dyn Backend>>,
    /// Once one has answered, the machine is not taken for another kind again.
    chosen: Option<usize>,
}

impl Machine {
    pub fn new(selector: &DeviceSelector) -> Self {
        Self { backends: super::backends(selector), chosen: None }
    }

    fn board(&self) -> &dyn Backend {
        self.backends[self.chosen.unwrap_or(0)].as_ref()
    }

    fn board_mut(&mut self) -> &mut dyn Backend {
        self.backends[self.chosen.unwrap_or(0)].as_mut()
    }
}

impl Board for Machine {
    fn discover(&mut self) -> Result<DeviceInfo> {
        if self.chosen.is_some() {
            return self.board_mut().discover();
        }
        let mut errors = Vec::new();
        let mut absences = Vec::new();
        for (index, backend) in self.backends.iter_mut().enumerate() {
            let error = match backend.discover() {
                Ok(device) => {
                    self.chosen = Some(index);
                    return Ok(device);
                }
                Err(error) => error,
            };
            match backend.absence(&error) {
                Some(why) => absences.push(why),
                None if absences.is_empty() => return Err(error),
                None => bail!("{error:#} ({} either)", absences.join(", and ")),
            }
            errors.push(error);
        }
        Err(errors.swap_remove(0))
    }

    fn controls(&mut self, knob: Knob) -> Result<Vec<Control>> {
        self.board_mut().controls(knob)
    }

    fn reopen(&mut self, knob: Knob, control: &str) -> Result<Option<Control>> {
        let owner = self.backends.iter().position(|backend| backend.owns(control));
        self.chosen = owner.or(self.chosen);
        self.board_mut().reopen(knob, control)
    }

    fn state(&self, control: &str) -> Result<State> {
        self.board().state(control)
    }

    fn write(&mut self, control: &str, writes: &[(RangeEnd, Hertz)]) -> Result<()> {
        self.board_mut().write(control, writes)
    }

    fn lock_state(&self, control: &str) -> Result<Option<LockState>> {
        self.board().lock_state(control)
    }

    fn unlock(&mut self, control: &str, found: &LockState) -> Result<()> {
        self.board_mut().unlock(control, found)
    }

    fn power_limit(&self, gpu: &str) -> Result<PowerLimit> {
        self.board().power_limit(gpu)
    }

    fn limit_power(&mut self, gpu: &str, limit: Watts) -> Result<()> {
        self.board_mut().limit_power(gpu, limit)
    }

    fn restore_power(&mut self, gpu: &str, limit: Option<Watts>, found: &LockState) -> Result<()> {
        self.board_mut().restore_power(gpu, limit, found)
    }

    fn external_state(&self) -> ExternalState {
        self.board().external_state()
    }

    fn last_write(&self) -> Option<SystemTime> {
        self.board().last_write()
    }

    fn gpu_processes(&self) -> Option<Vec<GpuProcess>> {
        self.board().gpu_processes()
    }

    fn read(&mut self, now: Duration) -> Sample {
        self.board_mut().read(now)
    }

    fn junction(&self, sample: &Sample) -> Result<Celsius> {
        self.board().junction(sample)
    }

    fn vitals(&mut self, now: Duration) -> Vitals {
        self.board_mut().vitals(now)
    }
}
