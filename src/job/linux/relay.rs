//! Passes a job's output on, and reports the steps that it shows. Each relay is a process of its
//! own, because the job's next write would kill it if its reader died with jetgov. For the same
//! reason each relay has a standby, which holds the same files and takes over if the relay dies.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;
use jetgov_daemon::linux::wait;
use nix::fcntl::OFlag;
use nix::pty::{grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::prctl::{set_name, set_pdeathsig};
use nix::sys::signal::{SigSet, Signal, killpg};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, getpgrp, getppid};
use rustix::termios::{
    OptionalActions, OutputModes, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize,
};
use serde_json::json;

use super::user::Invoker;
use crate::job::progress::{Advance, Counter, ProgressPattern};

/// A job's orphans can keep its output open for ever.
const LAST_OUTPUT_TIME: Duration = Duration::from_millis(400);
/// What a terminal gives in one read, at most.
const READ_BYTES: usize = 4095;

/// Where the job is to write.
pub struct Outputs {
    pub stdout: OwnedFd,
    pub stderr: OwnedFd,
}

#[derive(Default)]
pub struct Relays(Vec<Child>);

impl Relays {
    pub fn start(
        &mut self,
        pattern: &ProgressPattern,
        socket: &Path,
        stdout_to_stderr: bool,
    ) -> io::Result<Outputs> {
        let own = |fd: BorrowedFd| fd.try_clone_to_owned().map(File::from);
        let (stdout, stderr) = (own(io::stdout().as_fd())?, own(io::stderr().as_fd())?);
        let place = |file: &File| file.metadata().map(|it| (it.dev(), it.ino()));
        // Through two relays, the lines of the two would lose their order.
        let is_shared = stdout_to_stderr || place(&stdout)? == place(&stderr)?;
        let stderr = self.relay_to(stderr, pattern, socket)?;
        let stdout =
            if is_shared { stderr.try_clone()? } else { self.relay_to(stdout, pattern, socket)? };
        Ok(Outputs { stdout, stderr })
    }

    fn relay_to(
        &mut self,
        to: File,
        pattern: &ProgressPattern,
        socket: &Path,
    ) -> io::Result<OwnedFd> {
        let (reader, writer) = channel_like(&to)?;
        // A job opens it anew as /dev/stdout.
        if let Some(invoker) = Invoker::find() {
            std::os::unix::fs::fchown(&writer, Some(invoker.uid.into()), None)?;
        }
        let mut relay = command(socket, pattern, None);
        self.0.push(relay.stdin(reader).stdout(to).stderr(Stdio::piped()).spawn()?);
        Ok(writer)
    }

    /// Waits a moment for the relays, so that jetgov's closing lines come after the job's.
    pub fn await_end(&mut self) {
        let started = Instant::now();
        // A relay's standbys inherit its stderr, which closes only when the last of them has gone.
        for pipe in self.0.iter().flat_map(|relay| &relay.stderr) {
            wait(&[pipe.as_fd()], None, Some(LAST_OUTPUT_TIME.saturating_sub(started.elapsed())));
        }
        while !self.0.is_empty() && started.elapsed() < LAST_OUTPUT_TIME {
            std::thread::sleep(Duration::from_millis(2));
            self.0.retain_mut(|relay| matches!(relay.try_wait(), Ok(None)));
        }
    }
}

/// A relay, or the standby of the relay that it is `behind`.
fn command(socket: &Path, pattern: &ProgressPattern, behind: Option<Pid>) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0(if behind.is_some() { "output-standby" } else { "output-relay" }).arg("relay");
    command.args(behind.map(|pid| format!("--behind={pid}")));
    command.args(pattern.counts_frames.then_some("--frames"));
    command.arg("--").arg(socket).arg(pattern.as_str());
    command
}

/// The ends to read from and to write to: of a terminal if `to` is one, else of a pipe.
fn channel_like(to: &File) -> io::Result<(OwnedFd, OwnedFd)> {
    let Ok(mut modes) = tcgetattr(to) else {
        return io::pipe().map(|(reader, writer)| (reader.into(), writer.into()));
    };
    let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC)?;
    grantpt(&master).and_then(|()| unlockpt(&master))?;
    let mut options = File::options();
    options.read(true).write(true).custom_flags(OFlag::O_NOCTTY.bits());
    let slave = options.open(ptsname_r(&master)?)?;
    // The real terminal turns the line ends.
    modes.output_modes.remove(OutputModes::OPOST);
    tcsetattr(&slave, OptionalActions::Now, &modes)?;
    tcsetwinsize(&slave, tcgetwinsize(to)?)?;
    Ok((master.into(), slave.into()))
}

/// A relay's whole life: from stdin to stdout, until either is closed. A standby first waits for
/// the death of its parent, the relay that it is `behind`.
pub fn pass_on(socket: &Path, pattern: ProgressPattern, behind: Option<i32>) -> Result<()> {
    // The job may have last words after a signal. `pkill -9 jetgov` should spare this too.
    SigSet::all().thread_block()?;
    if let Some(relay) = behind {
        let _ = set_name(c"output-standby");
        set_pdeathsig(Signal::SIGUSR1)?;
        while getppid().as_raw() == relay {
            SigSet::from(Signal::SIGUSR1).wait()?;
        }
    }
    let signals =
        SignalFd::with_flags(&(Signal::SIGWINCH | Signal::SIGCHLD), SfdFlags::SFD_NONBLOCK)?;
    let mut from = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut to = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    rustix::io::ioctl_fionbio(&from, true)?;
    let mut standby = StandbyRelay::start(command(socket, &pattern, Some(Pid::this())));
    let _ = set_name(c"output-relay");
    let mut reporter = Reporter::connect(socket, pattern.counts_frames);
    let mut counter = Counter::new(pattern);
    let mut bytes = [0; READ_BYTES];
    // The signal of a resize while this process was starting is lost.
    follow_size(&to, &from);
    loop {
        wait(&[from.as_fd(), signals.as_fd()], None, None);
        if signals.read_signal().is_ok_and(|signal| signal.is_some()) {
            follow_size(&to, &from);
            standby.replace_if_killed();
        }
        let count = match from.read(&mut bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
            // A terminal ends in an error.
            Ok(0) | Err(_) => break,
            Ok(count) => count,
        };
        // What has been read is lost if this process is killed, so it is written at once.
        if write_all(&mut to, &bytes[..count]).is_err() {
            break;
        }
        reporter.tell(counter.feed(&bytes[..count], count == READ_BYTES));
    }
    reporter.tell(counter.end_run());
    standby.dismiss();
    Ok(())
}

struct StandbyRelay {
    command: Command,
    /// The relay goes on without one if none can be started.
    process: Option<Child>,
}

impl StandbyRelay {
    fn start(mut command: Command) -> Self {
        Self { process: command.spawn().ok(), command }
    }

    /// One that has failed by itself would only fail again.
    fn replace_if_killed(&mut self) {
        let status = self.process.as_mut().and_then(|process| process.try_wait().ok()?);
        if status.is_some_and(|status| status.signal() == Some(Signal::SIGKILL as i32)) {
            self.process = self.command.spawn().ok();
        }
    }

    fn dismiss(self) {
        let _ = self.process.map(|mut process| process.kill().and_then(|()| process.wait()));
    }
}

/// The job may have asked for the new size before it was there, so it is told again.
fn follow_size(terminal: &File, stand_in: &File) {
    if let (Ok(size), Ok(old)) = (tcgetwinsize(terminal), tcgetwinsize(stand_in))
        && size != old
        && tcsetwinsize(stand_in, size).is_ok()
    {
        let _ = killpg(getpgrp(), Signal::SIGWINCH);
    }
}

/// Another user of `to` may have made it non-blocking.
fn write_all(to: &mut File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match to.write(bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                wait(&[], Some(to.as_fd()), None)
            }
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Err(error),
            // A write can fail, as on a full disk. Were the relay to end, SIGPIPE would kill the
            // job.
            Err(_) => break,
        }
    }
    Ok(())
}

/// Sends the relay's reports, and never waits for jetgov.
struct Reporter {
    stream: Option<UnixStream>,
    /// Time with some steps missing must not be measured.
    owes_pause: bool,
    counts_frames: bool,
    /// When the last rate was printed, and the part of a frame that was left over then.
    rated: Option<(Instant, f64)>,
}

impl Reporter {
    fn connect(socket: &Path, counts_frames: bool) -> Self {
        let stream = UnixStream::connect(socket).ok().filter(|it| it.set_nonblocking(true).is_ok());
        Self { stream, owes_pause: false, counts_frames, rated: None }
    }

    /// The whole frames that `rate` comes to since it was last printed.
    fn frames_at(&mut self, rate: f64) -> u64 {
        let frames =
            self.rated.map_or(0.0, |(at, left)| left + rate.max(0.0) * at.elapsed().as_secs_f64());
        self.rated = Some((Instant::now(), frames.fract()));
        frames as u64
    }

    fn tell(&mut self, advance: Advance) {
        if advance == Advance::default() {
            return;
        }
        let mut lines = String::new();
        if self.owes_pause || advance.is_untimed {
            lines += "{\"event\":\"pause\"}\n";
        }
        if let count @ 1.. = advance.rate.map_or(advance.steps, |rate| self.frames_at(rate)) {
            let event = if self.counts_frames { "frame" } else { "step" };
            let time_s = advance.rate.map(|rate| count as f64 / rate);
            lines += &format!("{}\n", json!({"event": event, "count": count, "time_s": time_s}));
        }
        if let Some(stream) = &mut self.stream {
            self.owes_pause = stream.write(lines.as_bytes()).is_err();
        }
    }
}
