//! The user's command as a process.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant, SystemTime};
use std::{fmt, fs, io};

use jetgov_daemon::linux::Caught;
use jetgov_daemon::procfs;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::{Pid, getpgid, getpgrp, setgid, setgroups, setuid};

use super::container;
use super::relay::Outputs;
use super::user::Invoker;
use crate::job::Exit;
use crate::job::progress::ProgressPattern;

/// How long a job may take to obey SIGTERM.
const GRACE: Duration = Duration::from_secs(5);

/// A command that has yet to start. It is not `Clone`, and starting it uses it up.
#[derive(Debug)]
pub struct JobCommand {
    /// The program and its arguments. There is at least the program.
    pub words: Vec<OsString>,
    pub options: JobOptions,
}

#[derive(Clone, Debug, Default)]
pub struct JobOptions {
    /// What the owner calls the job.
    pub name: Option<String>,
    /// Stdout is taken by jetgov's JSON.
    pub stdout_to_stderr: bool,
    /// Marking phases costs the job a little, so it does that only when asked.
    pub asks_for_phases: bool,
    /// The job is only a sample, and is ended before it saves over a file from before this time.
    pub keeps_before: Option<SystemTime>,
    /// The pattern by which the job's steps are read off its output.
    pub progress: Option<ProgressPattern>,
}

#[derive(Debug)]
pub struct SpawnError {
    program: OsString,
    cause: io::Error,
}

impl SpawnError {
    /// The exit code that a shell would give.
    pub fn exit_code(&self) -> u8 {
        if self.cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
    }
}

impl fmt::Display for SpawnError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let remedy = match self.cause.kind() {
            io::ErrorKind::NotFound if Invoker::find().is_some() => {
                "sudo resets PATH, so give its full path"
            }
            io::ErrorKind::NotFound => "check its name and PATH",
            _ => "check that it is executable",
        };
        write!(f, "cannot run {}: {}; {remedy}", self.program.display(), self.cause)
    }
}

impl std::error::Error for SpawnError {}

pub struct JobProcess {
    child: Child,
    /// It is a launcher that was killed in place of being given SIGTERM.
    was_terminated: bool,
}

impl JobCommand {
    /// The job stays in jetgov's process group, so that it has the terminal as it would alone.
    #[allow(unsafe_code)]
    pub fn spawn(
        self,
        environment: &[(&str, OsString)],
        outputs: Option<Outputs>,
        mask: SigSet,
    ) -> Result<JobProcess, SpawnError> {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).envs(environment.iter().cloned());
        if let Some(Outputs { stdout, stderr }) = outputs {
            command.stdout(stdout).stderr(stderr);
        } else if self.options.stdout_to_stderr {
            command.stdout(io::stderr());
        }
        let invoker = Invoker::find();
        if let Some(account) = invoker.as_ref().and_then(|invoker| invoker.account.as_ref()) {
            command
                .env("HOME", &account.dir)
                .env("USER", &account.name)
                .env("LOGNAME", &account.name);
        }
        let identity = invoker.map(|invoker| (invoker.groups(), invoker.gid, invoker.uid));
        let prepare = move || {
            if let Some((groups, gid, uid)) = &identity {
                setgroups(groups)?;
                setgid(*gid)?;
                setuid(*uid)?;
            }
            Ok(mask.thread_set_mask()?)
        };
        // SAFETY: between fork and exec the closure only makes system calls; it does not allocate.
        let spawned = unsafe { command.pre_exec(prepare) }.spawn();
        spawned
            .map(|child| JobProcess { child, was_terminated: false })
            .map_err(|cause| SpawnError { program: self.words[0].clone(), cause })
    }
}

impl JobProcess {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn exit(&mut self) -> Option<Exit> {
        let status = self.child.try_wait().ok()??;
        let signal =
            if self.was_terminated { Some(Signal::SIGTERM as i32) } else { status.signal() };
        status.code().map(Exit::Code).or(signal.map(Exit::Signal))
    }

    pub fn pass_on(&mut self, caught: Caught) {
        let has_it = caught.from_terminal && getpgid(Some(self.pid())) == Ok(getpgrp());
        if caught.signal == Signal::SIGTERM && is_launcher(self.pid()) {
            signal_family(&mut vec![self.pid()], Signal::SIGTERM);
            self.was_terminated = true;
        } else if caught.signal != Signal::SIGCHLD && !has_it {
            let _ = kill(self.pid(), caught.signal);
        }
    }

    /// Ends the job and its descendants, and those of `reporters` that are in a container, where
    /// they descend from its daemon instead. Gives the processes that could not be ended.
    ///
    /// SIGTERM ends Python without running `finally` or `atexit`, so no model gets saved. Parents
    /// go first, or a shell script would move on to its next line.
    pub fn end(&mut self, reporters: impl Iterator<Item = Pid>) -> Vec<Pid> {
        let mut alive = vec![self.pid()];
        let own_depth = namespace_depth(Pid::this());
        alive.extend(reporters.filter(|pid| namespace_depth(*pid) > own_depth));
        for (signal, patience) in [(Signal::SIGTERM, GRACE), (Signal::SIGKILL, GRACE / 5)] {
            signal_family(&mut alive, signal);
            let signalled = Instant::now();
            while !alive.is_empty() && signalled.elapsed() < patience {
                std::thread::sleep(Duration::from_millis(10));
                alive.retain(|pid| living_parent(*pid).is_some());
            }
        }
        let _ = self.child.try_wait();
        alive
    }
}

/// Adds the descendants to `family` first.
fn signal_family(family: &mut Vec<Pid>, signal: Signal) {
    add_descendants(family);
    for pid in family {
        let _ = kill(*pid, if is_launcher(*pid) { Signal::SIGKILL } else { signal });
    }
}

fn add_descendants(family: &mut Vec<Pid>) {
    let mut children: BTreeMap<Pid, Vec<Pid>> = BTreeMap::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let pid = entry.file_name().to_str().and_then(|name| name.parse().ok()).map(Pid::from_raw);
        if let Some((pid, parent)) = pid.zip(pid.and_then(living_parent)) {
            children.entry(parent).or_default().push(pid);
        }
    }
    let mut next = 0;
    while let Some(parent) = family.get(next) {
        let mut born = children.remove(parent).unwrap_or_default();
        born.retain(|pid| !family.contains(pid));
        family.extend(born);
        next += 1;
    }
}

fn is_launcher(pid: Pid) -> bool {
    let line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let words = Vec::from_iter(line.split(|byte| *byte == 0).map(OsStr::from_bytes));
    container::is_launcher(&words, Path::new(&format!("/proc/{pid}/cwd")))
}

/// How many PID namespaces `pid` is in.
fn namespace_depth(pid: Pid) -> Option<usize> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(status.lines().find_map(|line| line.strip_prefix("NSpid:"))?.split_whitespace().count())
}

/// The parent of `pid`, or None if `pid` has died.
fn living_parent(pid: Pid) -> Option<Pid> {
    procfs::stat(pid).filter(|stat| stat.state != 'Z')?.parent.try_into().ok().map(Pid::from_raw)
}
