//! Signals as readable events, so that no handler runs in the middle of a clock write.

use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, raise, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

const CAUGHT: [Signal; 7] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGCHLD,
];

pub struct Signals {
    fd: SignalFd,
    /// The mask from before, which a job should start with.
    pub inherited_mask: SigSet,
    ignored: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Caught {
    pub signal: Signal,
    /// The terminal sent it, and so to the whole process group.
    pub from_terminal: bool,
    /// This process was started with the signal ignored, as under nohup.
    pub is_ignored: bool,
}

impl Caught {
    pub fn asks_to_stop(self) -> bool {
        use Signal::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
        !self.is_ignored && matches!(self.signal, SIGHUP | SIGINT | SIGQUIT | SIGTERM)
    }
}

impl Signals {
    pub fn catch() -> Result<Self> {
        // With SIGCHLD ignored the kernel would throw the job's exit status away.
        set_default(Signal::SIGCHLD);
        let caught = SigSet::from_iter(CAUGHT);
        let fd = SignalFd::with_flags(&caught, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)
            .context("cannot catch signals")?;
        let inherited_mask = caught.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        Ok(Self { fd, inherited_mask, ignored: ignored_signals().unwrap_or(0) })
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }

    pub fn next(&self) -> Option<Caught> {
        let info = self.fd.read_signal().ok()??;
        let signal = Signal::try_from(info.ssi_signo as i32).ok()?;
        Some(Caught {
            signal,
            // A hang-up goes to the session's leader alone.
            from_terminal: info.ssi_code == nix::libc::SI_KERNEL && signal != Signal::SIGHUP,
            is_ignored: self.ignored >> (info.ssi_signo - 1) & 1 == 1,
        })
    }
}

fn ignored_signals() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?.trim(), 16)
        .ok()
}

#[allow(unsafe_code)]
fn set_default(which: Signal) {
    // SAFETY: the default disposition runs no code of this process.
    let _ = unsafe { signal(which, SigHandler::SigDfl) };
}

/// Ends this process by signal `number`, so that a shell sees what it would without jetgov.
pub fn die_of(number: i32) -> ! {
    if let Ok(signal) = Signal::try_from(number) {
        // A core dump of jetgov could overwrite the job's.
        let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
        let _ = nix::sys::prctl::set_dumpable(false);
        set_default(signal);
        let _ = SigSet::from(signal).thread_unblock();
        let _ = raise(signal);
    }
    std::process::exit(128 + number)
}
