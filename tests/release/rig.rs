//! What the topics share, beyond the support of all tests.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::frozen;
use crate::support::{Board, Job, Process, QUICK, eventually};

pub const JOURNAL: &str = "run/jetgov/journal.json";
pub const STEP: &str = r#"{"event":"step","tokens":100}"#;
pub const REQUEST: &str = r#"{"event":"request","latency_s":0.5}"#;
/// A request whose reply is 11 tokens, of which the last 10 take 0.25 s.
pub const STREAMED: [&str; 4] = [
    r#"{"event":"arrival","id":7}"#,
    r#"{"event":"tokens","id":7,"count":1}"#,
    r#"{"event":"tokens","id":7,"count":10}"#,
    concat!(
        r#"{"event":"request","id":7,"latency_s":0.5,"first_token_s":0.25,"tokens":11,"#,
        r#""prompt_tokens":30,"sees_queue":true}"#
    ),
];
/// A step with its phases.
pub const PHASED: [&str; 3] =
    [r#"{"event":"phase","name":"load"}"#, r#"{"event":"phase","name":"forward"}"#, STEP];

/// A board with these frozen files in its root.
pub fn orin_with(files: &[&str]) -> Board {
    let board = Board::orin();
    files.iter().for_each(|file| board.write(file, frozen::stored(file)));
    board
}

/// Two cards, `GPU-a0` and `GPU-a1`, behind the stand-in for the driver's library.
pub fn desktop() -> Board {
    static LIBRARY_FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
        // Another test process may be loading the last build.
        let build = tempfile::tempdir_in(folder).unwrap();
        let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
        rustc.args(["--edition=2024", "--crate-type=cdylib", "tests/nvml/stand_in.rs"]);
        assert!(rustc.arg("--out-dir").arg(build.path()).status().unwrap().success());
        let library = folder.join("libnvidia-ml.so.1");
        std::fs::rename(build.path().join("libstand_in.so"), library).unwrap();
        folder.to_owned()
    });
    let mut board = Board::empty();
    for card in 0..2 {
        board.write(&format!("cards/{card}/uuid"), format!("GPU-a{card}"));
        board.write(&format!("cards/{card}/limit_mw"), 300_000);
    }
    board.environment =
        vec![("LD_LIBRARY_PATH", LIBRARY_FOLDER.clone()), ("STAND_IN", board.path("cards"))];
    board
}

/// Makes it look as if a jetgov was killed in this boot, and left that frozen journal.
pub fn leave_journal(board: &Board, file: &str) {
    board.write(JOURNAL, frozen::stored(file));
    board.write("proc/sys/kernel/random/boot_id", "frozen-boot");
}

pub fn connect(job: &Job) -> UnixStream {
    UnixStream::connect(&job.socket).unwrap()
}

pub fn send(mut stream: &UnixStream, lines: &[&str]) {
    lines.iter().for_each(|line| stream.write_all(format!("{line}\n").as_bytes()).unwrap());
}

/// Returns once jetgov has read the lines, which it shows by hanging up in turn.
pub fn deliver(mut stream: UnixStream, lines: &[&str]) {
    send(&stream, lines);
    stream.shutdown(Shutdown::Write).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
    stream.read_to_end(&mut Vec::new()).unwrap();
}

/// Sends the lines round and round, a few milliseconds apart.
#[track_caller]
pub fn repeat(mut stream: &UnixStream, lines: &[&str], until: &str, mut is: impl FnMut() -> bool) {
    let mut lines = lines.iter().cycle();
    eventually(until, || {
        // A sweep hangs up when it has measured enough.
        let _ = stream.write_all(format!("{}\n", lines.next().unwrap()).as_bytes());
        is().then_some(())
    });
}

/// The JSON of a `run` whose job sends these lines, and is then ended by a signal.
pub fn run(board: &Board, flags: &str, lines: &[&str]) -> Value {
    let (run, job) = board.start(&format!("--json run {flags}"));
    deliver(connect(&job), lines);
    end(run, &job)
}

pub fn end(mut run: Process, job: &Job) -> Value {
    job.signal(Signal::SIGTERM);
    run.wait();
    serde_json::from_str(&run.stdout()).unwrap()
}

/// The JSON of a `collect` whose job sends `first`, and then `lines` until it is measured.
pub fn collect(board: &Board, flags: &str, first: &[&str], lines: &[&str]) -> Value {
    let (mut collect, job) = board.start(&format!("--json collect --end-job {QUICK} {flags}"));
    let stream = connect(&job);
    send(&stream, first);
    repeat(&stream, lines, "the sweep ends", || collect.child.try_wait().unwrap().is_some());
    assert!(collect.wait().success());
    serde_json::from_str(&collect.stdout()).unwrap()
}
