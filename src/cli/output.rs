//! Results go to stdout; progress and warnings go to the logger.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jetgov_daemon::files;
use jetgov_daemon::global::Global;
use jetgov_daemon::text::printable_lines;
use serde::Serialize;

use super::device::NewFile;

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

/// `--html *.csv`, or a forgotten name, must not cost the user any data.
pub fn check_page_path(path: &Path, inputs: &[PathBuf]) -> Result<()> {
    let Ok(target) = path.canonicalize() else {
        // A live comparison can take hours, so this is found out first.
        let folder = std::path::absolute(path)?.with_file_name("");
        return tempfile::tempfile_in(folder).map(drop).with_context(|| {
            format!("cannot write {}; check that its folder exists and is writable", path.display())
        });
    };
    let mut inputs = inputs.iter().flat_map(|input| input.canonicalize());
    let ending = target.extension().unwrap_or_default().to_ascii_lowercase();
    ensure!(
        ending != "csv" && ending != "jsonl" && !inputs.any(|input| input == target),
        "the report would replace {}; give --html a name such as report.html",
        path.display()
    );
    Ok(())
}

pub fn write_page(path: &Path, page: &str) -> Result<()> {
    let mut file = NewFile::at(path);
    files::write_whole(path, page.as_bytes())?;
    file.hand_over();
    log::info!("wrote {}", path.display());
    Ok(())
}
