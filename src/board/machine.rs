//! The board that this machine really has: a Jetson if it is one, and else a card through NVML.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};

use super::jetson::Jetson;
use super::nvml::{Cards, NoLibrary};
use super::{
    Board, Bound, Control, DeviceInfo, DeviceSelector, ExternalState, Gpu, LockState, PowerLimit,
    Reading, State,
};
use crate::units::{Hertz, Knob, Watts};

pub struct Machine {
    gpu: Option<Gpu>,
    jetson: Jetson,
    cards: Cards,
    /// Once a card has answered, the machine is not taken for a Jetson again.
    has_card: bool,
}

impl Machine {
    pub fn new(DeviceSelector { root, gpu }: &DeviceSelector) -> Self {
        let cards = Cards::new(root, gpu.clone());
        Self { gpu: gpu.clone(), jetson: Jetson::new(root), cards, has_card: false }
    }

    fn board(&self) -> &dyn Board {
        if self.has_card { &self.cards } else { &self.jetson }
    }

    fn board_mut(&mut self) -> &mut dyn Board {
        if self.has_card { &mut self.cards } else { &mut self.jetson }
    }
}

impl Board for Machine {
    fn discover(&mut self) -> Result<DeviceInfo> {
        if self.has_card {
            return self.cards.discover();
        }
        let no_node = match self.jetson.discover() {
            Ok(device) => {
                ensure!(
                    matches!(self.gpu, None | Some(Gpu::Index(0))),
                    "this is a Jetson, which has one GPU; leave out --gpu, and gpu in the config"
                );
                return Ok(device);
            }
            // NVML starts on a Jetson too, whose node may only be late.
            Err(error) if self.jetson.is_one() => return Err(error),
            Err(error) => error,
        };
        let device = self.cards.discover();
        self.has_card = device.is_ok();
        device.map_err(|error| {
            if error.is::<NoLibrary>() && self.gpu.is_none() {
                return no_node;
            }
            let folder = self.jetson.node_folder();
            anyhow!("{error:#} (there is no GPU devfreq node in {} either)", folder.display())
        })
    }

    fn controls(&mut self, knob: Knob) -> Result<Vec<Control>> {
        self.board_mut().controls(knob)
    }

    fn reopen(&mut self, knob: Knob, control: &str) -> Result<Option<Control>> {
        self.has_card |= Cards::names(control);
        self.board_mut().reopen(knob, control)
    }

    fn state(&self, control: &str) -> Result<State> {
        self.board().state(control)
    }

    fn write(&mut self, control: &str, writes: &[(Bound, Hertz)]) -> Result<()> {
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

    fn external_state(&self) -> ExternalState {
        self.board().external_state()
    }

    fn read(&mut self, now: Duration) -> Reading {
        self.board_mut().read(now)
    }
}
