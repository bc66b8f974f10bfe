//! Finds the table in a CSV text: its separator, its header and its records.

use std::borrow::Cow;

use anyhow::{Result, bail, ensure};
use csv::StringRecord;
use jetgov_core::setting::Knob;
use jetgov_daemon::formats::{ClockUnit, Column};

use super::Kind;
use super::cell::trimmed;

const MAX_LINES: usize = 2_000_000;
const MAX_LINE_BYTES: usize = 64 << 10;
const MAX_COLUMNS: usize = 1_000;
const MAX_TITLE_LINES: usize = 100;

pub struct Sheet<'a> {
    /// From the header on.
    table: &'a str,
    pub kind: Kind,
    pub separator: char,
    pub header_line: usize,
    pub headings: Vec<String>,
    /// One for each heading; `None` is a column of the user's own.
    pub columns: Vec<Option<Column>>,
}

pub struct Record {
    pub line: usize,
    pub cells: StringRecord,
    /// The text ends inside this record, with no newline.
    pub unterminated: bool,
}

impl Record {
    /// Cells past the end of a short record are empty.
    pub fn cell(&self, index: usize) -> &str {
        self.cells.get(index).map_or("", trimmed)
    }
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
    pub fn find(text: &'a str, kind: Kind) -> Result<Self> {
        check_limits(text)?;
        let mut closest: Option<Self> = None;
        let mut offset = 0;
        for (index, line) in text.split_inclusive('\n').enumerate().take(MAX_TITLE_LINES + 1) {
            for separator in [',', ';', '\t', '|'].into_iter().filter(|&c| line.contains(c)) {
                let sheet = Self::starting(&text[offset..], kind, separator, index + 1)?;
                if sheet.lacking().is_empty() {
                    return sheet.check_distinct().map(|()| sheet);
                }
                if sheet.known().count() > closest.as_ref().map_or(0, |best| best.known().count()) {
                    closest = Some(sheet);
                }
            }
            offset += line.len();
        }
        match closest {
            Some(sheet) => bail!(
                "line {}: the header has no column {}; add or rename one",
                sheet.header_line,
                sheet.lacking().join(" and no column ")
            ),
            None => bail!(
                "no header was found; {} above its rows, with commas, semicolons or tabs between \
                 the cells",
                kind.needs()
            ),
        }
    }

    fn starting(table: &'a str, kind: Kind, separator: char, header_line: usize) -> Result<Self> {
        // A title's stray quote must not make each attempt read the whole file.
        let start = &table.as_bytes()[..table.len().min(MAX_LINE_BYTES)];
        let header = reader(start, separator).into_records().flatten().next().unwrap_or_default();
        ensure!(
            header.len() <= MAX_COLUMNS,
            "line {header_line} has more than the limit of {MAX_COLUMNS} columns; delete some"
        );
        let headings: Vec<_> = header.iter().map(|cell| trimmed(cell).to_owned()).collect();
        let columns = headings.iter().map(|heading| kind.column(heading)).collect();
        Ok(Self { table, kind, separator, header_line, headings, columns })
    }

    /// The columns that we know, each with its position.
    pub fn known(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.columns.iter().enumerate().filter_map(|(at, column)| Some((at, column.as_ref()?)))
    }

    pub fn has(&self, wanted: &Column) -> bool {
        self.known().any(|(_, column)| column.covers(wanted))
    }

    fn lacking(&self) -> Vec<&'static str> {
        if self.kind == Kind::Trace {
            let essentials = [(Column::Time, "time_s"), (Column::Power, "power_w")].into_iter();
            return essentials.filter(|(it, _)| !self.has(it)).map(|(_, name)| name).collect();
        }
        let energy =
            self.has(&Column::Energy) || self.has(&Column::Time) && self.has(&Column::Power);
        let profile = self.kind == Kind::Profile;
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
    pub fn records(&self) -> impl Iterator<Item = Record> {
        let bytes = self.table.as_bytes();
        let mut reader = reader(bytes, self.separator);
        let next = move || {
            let start = reader.position().clone();
            let mut cells = StringRecord::new();
            // Valid text in memory, with records of any length, cannot fail to parse.
            reader.read_record(&mut cells).ok().filter(|&found| found)?;
            let blank = bytes[start.byte() as usize..].iter().take_while(|&&b| b == b'\n').count();
            let line = self.header_line + start.line() as usize - 1 + blank;
            let at_end = reader.position().byte() as usize == bytes.len();
            Some(Record { line, cells, unterminated: at_end && !bytes.ends_with(b"\n") })
        };
        std::iter::from_fn(next).skip(1)
    }
}

fn reader(bytes: &[u8], separator: char) -> csv::Reader<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(separator as u8).has_headers(false).flexible(true).from_reader(bytes)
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
