//! Carries the jobs' power budgets from one run of the service to the next, so that they are in
//! force from its first moment, and for jobs that can't reconnect, as after an upgrade.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use jetgov_core::types::Watts;
use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;

use crate::files;

/// Budgets by the id of the job's process.
type ByProcess = BTreeMap<u32, Watts>;

pub struct JobBudgets {
    file: PathBuf,
    stored: ByProcess,
    /// The budgets of the last service's jobs that still run, and hold no lease with this one.
    absent: ByProcess,
}

impl JobBudgets {
    /// `run_dir` is emptied at boot, when process ids start over.
    pub fn load(run_dir: &Path) -> Self {
        let file = run_dir.join("budgets.json");
        let stored = fs::read(&file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let stored: ByProcess = stored.unwrap_or_default();
        Self { file, absent: stored.clone(), stored }
    }

    /// Takes the jobs that hold a lease now, and gives the tightest budget of the absent ones.
    pub fn update(&mut self, jobs: impl Iterator<Item = (u32, Option<Watts>)>) -> Option<Watts> {
        let mut all = ByProcess::new();
        for (pid, budget) in jobs {
            self.absent.remove(&pid);
            all.extend(budget.map(|budget| (pid, budget)));
        }
        self.absent.retain(|pid, _| is_alive(*pid));
        all.extend(&self.absent);
        if all != self.stored {
            // Without the file, each job brings its budget back when it reconnects.
            let _ = serde_json::to_vec(&all).map(|json| files::write_volatile(&self.file, &json));
            self.stored = all;
        }
        Watts::least(self.absent.values().copied().map(Some))
    }
}

fn is_alive(pid: u32) -> bool {
    i32::try_from(pid)
        .is_ok_and(|pid| pid > 0 && kill(Pid::from_raw(pid), None) != Err(Errno::ESRCH))
}
