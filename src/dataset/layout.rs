//! How an existing file is laid out, and the text that continues it.

use anyhow::{Result, ensure};
use jetgov_daemon::formats::{Column, Part, Row};

use super::FileKind;
use super::read::{self, Parsed};
use super::sheet::{Sheet, with_plain_newlines};
use super::value::RowReader;

pub struct Layout {
    columns: Vec<Option<Column>>,
    newline: &'static str,
}

impl Layout {
    /// The start of a new file.
    pub fn header(columns: &[Column]) -> String {
        columns.iter().map(Column::to_string).collect::<Vec<_>>().join(",") + "\n"
    }

    /// The layout and rows of `text`, unless rows of ours would not fit in with them.
    pub fn of(text: &str, kind: FileKind) -> Result<(Self, Parsed)> {
        let plain = with_plain_newlines(text);
        let sheet = Sheet::find(&plain, kind)?;
        let parsed = read::rows(&sheet)?;
        // Mixed marks would change what a number such as 1.234 means.
        ensure!(
            sheet.separator == ',' && RowReader::new(&sheet).decimal_mark() != Some(','),
            "only files with commas between cells and points in numbers are continued; \
             save it so{}",
            if kind == FileKind::Dataset { ", or pass both files to `jetgov train`" } else { "" }
        );
        let continued = format!("{plain}\nrow\n");
        let takes_rows = Sheet::find(&continued, kind)?.records().count() > sheet.records().count();
        ensure!(
            takes_rows || parsed.torn_line.is_some(),
            "a quote in its last row is never closed, and would take in the new rows; close it"
        );
        let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
        Ok((Self { columns: sheet.columns, newline }, parsed))
    }

    /// `text` made ready for a row with the `needed` columns: widened if it lacks some, with a torn
    /// last line turned into a comment, and ending in a newline.
    pub fn prepare(text: &str, kind: FileKind, needed: &[Column]) -> Result<(Self, String)> {
        let (mut layout, parsed) = Self::of(text, kind)?;
        let added = layout.lacking(needed);
        if added.is_empty() && parsed.torn_line.is_none() {
            let end = if text.ends_with('\n') { "" } else { layout.newline };
            return Ok((layout, format!("{text}{end}")));
        }

        let plain = with_plain_newlines(text);
        let sheet = Sheet::find(&plain, kind)?;
        let lines: Vec<_> = plain.lines().collect();
        let mut ready = String::new();
        for title in &lines[..sheet.header_line - 1] {
            ready.extend([title, layout.newline]);
        }
        if sheet.header_line == 1 && text.starts_with('\u{feff}') {
            ready.push('\u{feff}');
        }
        let old_width = layout.columns.len();
        let headings = sheet.headings.iter().cloned().chain(added.iter().map(Column::to_string));
        let headings: Vec<_> = headings.collect();
        layout.columns.extend(added.into_iter().map(Some));
        ready += &layout.joined(headings.clone());
        for record in sheet.records() {
            let mut cells: Vec<_> = record.cells.iter().map(str::to_owned).collect();
            if parsed.torn_line == Some(record.line) {
                cells = vec![format!("# cut short: {}", lines[record.line - 1..].join(" "))];
            } else if cells.len() <= old_width || cells[old_width..].concat().trim().is_empty() {
                cells.resize(old_width, String::new());
            }
            cells.resize(cells.len().max(headings.len()), String::new());
            ready += &layout.joined(cells);
        }
        Ok((layout, ready))
    }

    pub fn lacking(&self, needed: &[Column]) -> Vec<Column> {
        let has = |wanted| self.columns.iter().flatten().any(|column| column.covers(wanted));
        needed.iter().filter(|wanted| !has(wanted)).cloned().collect()
    }

    pub fn line(&self, part: Option<&Part>, row: &Row) -> String {
        let cell = |column: &Option<Column>| column.as_ref()?.cell(part, row);
        self.joined(self.columns.iter().map(|column| cell(column).unwrap_or_default()).collect())
    }

    fn joined(&self, cells: Vec<String>) -> String {
        let mut writer = csv::Writer::from_writer(Vec::new());
        writer.write_record(cells).expect("writing to memory cannot fail");
        let bytes = writer.into_inner().expect("writing to memory cannot fail");
        format!("{}{}", String::from_utf8_lossy(&bytes[..bytes.len() - 1]), self.newline)
    }
}
