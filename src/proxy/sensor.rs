//! Reads a Jetson's load while a request is in flight. The governor's samples are too rare for that.

use std::time::Duration;

use jetgov_core::types::Watts;
use jetgov_daemon::board::jetson::Jetson;
use jetgov_daemon::board::{Board, DeviceSelector};

use super::watch::GpuLoad;

/// A desktop's redraws keep the load above zero.
const IDLE_LOAD: f64 = 0.02;

pub struct LoadSensor {
    /// There is no board on a card, whose load is a mean over up to a second.
    board: Option<Jetson>,
    first_w: Vec<Watts>,
    /// Some reading has shown that the sensors follow the board.
    is_live: bool,
}

impl LoadSensor {
    pub fn new(selector: &DeviceSelector) -> Self {
        let mut board = Jetson::discovered(selector);
        let first_w = board.as_mut().map(powers).unwrap_or_default();
        Self { board, first_w, is_live: false }
    }

    pub fn look(&mut self) -> GpuLoad {
        let Some(board) = &mut self.board else { return GpuLoad::Unknown };
        let Some(load) = board.load() else { return GpuLoad::Unknown };
        self.is_live = self.is_live || load > IDLE_LOAD || powers(board) != self.first_w;
        match load > IDLE_LOAD {
            true => GpuLoad::Busy,
            false if self.is_live => GpuLoad::Idle,
            false => GpuLoad::Frozen,
        }
    }
}

fn powers(board: &mut Jetson) -> Vec<Watts> {
    board.read(Duration::ZERO).rail_w.into_values().flatten().collect()
}
