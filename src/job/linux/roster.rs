//! The jobs that run without the service. Each keeps a file in /run/jetgov, which is in memory, so
//! that `status` can list them and they can share the board's energy.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jetgov_core::governor::Neighbours;
use jetgov_daemon::files;
use jetgov_daemon::linux::RunDir;
use jetgov_daemon::status::RunningJob;
use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;

const PERIOD: Duration = Duration::from_millis(500);
const PREFIX: &str = "job-";

pub struct Roster {
    root: PathBuf,
    due: Duration,
    /// This process's job has no use for the GPU just now.
    pub is_own_idle: bool,
}

impl Roster {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), due: Duration::ZERO, is_own_idle: false }
    }

    pub fn is_due(&self, now: Duration) -> bool {
        now >= self.due
    }

    /// Lists this process's job, and gives the others that use the GPU.
    pub fn renew(&mut self, now: Duration, own: &RunningJob) -> Neighbours {
        self.due = now + PERIOD;
        self.is_own_idle = !own.uses_gpu;
        // Without root it goes unlisted.
        if RunDir::new(&self.root).create().is_ok()
            && let Ok(line) = serde_json::to_vec(own)
        {
            let _ = files::publish(&self.own_file(), &line);
        }
        let others = listed(&self.root).filter(|(pid, _)| *pid != std::process::id());
        let users = Vec::from_iter(others.map(|(_, job)| job).filter(|job| job.uses_gpu));
        let is_any_working = users.iter().any(|job| job.steps.max(job.requests) > Some(0));
        Neighbours { count: users.len(), is_any_working }
    }

    fn own_file(&self) -> PathBuf {
        RunDir::new(&self.root).path().join(format!("{PREFIX}{}", std::process::id()))
    }
}

impl Drop for Roster {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.own_file());
    }
}

/// The oldest first.
pub fn jobs(root: &Path) -> Vec<RunningJob> {
    let mut jobs = Vec::from_iter(listed(root).map(|(_, job)| job));
    jobs.sort_by(|a, b| b.time_s.total_cmp(&a.time_s));
    jobs
}

/// Gives each job with the process id of its jetgov. The file of one that was killed is cleared
/// away.
fn listed(root: &Path) -> impl Iterator<Item = (u32, RunningJob)> {
    let entries = fs::read_dir(RunDir::new(root).path()).into_iter().flatten().flatten();
    entries.filter_map(|entry| {
        let pid: u32 = entry.file_name().to_str()?.strip_prefix(PREFIX)?.parse().ok()?;
        if kill(Pid::from_raw(pid.try_into().ok()?), None) == Err(Errno::ESRCH) {
            let _ = fs::remove_file(entry.path());
            return None;
        }
        Some((pid, serde_json::from_slice(&fs::read(entry.path()).ok()?).ok()?))
    })
}
