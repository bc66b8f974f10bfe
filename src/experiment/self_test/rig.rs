//! A place where the self-test can run: this machine or the simulator.

use std::time::Duration;

use anyhow::Result;
use jetgov_daemon::status::Status;

use crate::job::{JobRunner, Runtime};
use crate::sim::Simulator;

pub trait Rig: Runtime {
    /// The time since any fixed moment.
    fn time(&self) -> Duration;
    fn read(&mut self) -> Result<Status>;
}

#[cfg(target_os = "linux")]
impl Rig for crate::job::linux::ProcessRuntime {
    fn time(&self) -> Duration {
        use std::sync::LazyLock;
        use std::time::Instant;
        static FIRST_ASKED: LazyLock<Instant> = LazyLock::new(Instant::now);
        FIRST_ASKED.elapsed()
    }

    fn read(&mut self) -> Result<Status> {
        self.status()
    }
}

impl Rig for Simulator {
    fn time(&self) -> Duration {
        self.now()
    }

    fn read(&mut self) -> Result<Status> {
        Ok(Status { gpu_hz: self.running_clock(), ..self.status()? })
    }
}
