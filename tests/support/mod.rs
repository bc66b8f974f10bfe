//! A fixture board in a temporary folder, and real jetgov processes on it.
#![allow(dead_code, reason = "each test binary uses a part of it")]

mod tree;

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::fcntl::OFlag;
use nix::pty::{PtyMaster, grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::signal::{SigHandler, Signal, kill, killpg, signal};
use nix::unistd::Pid;
use serde_json::Value;

pub const GPU: &str = "sys/class/devfreq/17000000.gpu";
pub const OVERCURRENT: &str = "sys/class/hwmon/hwmon3/oc1_event_cnt";
/// The limits of the `agx-orin-jp6` fixture, in MHz.
pub const FREE: (f64, f64) = (306.0, 1300.5);
/// A job that says where it is, for [`Board::job`], and then waits.
pub const SLEEPER: [&str; 4] =
    ["--", "sh", "-c", "echo $$ $JETGOV_SOCKET > job.new; mv job.new job; exec sleep 100"];
/// Flags that make a sweep take about a second.
pub const QUICK: &str = "--repeats 1 --warm-up 0s --settle 0s --window 60ms";

/// Waits far longer than anything should take, so that a busy machine fails no test.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(90), "never happened: {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// Under nohup or in the background, the tests inherit ignored signals, which jetgov would respect.
pub fn hear_signals(command: &mut Command) -> &mut Command {
    #[allow(unsafe_code, reason = "to restore a default is safe, also between fork and exec")]
    unsafe {
        command.pre_exec(|| {
            for which in [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTSTP] {
                signal(which, SigHandler::SigDfl)?;
            }
            Ok(())
        })
    }
}

pub struct Board {
    pub root: tempfile::TempDir,
    /// Added to that of each command.
    pub environment: Vec<(&'static str, PathBuf)>,
    logs: AtomicU32,
}

impl Board {
    pub fn orin() -> Self {
        Self::fixture("agx-orin-jp6")
    }

    pub fn fixture(name: &str) -> Self {
        Self::at(tree::copy_of(name))
    }

    pub fn empty() -> Self {
        Self::at(tempfile::tempdir().unwrap())
    }

    fn at(root: tempfile::TempDir) -> Self {
        fs::create_dir(root.path().join("tmp")).unwrap();
        Self { root, environment: Vec::new(), logs: AtomicU32::new(0) }
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.root.path().join(file)
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap_or_default()
    }

    /// Replaces the file in one go, as a kernel's value changes.
    pub fn write(&self, file: &str, text: impl ToString) {
        let (path, new) = (self.path(file), self.path(&format!("{file}.new")));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&new, text.to_string()).unwrap();
        fs::rename(new, path).unwrap();
    }

    /// Makes the `agx-orin-jp6` fixture read this module power, of which its other rails have 6 W.
    pub fn draw(&self, watts: f64) {
        self.write("sys/class/hwmon/hwmon1/curr1_input", ((watts - 6.0) * 50.0).round());
    }

    /// In MHz; NaN while a file is being written.
    pub fn limits(&self) -> (f64, f64) {
        let mhz =
            |file| self.read(&format!("{GPU}/{file}")).trim().parse().unwrap_or(f64::NAN) / 1e6;
        (mhz("min_freq"), mhz("max_freq"))
    }

    pub fn set_limits(&self, (min, max): (f64, f64)) {
        self.write(&format!("{GPU}/max_freq"), (max * 1e6) as u64);
        self.write(&format!("{GPU}/min_freq"), (min * 1e6) as u64);
    }

    #[track_caller]
    pub fn await_limits(&self, limits: (f64, f64)) {
        eventually(&format!("limits of {limits:?}"), || (self.limits() == limits).then_some(()));
    }

    #[track_caller]
    pub fn await_pin(&self, mhz: f64) {
        self.await_limits((mhz, mhz));
    }

    /// jetgov with the words of `line`, working in the root folder.
    pub fn command(&self, line: &str) -> Command {
        self.program(env!("CARGO_BIN_EXE_jetgov"), line)
    }

    /// As [`Self::command`], for jetgovd.
    pub fn daemon(&self, flags: &str) -> Command {
        self.program(env!("CARGO_BIN_EXE_jetgovd"), flags)
    }

    fn program(&self, path: &str, line: &str) -> Command {
        let mut command = Command::new(path);
        command.arg("--root").arg(self.root.path()).args(line.split_whitespace());
        command.current_dir(self.root.path()).env("TMPDIR", self.path("tmp"));
        command.env_remove("SUDO_UID").env_remove("NOTIFY_SOCKET").stdin(Stdio::null());
        // Under --root this is the only way to NVML, and so to a real card.
        command.env_remove("LD_LIBRARY_PATH").envs(self.environment.iter().cloned());
        hear_signals(&mut command);
        command
    }

    pub fn output(&self, line: &str) -> Output {
        self.command(line).output().unwrap()
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        let output = self.output(&format!("--json {line}"));
        assert!(output.status.success(), "{output:?}");
        serde_json::from_slice(&output.stdout).unwrap()
    }

    pub fn spawn(&self, command: &mut Command) -> Process {
        let number = self.logs.fetch_add(1, Ordering::Relaxed);
        let [stdout, stderr] = ["out", "err"].map(|name| self.path(&format!("{name}{number}")));
        command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        Process { child: command.process_group(0).spawn().unwrap(), stdout, stderr }
    }

    /// Runs [`SLEEPER`] under the words of `line`.
    pub fn start(&self, line: &str) -> (Process, Job) {
        let process = self.spawn(self.command(line).args(SLEEPER));
        (process, self.job())
    }

    pub fn service(&self, flags: &str) -> Process {
        let service = self.spawn(&mut self.daemon(flags));
        service.await_log("listening on");
        service
    }

    pub fn connect(&self) -> UnixStream {
        UnixStream::connect(self.path("run/jetgov/jetgov.sock")).unwrap()
    }

    /// A lease on the service's socket, for a job with these features.
    pub fn lease(&self, workload: Value) -> UnixStream {
        let mut stream = self.connect();
        start(&mut stream, &workload);
        stream
    }

    /// A lease that has the service hold the GPU, CPU and memory at these MHz, as a sweep does.
    pub fn hold(&self, mhz: [f64; 3]) -> UnixStream {
        let [gpu, cpu, mem] = mhz.map(|mhz| (mhz * 1e6).round() as u64);
        let setting = serde_json::json!({"gpu_hz": gpu, "cpu_hz": cpu, "mem_hz": mem});
        let body = serde_json::json!({"Lease": {"Open": {"Hold": setting}}});
        let mut stream = self.connect();
        stream.write_all(&jetgov_daemon::protocol::encode(&body)).unwrap();
        // The first answer comes once the clocks are set.
        std::io::Read::read_exact(&mut stream, &mut [0]).unwrap();
        stream
    }

    /// Waits for a [`SLEEPER`] to have started.
    pub fn job(&self) -> Job {
        let text = eventually("the job starts", || fs::read_to_string(self.path("job")).ok());
        fs::remove_file(self.path("job")).unwrap();
        let mut words = text.split_whitespace();
        let pid = Pid::from_raw(words.next().unwrap().parse().unwrap());
        Job { pid, socket: words.next().unwrap_or_default().into() }
    }

    /// The dataset's rows, each as a map from heading to cell.
    pub fn rows(&self, file: &str) -> Vec<std::collections::BTreeMap<String, String>> {
        let text = self.read(file);
        csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
    }
}

pub fn start(stream: &mut UnixStream, workload: &Value) {
    stream
        .write_all(format!("{{\"event\":\"start\",\"workload\":{workload}}}\n").as_bytes())
        .unwrap();
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// Leads a process group, all of which is killed when this is dropped.
pub struct Process {
    pub child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Process {
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        eventually("jetgov exits", || self.child.try_wait().unwrap())
    }

    pub fn kill_with_its_guardian(&mut self) {
        let guardian = child_named(self.pid(), "clock-guardian");
        kill(guardian, Signal::SIGKILL).unwrap();
        eventually("the guardian dies", || (!is_alive(guardian)).then_some(()));
        self.signal(Signal::SIGKILL);
        self.wait();
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(&self.stdout).unwrap()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    #[track_caller]
    pub fn await_log(&self, text: &str) {
        eventually(&format!("{text:?} is logged"), || self.log().contains(text).then_some(()));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if thread::panicking() {
            let _ = writeln!(std::io::stderr(), "{}", self.log());
        }
        let _ = killpg(self.pid(), Signal::SIGKILL);
        let _ = self.child.wait();
    }
}

pub struct Job {
    pub pid: Pid,
    pub socket: PathBuf,
}

impl Job {
    pub fn is_alive(&self) -> bool {
        is_alive(self.pid)
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid, signal).unwrap();
    }

    /// Reports steps of 100 tokens on the job's behalf, until the result is dropped.
    pub fn train(&self, workload: Value) -> Training {
        let mut stream = UnixStream::connect(&self.socket).unwrap();
        start(&mut stream, &workload);
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = Arc::clone(&stop);
        let steps = thread::spawn(move || {
            let step = b"{\"event\":\"step\",\"tokens\":100}\n";
            while !stopped.load(Ordering::Relaxed) && stream.write_all(step).is_ok() {
                thread::sleep(Duration::from_millis(10));
            }
        });
        Training { stop, steps: Some(steps) }
    }
}

pub fn is_alive(pid: Pid) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

pub fn child_named(parent: Pid, name: &str) -> Pid {
    eventually(&format!("{name} starts"), || {
        fs::read_dir("/proc").unwrap().flatten().find_map(|entry| {
            let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
            let [pid, own_name, state, own_parent, ..] = Vec::from_iter(stat.split(' '))[..] else {
                return None;
            };
            let is_it = own_name == format!("({name})") && own_parent == parent.to_string();
            (is_it && state != "Z").then(|| Pid::from_raw(pid.parse().unwrap()))
        })
    })
}

pub fn new_terminal() -> (PtyMaster, File) {
    let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).unwrap();
    grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
    let slave = File::options().read(true).write(true).open(ptsname_r(&master).unwrap()).unwrap();
    (master, slave)
}

pub struct Training {
    stop: Arc<AtomicBool>,
    steps: Option<JoinHandle<()>>,
}

impl Drop for Training {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        let _ = self.steps.take().map(JoinHandle::join);
    }
}
