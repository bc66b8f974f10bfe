//! Carries limits from one run of the service to the next, so that they are in force from its first
//! moment: those of `jetgov limit`, and those of jobs that have yet to reconnect, or can't.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use jetgov_core::types::BoardLimits;
use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use super::RunDir;
use crate::files;

/// Limits by the id of the job's process.
type ByProcess = BTreeMap<u32, BoardLimits>;

#[derive(Default, Serialize, Deserialize)]
struct LimitsFile {
    boot_id: Option<String>,
    run_time: BoardLimits,
    jobs: ByProcess,
}

pub struct KeptLimits {
    path: PathBuf,
    stored: LimitsFile,
    /// The limits of the last service's jobs that still run, and hold no lease with this one.
    absent: ByProcess,
}

impl KeptLimits {
    /// What was stored before the last boot is void.
    pub fn load(run_dir: &RunDir) -> Self {
        let (path, boot_id) = (run_dir.path().join("limits.json"), run_dir.boot_id());
        let stored = fs::read(&path).ok().and_then(|bytes| {
            let complain =
                |_: &_| log::warn!("{} is damaged; run `jetgov limit` again", path.display());
            serde_json::from_slice(&bytes).inspect_err(complain).ok()
        });
        let stored = stored.filter(|stored: &LimitsFile| stored.boot_id == boot_id);
        let stored = stored.unwrap_or(LimitsFile { boot_id, ..LimitsFile::default() });
        Self { path, absent: stored.jobs.clone(), stored }
    }

    pub fn run_time(&self) -> BoardLimits {
        self.stored.run_time
    }

    pub fn set_run_time(&mut self, limits: BoardLimits) {
        self.stored.run_time = limits;
        if let Err(error) = self.store() {
            log::warn!("the limits will not outlast a restart of the service: {error:#}");
        }
    }

    /// Takes the jobs that hold a lease now, and gives the tightest limits of the absent ones.
    pub fn update(&mut self, jobs: impl Iterator<Item = (u32, BoardLimits)>) -> BoardLimits {
        let mut all = ByProcess::new();
        for (pid, limits) in jobs {
            self.absent.remove(&pid);
            all.extend((!limits.is_empty()).then_some((pid, limits)));
        }
        self.absent.retain(|pid, _| is_alive(*pid));
        all.extend(&self.absent);
        if all != self.stored.jobs {
            self.stored.jobs = all;
            // Without the file, each job brings its limits back when it reconnects.
            let _ = self.store();
        }
        self.absent.values().copied().fold(BoardLimits::default(), BoardLimits::and)
    }

    fn store(&self) -> anyhow::Result<()> {
        files::publish(&self.path, &serde_json::to_vec(&self.stored)?)
    }
}

fn is_alive(pid: u32) -> bool {
    i32::try_from(pid)
        .is_ok_and(|pid| pid > 0 && kill(Pid::from_raw(pid), None) != Err(Errno::ESRCH))
}
