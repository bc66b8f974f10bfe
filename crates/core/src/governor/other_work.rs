//! Whether work that holds no lease uses the GPU, as a camera's detector does.
//!
//! There are two signs. One is a load that no job can have caused. The other is a process on the
//! kernel's list that belongs to no job. That list also has processes that merely keep the GPU open,
//! so one that was there while the GPU idled does not count.

use std::collections::BTreeSet;
use std::time::Duration;

use super::tuning::TUNING;
use crate::types::{GpuProcess, Process};

#[derive(Default)]
pub(super) struct OtherWork {
    /// Since when the GPU has been busy while no job could be the cause.
    busy_since: Option<Duration>,
    /// When that load was taken for other work.
    noticed_at: Option<Duration>,
    /// The listed processes that belong to no job and have not been seen idle.
    strangers: Vec<GpuProcess>,
    /// How many of the strangers may be the jobs' own after all.
    excused: usize,
    /// The processes that were listed while the GPU idled. This is None until the list has been
    /// read.
    idlers: Option<BTreeSet<u32>>,
    /// A job that is only measured has not agreed to a lower clock either.
    pub is_ungoverned_job_working: bool,
}

impl OtherWork {
    pub fn is_present(&self) -> bool {
        self.noticed_at.is_some()
            || self.strangers.len() > self.excused
            || self.is_ungoverned_job_working
    }

    /// The process to name, where only one can be meant.
    pub fn process(&self) -> Option<Process> {
        match &self.strangers[..] {
            [GpuProcess { pid, name, .. }] if self.excused == 0 => {
                Some(Process { name: name.clone()?, pid: Some(*pid) })
            }
            _ => None,
        }
    }

    pub fn has_strangers(&self) -> bool {
        !self.strangers.is_empty()
    }

    /// The GPU is busy, and no job is the cause. Any process that idled may have woken.
    pub fn notice(&mut self, now: Duration) {
        if self.noticed_at.is_none() {
            self.noticed_at = Some(now);
            self.idlers = Some(BTreeSet::new());
        }
    }

    /// `are_jobs_idle` says that no job can be using the GPU just now.
    pub fn see_load(&mut self, now: Duration, load: Option<f64>, are_jobs_idle: bool) {
        if !are_jobs_idle || load.is_none_or(|load| load < TUNING.other_work_load) {
            self.busy_since = None;
        } else if now >= *self.busy_since.get_or_insert(now) + TUNING.other_work_time {
            self.notice(now);
        }
    }

    /// The load may have been that of unreported work which began at `start`, and is now over.
    pub fn forget_load_after(&mut self, start: Duration) {
        self.noticed_at.take_if(|noticed_at| start <= *noticed_at);
    }

    /// The GPU has idled for a while, so nothing that has it open is at work.
    pub fn see_idling(&mut self) {
        self.noticed_at = None;
        if let Some(idlers) = &mut self.idlers {
            idlers.extend(self.strangers.drain(..).map(|process| process.pid));
        }
    }

    /// Takes the listed processes that belong to no job.
    pub fn see_processes(&mut self, mut listed: Vec<GpuProcess>, is_gpu_idle: bool) {
        let pids: BTreeSet<u32> = listed.iter().map(|process| process.pid).collect();
        let first_idlers = || if is_gpu_idle { pids.clone() } else { BTreeSet::new() };
        let idlers = self.idlers.get_or_insert_with(first_idlers);
        idlers.retain(|pid| pids.contains(pid));
        listed.retain(|process| !idlers.contains(&process.pid));
        // The load was theirs, and has gone with the last of them.
        if listed.len() < self.strangers.len() && listed.len() <= self.excused {
            self.noticed_at = None;
        }
        self.strangers = listed;
    }

    /// So many jobs have no process of their own on the list, and may each work through a stranger.
    pub fn excuse(&mut self, jobs: usize) {
        self.excused = jobs;
    }
}
