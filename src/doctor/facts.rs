//! Looks at the machine for `doctor`, without changing it.

use std::os::fd::AsRawFd;
use std::path::Path;

use jetgov_daemon::board::jetson::Jetson;
use jetgov_daemon::board::{Board, DeviceSelector};
use jetgov_daemon::config;
use jetgov_daemon::linux::RunDir;
use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, UnixAddr, connect, socket};
use nix::unistd::{AccessFlags, access};

use super::{Barrier, Facts, ServiceState};
use crate::job::linux;

pub fn gather(selector: &DeviceSelector) -> Facts {
    let root = &selector.root;
    let mut board = Jetson::new(root);
    let run_dir = RunDir::new(root);
    let status = linux::watched_status(selector).map_err(|error| format!("{error:#}"));
    let service = match (&status, knock(&run_dir.socket())) {
        (Ok(status), _) if status.service => ServiceState::Answers,
        (Err(_), Ok(())) => ServiceState::Answers,
        (_, Ok(()) | Err(Errno::EAGAIN)) => ServiceState::Silent,
        (_, Err(Errno::EACCES)) => ServiceState::Denied,
        (_, Err(_)) => ServiceState::Absent,
    };
    let barrier = status.as_ref().ok().and_then(|status| {
        let node = root.join("sys/class/devfreq").join(&status.node);
        let files: &[&str] = if status.card.is_none() { &["min_freq", "max_freq"] } else { &[] };
        let limits = Vec::from_iter(files.iter().map(|file| node.join(file)));
        let journal_folder = run_dir.path().ancestors().find(|folder| folder.exists());
        limits.iter().map(AsRef::as_ref).chain(journal_folder).find_map(barrier)
    });
    let device = board.discover().map(|device| (device.power_mode, device.quirks));
    let (power_mode, quirks) = device.unwrap_or_default();
    Facts {
        status,
        power_mode,
        quirks,
        cpu_pinned: board.external_state().cpu_pinned == Some(true),
        jtop_runs: root.join("run/jtop.sock").exists(),
        owner_is_gone: run_dir.owner_is_gone(),
        service,
        barrier,
        config: config::load(root).map_err(|error| format!("{error:#}")),
    }
}

/// Does not wait, as a hung service's queue can be full. Saying nothing opens no lease.
fn knock(path: &Path) -> nix::Result<()> {
    let fd = socket(AddressFamily::Unix, SockType::Stream, SockFlag::SOCK_NONBLOCK, None)?;
    connect(fd.as_raw_fd(), &UnixAddr::new(path)?)
}

fn barrier(path: &Path) -> Option<Barrier> {
    let name = path.display().to_string();
    match access(path, AccessFlags::W_OK).err()? {
        Errno::EROFS => Some(Barrier::ReadOnly(name)),
        _ => Some(Barrier::Denied(name)),
    }
}
