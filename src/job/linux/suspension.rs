//! Ctrl-Z, heard in time to let go of the clock first.

use std::os::fd::{AsFd, BorrowedFd};

use nix::sys::signal::{SigSet, Signal, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};

/// While this lives, SIGTSTP waits to be obeyed.
pub struct Suspension(SignalFd);

fn signals() -> SigSet {
    SigSet::from(Signal::SIGTSTP)
}

impl Suspension {
    pub fn hold() -> Option<Self> {
        let fd = SignalFd::with_flags(&signals(), SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC);
        let suspension = Self(fd.ok()?);
        signals().thread_block().ok().map(|()| suspension)
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    pub fn is_asked(&self) -> bool {
        self.0.read_signal().is_ok_and(|signal| signal.is_some())
    }

    /// Returns when this process is continued.
    pub fn obey(&self) {
        let _ = raise(Signal::SIGTSTP);
        let _ = signals().thread_unblock();
        let _ = signals().thread_block();
    }
}

impl Drop for Suspension {
    fn drop(&mut self) {
        let _ = signals().thread_unblock();
    }
}
