//! A board with a GPU, two CPU clusters and a memory clock, each with the GPU's table.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::board::simulated::Simulated;
use crate::board::{
    Board, Bound, Control, DeviceInfo, ExternalState, Limits, LockState, PowerMode, Reading, State,
};
use crate::testing::orin_capabilities;
use crate::units::{Hertz, Knob};

pub const MEM: usize = 3;

/// Checks each write as it happens, and can fail or die between any two.
#[derive(Clone)]
pub struct Watched {
    pub board: Simulated,
    /// Writes left until each one fails.
    pub writes_left: Option<u32>,
    /// The memory clock has a lock, as before JetPack 7, and not limits.
    pub has_lock: bool,
    /// The second cluster.
    pub offline: bool,
    pub other_reads: Cell<u32>,
}

pub fn watched(old_kernel: bool) -> Watched {
    let control = |(knob, id): (Knob, &str)| {
        let bare =
            Control { knob, id: id.into(), clocks: orin_capabilities().table, mode_limits: None };
        Control { mode_limits: Some(bare.full_range()), ..bare }
    };
    let ids = [(Knob::Gpu, "gpu"), (Knob::Cpu, "cpu0"), (Knob::Cpu, "cpu4"), (Knob::Mem, "mem")];
    let rails = orin_capabilities().rails;
    let device = DeviceInfo {
        name: Some("agx-orin".into()),
        power_mode: Some(PowerMode { id: 0, name: "MAXN".into(), maxn_id: Some(0) }),
        controls: ids.map(control).into(),
        module_rails: Ok(rails.clone()),
        rails,
    };
    let mut board = Simulated::new(device, 0);
    board.old_kernel = old_kernel;
    Watched { board, writes_left: None, has_lock: false, offline: false, other_reads: Cell::new(0) }
}

impl Watched {
    fn spend_write(&mut self) -> Result<()> {
        ensure!(self.writes_left != Some(0), "refused");
        self.writes_left = self.writes_left.map(|left| left - 1);
        Ok(())
    }

    fn mode_limits(&self, control: &str) -> Limits {
        let known = self.board.device.controls.iter().find(|known| known.id == control);
        known.unwrap().mode_limits.unwrap()
    }

    /// Halfway through a write, a lock holds whatever rate there happens to be.
    fn relock(&mut self, limits: Limits) -> Result<()> {
        self.spend_write()?;
        self.board.requests[MEM].user = Limits::pin(self.mode_limits("mem").min);
        self.spend_write()?;
        self.board.requests[MEM].user = limits;
        Ok(())
    }
}

impl Board for Watched {
    fn discover(&mut self) -> Result<DeviceInfo> {
        self.board.discover()
    }

    fn state(&self, control: &str) -> Result<State> {
        self.other_reads.set(self.other_reads.get() + u32::from(control != "gpu"));
        ensure!(!self.offline || control != "cpu4", "device or resource busy");
        self.board.state(control)
    }

    fn write(&mut self, control: &str, writes: &[(Bound, Hertz)]) -> Result<()> {
        for (_, clock) in writes {
            assert!(self.board.device.gpu().clocks.contains(clock), "{clock} is not in the table");
            assert!(*clock <= self.mode_limits(control).max, "{clock} is above the mode's cap");
        }
        if self.has_lock && control == "mem" {
            return self.relock(Limits::pin(writes[0].1));
        }
        for write in writes {
            self.spend_write()?;
            self.board.write(control, &[*write]).expect("the kernel accepts the order of writes");
        }
        Ok(())
    }

    fn lock_state(&self, control: &str) -> Result<Option<LockState>> {
        let Limits { min, max } = self.board.requests[MEM].user;
        let locked =
            (min == max && Limits { min, max } != self.mode_limits("mem")).then_some(max.0);
        let lock_state = || LockState::from_iter(locked.map(|rate| ("rate".to_owned(), rate)));
        Ok((self.has_lock && control == "mem").then(lock_state))
    }

    fn unlock(&mut self, control: &str, found: &LockState) -> Result<()> {
        let mode = self.mode_limits(control);
        self.relock(found.get("rate").map_or(mode, |rate| Limits::pin(mode.max.min(Hertz(*rate)))))
    }

    fn external_state(&self) -> ExternalState {
        self.board.external_state()
    }

    fn read(&mut self, now: Duration) -> Reading {
        self.board.read(now)
    }
}
