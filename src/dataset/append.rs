//! Adds rows to a dataset as they are measured, so that an interruption loses none.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jetgov_core::types::Knob;
use jetgov_daemon::files;
use jetgov_daemon::formats::{ClockUnit, Column, Part, Row};

use super::layout::Layout;
use super::read::Parsed;
use super::{FileKind, MAX_FILE_BYTES, read};

pub struct Appender {
    path: PathBuf,
    kind: FileKind,
    rail_labels: Vec<String>,
    /// The file's layout and length while it ends in a whole line. Another length means that
    /// someone else wrote to it.
    tail: Option<(Layout, u64)>,
}

impl Appender {
    /// Checks that rows can be added to `path`, and returns those that it has. Changes nothing.
    pub fn open(path: &Path, rail_labels: &[String]) -> Result<(Self, Vec<Row>)> {
        let (appender, parsed) = Self::open_as(FileKind::Dataset, path, rail_labels)?;
        Ok((appender, parsed.rows))
    }

    /// Does what [`Self::open`] does, for a file of either kind.
    pub fn open_as(kind: FileKind, path: &Path, rail_labels: &[String]) -> Result<(Self, Parsed)> {
        let appender =
            Self { path: path.to_owned(), kind, rail_labels: rail_labels.to_vec(), tail: None };
        let text = appender.text()?;
        appender.check_writable().with_context(|| appender.cannot_write())?;
        let parsed = match text {
            Some(text) => Layout::of(&text, kind).with_context(|| appender.cannot_add())?.1,
            None => Parsed::default(),
        };
        Ok((appender, parsed))
    }

    /// The row is on the disk when this returns; on an error the file is as it was.
    pub fn append(&mut self, row: &Row) -> Result<()> {
        self.append_line(None, row)
    }

    /// As [`Self::append`], with the `part` that a profile's line needs.
    pub fn append_line(&mut self, part: Option<&Part>, row: &Row) -> Result<()> {
        let needed = self.needed_by(part, row)?;
        let length = fs::metadata(&self.path).ok().map(|metadata| metadata.len());
        self.tail = Some(match self.tail.take() {
            Some((layout, end)) if length == Some(end) && layout.lacking(&needed).is_empty() => {
                let line = layout.line(part, row);
                self.add(&line, end).with_context(|| self.cannot_write())?;
                (layout, end + line.len() as u64)
            }
            _ => self.inspect_and_add(part, row, &needed)?,
        });
        Ok(())
    }

    /// Replaces each row that this has appended, the first of a pair, with the second. A line that
    /// someone else has changed since stays as it is.
    pub fn replace(&mut self, rows: &[(Row, Row)]) -> Result<()> {
        let Some(old) = self.text()? else { return Ok(()) };
        let mut needed = Vec::new();
        for (_, row) in rows {
            let mut own = self.needed_by(None, row)?;
            own.retain(|column| !needed.contains(column));
            needed.extend(own);
        }
        let (layout, mut text) =
            Layout::prepare(&old, self.kind, &needed).with_context(|| self.cannot_add())?;
        for (before, after) in rows {
            let line = layout.line(None, before);
            if let Some(start) = text.rfind(&line) {
                text.replace_range(start..start + line.len(), &layout.line(None, after));
            }
        }
        self.tail = None;
        files::write_whole(&self.path, text.as_bytes())
    }

    fn inspect_and_add(
        &self,
        part: Option<&Part>,
        row: &Row,
        needed: &[Column],
    ) -> Result<(Layout, u64)> {
        let old = self.text()?;
        let new = || Layout::header(&self.kind.standard(&self.rail_labels));
        let (layout, mut text) =
            Layout::prepare(&old.clone().unwrap_or_else(new), self.kind, needed)
                .with_context(|| self.cannot_add())?;
        text += &layout.line(part, row);
        match old.and_then(|old| Some((text.strip_prefix(&old)?, old.len() as u64))) {
            Some((added, end)) => self.add(added, end).with_context(|| self.cannot_write())?,
            None => files::write_whole(&self.path, text.as_bytes())?,
        }
        Ok((layout, text.len() as u64))
    }

    fn add(&self, text: &str, end: u64) -> io::Result<()> {
        let mut file = File::options().append(true).open(&self.path)?;
        file.write_all(text.as_bytes()).and_then(|()| file.sync_data()).inspect_err(|_| {
            // Should this fail too, the reader still knows a torn line.
            let _ = File::options().write(true).open(&self.path).and_then(|file| file.set_len(end));
        })
    }

    /// The columns in which `row` has a value. Refuses a row that would not read back.
    fn needed_by(&self, part: Option<&Part>, row: &Row) -> Result<Vec<Column>> {
        let mut needed = self.kind.standard(&Vec::from_iter(row.rail_j.keys().cloned()));
        needed.extend([Knob::Cpu, Knob::Mem].map(|of| Column::Clock(of, ClockUnit::Hz)));
        needed.extend([Column::Count, Column::TimeWork, Column::CommandId]);
        needed.retain(|column| column.cell(part, row).is_some());
        let (layout, header) = Layout::prepare(&Layout::header(&needed), self.kind, &[])?;
        let not_added = || format!("a faulty measurement was not added to {}", self.path.display());
        let read = read::parse(&(header + &layout.line(part, row)), self.kind);
        let Parsed { rows, warnings, .. } = read.with_context(not_added)?;
        ensure!(
            rows.len() == 1,
            "{}, as it would not read back: {}",
            not_added(),
            warnings.join("; ")
        );
        Ok(needed)
    }

    /// Gives `None` if there is no file or nothing in it.
    fn text(&self) -> Result<Option<String>> {
        let name = self.path.display();
        let metadata = match fs::metadata(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other.with_context(|| self.cannot_write())?,
        };
        ensure!(metadata.is_file(), "{name} is not a regular file; name a CSV file to write");
        ensure!(
            metadata.len() < MAX_FILE_BYTES,
            "{name} has reached the limit of {} MiB; write to a new file",
            MAX_FILE_BYTES >> 20
        );
        let bytes = fs::read(&self.path).with_context(|| self.cannot_write())?;
        let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        let text = text.with_context(|| {
            format!("{name} is not UTF-8 text; save it as CSV UTF-8, or write to a new file")
        })?;
        Ok(Some(text).filter(|text| !text.trim().is_empty()))
    }

    /// Creating and widening go through a temporary file, so the folder must take one.
    fn check_writable(&self) -> io::Result<()> {
        let target = fs::canonicalize(&self.path).or_else(|_| std::path::absolute(&self.path))?;
        if self.path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(ErrorKind::IsADirectory.into());
        }
        if target.exists() {
            File::options().append(true).open(&target)?;
        }
        tempfile::tempfile_in(target.parent().unwrap_or(&target))?.write_all(b"\n")
    }

    fn cannot_write(&self) -> String {
        let name = self.path.display();
        format!("cannot write {name}; check that it and its folder are writable and have space")
    }

    fn cannot_add(&self) -> String {
        format!("cannot add rows to {} (mend it, or write to a new file)", self.path.display())
    }
}
