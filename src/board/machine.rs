//! The board that this machine really has: a Jetson if it is one, and else a card through NVML.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};

use super::jetson::Jetson;
use super::nvml::{Cards, NoLibrary};
use super::{
    Board, Bound, Control, Gpu, Latches, Place, PowerLimit, Reading, Regime, State, Survey,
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
    pub fn new(Place { root, gpu }: &Place) -> Self {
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
    fn survey(&mut self) -> Result<Survey> {
        if self.has_card {
            return self.cards.survey();
        }
        let no_node = match self.jetson.survey() {
            Ok(survey) => {
                ensure!(
                    matches!(self.gpu, None | Some(Gpu::Index(0))),
                    "this is a Jetson, which has one GPU; leave out --gpu, and gpu in the config"
                );
                return Ok(survey);
            }
            // NVML starts on a Jetson too, whose node may only be late.
            Err(error) if self.jetson.is_one() => return Err(error),
            Err(error) => error,
        };
        let survey = self.cards.survey();
        self.has_card = survey.is_ok();
        survey.map_err(|error| {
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

    fn latches(&self, control: &str) -> Result<Option<Latches>> {
        self.board().latches(control)
    }

    fn unlatch(&mut self, control: &str, found: &Latches) -> Result<()> {
        self.board_mut().unlatch(control, found)
    }

    fn power_limit(&self, gpu: &str) -> Result<PowerLimit> {
        self.board().power_limit(gpu)
    }

    fn limit_power(&mut self, gpu: &str, limit: Watts) -> Result<()> {
        self.board_mut().limit_power(gpu, limit)
    }

    fn regime(&self) -> Regime {
        self.board().regime()
    }

    fn read(&mut self, now: Duration) -> Reading {
        self.board_mut().read(now)
    }
}
