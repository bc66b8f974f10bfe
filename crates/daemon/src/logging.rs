//! The one logger: lines on stderr, by level. `-v` adds the debug level.

use std::fmt::Arguments;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::text::printable_lines;

struct Stderr;

impl Log for Stderr {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("jetgov")
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let label = match record.level() {
            Level::Error => "error: ",
            Level::Warn => "warning: ",
            Level::Info => "",
            Level::Debug | Level::Trace => "debug: ",
        };
        // A job's progress bar may be standing on the line.
        let wipe = if cfg!(unix) && io::stderr().is_terminal() { "\r\x1b[K" } else { "" };
        let message = printable_lines(&record.args().to_string());
        // A closed terminal must not stop a command that holds the clock.
        let _ = io::stderr().write_all(format!("{wipe}jetgov: {label}{message}\n").as_bytes());
    }

    fn flush(&self) {}
}

pub fn init(is_verbose: bool) {
    // A program that calls `jetgov::main` may have a logger of its own, which then serves.
    let _ = log::set_logger(&Stderr);
    log::set_max_level(if is_verbose { LevelFilter::Debug } else { LevelFilter::Info });
}

/// Logs nothing during `work`: for a simulated run, whose progress is of no interest.
pub fn silenced<T>(work: impl FnOnce() -> T) -> T {
    let level = log::max_level();
    log::set_max_level(LevelFilter::Off);
    let result = work();
    log::set_max_level(level);
    result
}

/// Rations the lines that a client can cause, so that none can flood the log.
pub struct Throttle {
    minute_began: Instant,
    lines: u32,
    /// Counted apart, so that they never crowd a warning out.
    debug_lines: u32,
}

impl Default for Throttle {
    fn default() -> Self {
        Self { minute_began: Instant::now(), lines: 0, debug_lines: 0 }
    }
}

impl Throttle {
    const LINES_A_MINUTE: u32 = 60;
    const DEBUG_LINES_A_MINUTE: u32 = 600;

    pub fn log(&mut self, level: Level, line: Arguments) {
        if level > log::max_level() {
            return;
        }
        if self.minute_began.elapsed() >= Duration::from_secs(60) {
            *self = Self::default();
        }
        let (count, most) = match level {
            Level::Debug => (&mut self.debug_lines, Self::DEBUG_LINES_A_MINUTE),
            _ => (&mut self.lines, Self::LINES_A_MINUTE),
        };
        *count = count.saturating_add(1);
        if *count < most {
            log::log!(level, "{line}");
        } else if *count == most {
            match level {
                Level::Debug => log::debug!("too much to explain; -v is off for up to a minute"),
                _ => log::info!("too much to log; silent for up to a minute"),
            }
        }
    }
}
