//! Finds the table in a CSV text: its separator, its header and its records.

use std::borrow::Cow;

use anyhow::{Result, bail, ensure};
use jetgov_core::types::Knob;
use jetgov_daemon::formats::{ClockUnit, Column};
use jetgov_daemon::text::printable;

use super::cell::trimmed;
use super::record::{SheetRecord, records};
use super::{FileKind, number, trace_header};

const MAX_LINES: usize = 2_000_000;
const MAX_LINE_BYTES: usize = 64 << 10;
const MAX_COLUMNS: usize = 1_000;
const MAX_TITLE_LINES: usize = 100;

pub struct Sheet<'a> {
    /// The text from the header on.
    pub table: &'a str,
    pub kind: FileKind,
    pub separator: char,
    pub header_line: usize,
    pub headings: Vec<String>,
    /// One for each heading; `None` is a column of the user's own.
    pub columns: Vec<Option<Column>>,
}

/// `text` with the line ends of Windows and of old Macs made plain, as [`Sheet::find`] needs.
pub fn with_plain_newlines(text: &str) -> Cow<'_, str> {
    if text.contains('\r') {
        text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n").into()
    } else {
        text.into()
    }
}

impl<'a> Sheet<'a> {
    /// The header is the first line that names the essential columns, whatever separates them.
    pub fn find(text: &'a str, kind: FileKind) -> Result<Self> {
        check_limits(text)?;
        let mut closest: Option<Self> = None;
        let mut offset = 0;
        for (index, line) in text.split_inclusive('\n').enumerate().take(MAX_TITLE_LINES + 1) {
            for separator in [',', ';', '\t', '|'].into_iter().filter(|&c| line.contains(c)) {
                let sheet = Self::starting(&text[offset..], kind, separator, index + 1)?;
                if sheet.lacking().is_empty() {
                    return sheet.check_distinct().map(|()| sheet);
                }
                let is_closer = match &closest {
                    Some(best) => sheet.likeness() > best.likeness(),
                    None => {
                        sheet.known().count() > 0 || kind == FileKind::Trace || !sheet.has_numbers()
                    }
                };
                if is_closer {
                    closest = Some(sheet);
                }
            }
            offset += line.len();
        }
        match closest {
            Some(sheet) if kind == FileKind::Trace => bail!(
                "line {}: the header has the columns {}, but none {}; {}",
                sheet.header_line,
                sheet.shown_headings(),
                sheet.lacking().join(" and none "),
                kind.needs()
            ),
            Some(sheet) => bail!(
                "line {}: the header has no column {}; add one, or rename one of {}",
                sheet.header_line,
                sheet.lacking().join(" and no column "),
                sheet.shown_headings()
            ),
            None => bail!(
                "no header was found; {} above its rows, with commas, semicolons or tabs between \
                 the cells",
                kind.needs()
            ),
        }
    }

    fn starting(
        table: &'a str,
        kind: FileKind,
        separator: char,
        header_line: usize,
    ) -> Result<Self> {
        // A title's stray quote must not make each attempt read the whole file.
        let start = &table.as_bytes()[..table.len().min(MAX_LINE_BYTES)];
        let header = records(start, separator, 1, usize::MAX).next().and_then(Result::ok);
        let header = header.map(|record| record.cells).unwrap_or_default();
        ensure!(
            header.len() <= MAX_COLUMNS,
            "line {header_line} has more than the limit of {MAX_COLUMNS} columns; delete some"
        );
        let headings: Vec<_> = header.iter().map(|cell| trimmed(cell).to_owned()).collect();
        let columns = kind.columns(&headings);
        Ok(Self { table, kind, separator, header_line, headings, columns })
    }

    /// The columns that we know, each with its position.
    pub fn known(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.columns.iter().enumerate().filter_map(|(at, column)| Some((at, column.as_ref()?)))
    }

    pub fn has(&self, wanted: &Column) -> bool {
        self.known().any(|(_, column)| column.covers(wanted))
    }

    /// How much it looks like a header: by the columns that we know, then by those with a name.
    fn likeness(&self) -> (usize, usize) {
        let named = self.headings.iter().filter(|heading| heading.starts_with(char::is_alphabetic));
        (self.known().count(), named.count())
    }

    /// Whether it is a row of data, and so no header at all.
    fn has_numbers(&self) -> bool {
        self.headings.iter().any(|heading| number::read(heading).is_some())
    }

    fn shown_headings(&self) -> String {
        const SHOWN: usize = 20;
        let cut = |heading: &String| format!("\"{}\"", String::from_iter(heading.chars().take(40)));
        let shown = Vec::from_iter(self.headings.iter().take(SHOWN).map(cut)).join(", ");
        match self.headings.len().saturating_sub(SHOWN) {
            0 => printable(&shown),
            more => format!("{} and {more} more", printable(&shown)),
        }
    }

    fn lacking(&self) -> Vec<&'static str> {
        if self.kind == FileKind::Trace {
            return trace_header::lacking(&self.headings);
        }
        let energy =
            self.has(&Column::Energy) || self.has(&Column::Time) && self.has(&Column::Power);
        let profile = self.kind == FileKind::Profile;
        let essentials = [
            (profile || self.has(&Column::Workload), "workload"),
            (!profile || self.has(&Column::Phase), "phase"),
            (self.has(&Column::Clock(Knob::Gpu, ClockUnit::Hz)), "gpu_hz (or gpu_mhz)"),
            (!profile || self.has(&Column::Time), "time_s"),
            (energy, "energy_j (or time_s with power_w)"),
        ];
        essentials.into_iter().filter(|(found, _)| !found).map(|(_, name)| name).collect()
    }

    fn check_distinct(&self) -> Result<()> {
        for (at, column) in self.known() {
            if let Some((first, _)) = self.known().find(|&(i, other)| i < at && other == column) {
                bail!(
                    "line {}: columns {} and {} are both {column}; rename or delete one",
                    self.header_line,
                    first + 1,
                    at + 1
                );
            }
        }
        Ok(())
    }

    /// Everything below the header.
    pub fn records(&self) -> impl Iterator<Item = SheetRecord> {
        // Valid text in memory, with records of any length, cannot fail to parse.
        let all = records(self.table.as_bytes(), self.separator, self.header_line, usize::MAX);
        all.map_while(Result::ok).skip(1)
    }
}

fn check_limits(text: &str) -> Result<()> {
    for (index, line) in text.lines().enumerate() {
        ensure!(index < MAX_LINES, "it has more than the limit of {MAX_LINES} lines; split it");
        ensure!(
            line.len() <= MAX_LINE_BYTES,
            "line {} is longer than the limit of {} KiB; check that it is a CSV file",
            index + 1,
            MAX_LINE_BYTES >> 10
        );
    }
    Ok(())
}
