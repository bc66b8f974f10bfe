//! Results go to stdout; progress and warnings go to the logger.

use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use jetgov_daemon::flags::Global;
use jetgov_daemon::text::printable_lines;
use serde::Serialize;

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
