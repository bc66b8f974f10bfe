//! Tells when the config's folder has changed, as when Kubernetes swaps a ConfigMap's files in.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

use crate::config;

/// A change can be of several files, one after the other.
const QUIET_TIME: Duration = Duration::from_millis(500);

pub struct ConfigWatch {
    inotify: Inotify,
    /// When the last change can be taken to be whole.
    pub due: Option<Duration>,
}

impl ConfigWatch {
    pub fn start(root: &Path) -> Result<Self> {
        let folder = config::folder(root);
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)
            .context("cannot watch the config; raise the sysctl fs.inotify.max_user_instances")?;
        let changes = AddWatchFlags::IN_CREATE
            | AddWatchFlags::IN_CLOSE_WRITE
            | AddWatchFlags::IN_MOVE
            | AddWatchFlags::IN_DELETE;
        inotify.add_watch(&folder, changes).with_context(|| {
            format!("cannot watch {}; create it, or leave out --watch-config", folder.display())
        })?;
        Ok(Self { inotify, due: None })
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }

    /// Is true once for each change.
    pub fn has_changed(&mut self, now: Duration) -> bool {
        if self.inotify.read_events().is_ok() {
            self.due = Some(now + QUIET_TIME);
        }
        self.due.take_if(|due| *due <= now).is_some()
    }
}
