//! A small process that outlives the clock's owner just long enough to put the clock back.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::SigSet;

use super::{RunDir, actuator};
use crate::actuator::Repair;
use crate::board::DeviceSelector;

/// Holds the pipe whose closing, by whatever death, wakes the guardian.
pub struct Guardian(Child);

impl Guardian {
    pub fn start(root: &Path) -> Result<Self> {
        // This path works even after an upgrade has replaced the binary.
        let child = Command::new("/proc/self/exe")
            .arg0("jetgov")
            .args(["guard", "--root"])
            .arg(std::path::absolute(root)?)
            .current_dir("/")
            // Out of reach of Ctrl-C and of a kill to the owner's process group.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        child.map(Self).context("cannot start the process that guards the clock; is /proc mounted?")
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.0.try_wait(), Ok(None))
    }
}

/// The guardian's whole life.
pub fn watch(root: &Path) -> Result<()> {
    SigSet::all().thread_block()?;
    // `pkill -9 jetgov` should leave it to do its work.
    let _ = nix::sys::prctl::set_name(c"clock-guardian");
    let _ = std::io::stdin().read_to_end(&mut Vec::new());
    restore(root, Duration::from_secs(3)).map(drop)
}

/// Undoes the journal. A dying owner can hold the lock a moment longer, hence `patience`.
pub fn restore(root: &Path, patience: Duration) -> Result<Vec<Repair>> {
    // The journal names its own cards.
    let selector = DeviceSelector { root: root.to_owned(), gpu: None };
    let mut actuator = actuator(&selector, RunDir::new(root));
    let started = Instant::now();
    loop {
        match actuator.repair() {
            Err(_) if started.elapsed() < patience => std::thread::sleep(Duration::from_millis(20)),
            outcome => return outcome,
        }
    }
}
