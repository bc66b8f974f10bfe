//! Results go to stdout; progress and warnings go to stderr.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};

use anyhow::{Context, Result};
use serde::Serialize;

use super::Global;
use crate::measure::Voice;
use crate::text::printable_lines;

pub const VOICE: Voice = Voice { note: |line| note(line), warn: |line| warn(line) };

/// Prints a command's result: `document` under `--json`, else what `text` makes.
pub fn result(
    global: &Global,
    document: &impl Serialize,
    text: impl FnOnce() -> String,
) -> Result<()> {
    if global.json { json(document) } else { print(&text()) }
}

pub fn json(document: &impl Serialize) -> Result<()> {
    write_out(&serde_json::to_string_pretty(document)?)
}

pub fn print(text: &str) -> Result<()> {
    write_out(&printable_lines(text.trim_end_matches('\n')))
}

pub fn write_out(text: &str) -> Result<()> {
    match writeln!(io::stdout().lock(), "{text}") {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write to stdout; check where it is redirected to"),
    }
}

pub fn note(message: impl Display) {
    // A job's progress bar may be standing on the line.
    let wipe = if cfg!(unix) && io::stderr().is_terminal() { "\r\x1b[K" } else { "" };
    let line = format!("{wipe}jetgov: {}\n", printable_lines(&message.to_string()));
    // A closed terminal must not stop a command that holds the clock.
    let _ = io::stderr().write_all(line.as_bytes());
}

pub fn warn(message: impl Display) {
    note(format_args!("warning: {message}"));
}
