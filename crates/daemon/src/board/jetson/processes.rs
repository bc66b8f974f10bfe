//! The processes that have a channel on the GPU's run list. Only root may read that list.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use jetgov_core::types::GpuProcess;

use crate::procfs;

/// These hold a channel for as long as a screen is attached, and work only in short redraws.
const DISPLAY_SERVERS: [&str; 4] = ["Xorg", "Xwayland", "gnome-shell", "weston"];
/// Process ids are reused, so a chain of parents that is read over time could loop.
const MOST_ANCESTORS: usize = 32;

/// `node` is the GPU's devfreq node, whose name nvgpu's folder in debugfs shares.
pub fn list(root: &Path, node: &str) -> Option<Vec<GpuProcess>> {
    let read = |folder| {
        fs::read_to_string(root.join("sys/kernel/debug").join(folder).join("fifo/sched")).ok()
    };
    let table = read(node).or_else(|| read("gpu.0"))?;
    // Each row starts with a channel, its group and its process. The driver's own have process 0.
    let pids = table.lines().filter_map(|row| row.split_whitespace().nth(2)?.parse::<u32>().ok());
    let processes = BTreeSet::from_iter(pids.filter(|pid| *pid > 0)).into_iter().map(describe);
    let is_display = |name: &String| DISPLAY_SERVERS.contains(&name.as_str());
    Some(processes.filter(|process| !process.name.as_ref().is_some_and(is_display)).collect())
}

fn describe(pid: u32) -> GpuProcess {
    let parent = |pid: &u32| Some(procfs::stat(pid)?.parent).filter(|parent| *parent > 1);
    let ancestors = std::iter::successors(parent(&pid), parent).take(MOST_ANCESTORS).collect();
    GpuProcess { pid, name: procfs::name(pid), ancestors }
}
