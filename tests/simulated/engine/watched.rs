//! A board with a GPU, two CPU clusters and a memory clock, each with the GPU's table.

use std::cell::Cell;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use jetgov::sim::{Physics, SimulatedBoard};
use jetgov_core::measure::Sample;
use jetgov_core::types::{GpuProcess, Hertz, Knob, Limits, RangeEnd};
use jetgov_daemon::board::modules::JETSON_SENSOR_LAG;
use jetgov_daemon::board::{
    Board, Control, DeviceInfo, ExternalState, LockState, PowerMode, State,
};

use crate::rigs::orin_clocks;

pub const MEM: usize = 3;

/// Checks each write as it happens, and can fail or die between any two.
#[derive(Clone)]
pub struct Watched {
    pub board: SimulatedBoard,
    /// Linux 4.9 refuses min above max, and a read gives what was stored.
    pub old_kernel: bool,
    /// Writes left until each one fails.
    pub writes_left: Option<u32>,
    /// The memory clock has a lock, as before JetPack 7, and not limits.
    pub has_lock: bool,
    /// The second cluster.
    pub offline: bool,
    pub other_reads: Cell<u32>,
    /// When another program last wrote the limits.
    pub written_at: Duration,
    pub is_cpu_pinned: Option<bool>,
    pub processes: Option<Vec<GpuProcess>>,
}

pub fn watched(old_kernel: bool) -> Watched {
    let control = |(knob, id): (Knob, &str)| {
        let bare = Control { knob, id: id.into(), clocks: orin_clocks(), mode_limits: None };
        Control { mode_limits: Some(bare.full_range()), ..bare }
    };
    let ids = [(Knob::Gpu, "gpu"), (Knob::Cpu, "cpu0"), (Knob::Cpu, "cpu4"), (Knob::Mem, "mem")];
    let rails = vec!["VDD_IN".to_owned()];
    let device = DeviceInfo {
        name: Some("agx-orin".into()),
        power_mode: Some(PowerMode { id: 0, name: "MAXN".into(), maxn_id: Some(0) }),
        controls: ids.map(control).into(),
        module_rails: Ok(rails.clone()),
        rails,
        sensor_lag: JETSON_SENSOR_LAG,
        is_card: false,
        quirks: Vec::new(),
    };
    let board = SimulatedBoard::new(device, Physics::ORIN, 0);
    Watched {
        board,
        old_kernel,
        writes_left: None,
        has_lock: false,
        offline: false,
        other_reads: Cell::new(0),
        written_at: Duration::ZERO,
        is_cpu_pinned: None,
        processes: None,
    }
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

    fn stored(&self, control: &str) -> Limits {
        let index = self.board.device.controls.iter().position(|known| known.id == control);
        self.board.requests[index.unwrap()].user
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
        let state = self.board.state(control)?;
        let limits = if self.old_kernel { self.stored(control) } else { state.limits };
        Ok(State { limits, is_max_hidden: state.is_max_hidden && limits.max == state.limits.max })
    }

    fn write(&mut self, control: &str, writes: &[(RangeEnd, Hertz)]) -> Result<()> {
        for (_, clock) in writes {
            assert!(self.board.device.gpu().clocks.contains(clock), "{clock} is not in the table");
            assert!(*clock >= self.mode_limits(control).min, "{clock} is under the mode's floor");
            assert!(*clock <= self.mode_limits(control).max, "{clock} is above the mode's cap");
        }
        if self.has_lock && control == "mem" {
            return self.relock(Limits::pin(writes[0].1));
        }
        for write in writes {
            self.spend_write()?;
            self.board.write(control, &[*write])?;
            let Limits { min, max } = self.stored(control);
            assert!(!self.old_kernel || min <= max, "the kernel refuses this order of writes");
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
        ExternalState { cpu_pinned: self.is_cpu_pinned, ..self.board.external_state() }
    }

    fn last_write(&self) -> Option<SystemTime> {
        Some(SystemTime::UNIX_EPOCH + self.written_at)
    }

    fn gpu_processes(&self) -> Option<Vec<GpuProcess>> {
        self.processes.clone()
    }

    fn read(&mut self, now: Duration) -> Sample {
        self.board.read(now)
    }
}
