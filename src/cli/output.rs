//! Results go to stdout; progress and warnings go to the logger.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jetgov_daemon::files;
use jetgov_daemon::global::Global;
use jetgov_daemon::text::{counted, printable_lines};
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
        ensure!(
            !inputs.iter().any(|input| input == path),
            "{} is named twice; give --html another name",
            path.display()
        );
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

/// Makes the folder first, since a live comparison can take hours.
pub fn check_figures_folder(folder: &Path) -> Result<()> {
    let mut new = NewFile::at(folder);
    let made = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
    made.with_context(|| format!("cannot write in {}; give --figures a folder", folder.display()))?;
    new.hand_over();
    Ok(())
}

/// It replaces its own earlier tables, and no other CSV file that has the name of one.
pub fn write_figures(folder: &Path, figures: &[(String, String)]) -> Result<()> {
    for (name, text) in figures.iter().filter(|(name, _)| name.ends_with(".csv")) {
        let old = fs::read(folder.join(name)).unwrap_or_default();
        let header = text.split_inclusive('\n').next().unwrap_or_default();
        ensure!(
            old.is_empty() || old.starts_with(header.as_bytes()),
            "a table would replace {}, which is not one of jetgov's; give --figures another folder",
            folder.join(name).display()
        );
    }
    for (name, text) in figures {
        let mut file = NewFile::at(&folder.join(name));
        files::write_whole(&folder.join(name), text.as_bytes())?;
        file.hand_over();
    }
    log::info!("wrote {} to {}", counted(figures.len(), "file"), folder.display());
    Ok(())
}
