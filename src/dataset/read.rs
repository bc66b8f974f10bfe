//! Tells a dataset's rows from the other lines that people put among them.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use jetgov_core::types::Knob;
use jetgov_daemon::formats::{Column, Part, Row};
use jetgov_daemon::text::listed;

use super::FileKind;
use super::cell::is_missing;
use super::heading::squashed;
use super::record::SheetRecord;
use super::sheet::{Sheet, with_plain_newlines};
use super::value::RowReader;

/// A name, a clock and an energy.
const ESSENTIAL_CELLS: usize = 3;

#[derive(Debug, Default)]
pub struct Parsed {
    pub rows: Vec<Row>,
    /// A profile has one part for each row.
    pub parts: Vec<Part>,
    pub warnings: Vec<String>,
    /// The last line, if the writing of it was cut short.
    pub torn_line: Option<usize>,
}

pub fn parse(text: &str, kind: FileKind) -> Result<Parsed> {
    rows(&Sheet::find(&with_plain_newlines(text), kind)?)
}

pub fn rows(sheet: &Sheet) -> Result<Parsed> {
    let reader = RowReader::new(sheet);
    let mut parsed = Parsed { warnings: misspelt_headings(sheet), ..Parsed::default() };
    let mut skipped: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    let mut ragged = false;
    for record in sheet.records() {
        check_quotes(sheet, &record)?;
        let filled = record.filled();
        let comment = record.cell(0).starts_with('#');
        if filled == 0 || comment && filled < ESSENTIAL_CELLS || repeats_header(sheet, &record) {
            continue;
        }
        let short = record.cells.len() < sheet.columns.len();
        let reason = if comment {
            "commented out with #; write '# if that starts a name"
        } else if short && record.unterminated && !ragged {
            parsed.torn_line = Some(record.line);
            "cut short; measure it again, or end the line if it is whole"
        } else if is_remark(sheet, &record, filled) && !is_collected(sheet, &reader, &record) {
            "a note, units or a total, not a measurement"
        } else {
            check_width(sheet, &record)?;
            ragged |= short;
            match reader.row(&record)? {
                Some((part, row)) => {
                    parsed.parts.extend((sheet.kind == FileKind::Profile).then_some(part));
                    parsed.rows.push(row);
                    continue;
                }
                None => "no energy in column energy_j; fill it in or delete the row",
            }
        };
        skipped.entry(reason).or_default().push(record.line);
    }
    parsed.warnings.extend(skipped.into_iter().map(|(reason, lines)| {
        format!(
            "skipped line{} {}: {reason}",
            if lines.len() > 1 { "s" } else { "" },
            listed(lines)
        )
    }));
    Ok(parsed)
}

fn misspelt_headings(sheet: &Sheet) -> Vec<String> {
    let unknown = sheet.headings.iter().zip(&sheet.columns).filter(|(_, known)| known.is_none());
    let warning = |(heading, _): (&String, _)| {
        let meant = sheet.kind.resembling(heading).filter(|meant| !sheet.has(meant))?;
        Some(format!("ignored column {heading:?}; if it holds {meant}, name it so"))
    };
    unknown.filter_map(warning).collect()
}

/// Whether `record` is the header again, as when files are joined with `cat`.
pub fn repeats_header(sheet: &Sheet, record: &SheetRecord) -> bool {
    let same = |at: usize| record.cell(at).eq_ignore_ascii_case(&sheet.headings[at]);
    // Columns that were added to the file later are empty here.
    sheet.known().all(|(at, _)| same(at) || record.cell(at).is_empty())
        && sheet.known().any(|(at, _)| same(at))
}

/// A lone note, a line of units under the header, or a spreadsheet's total.
fn is_remark(sheet: &Sheet, record: &SheetRecord, filled: usize) -> bool {
    let label = record.cells.iter().map(squashed).find(|cell| !cell.is_empty()).unwrap_or_default();
    let mut clocks = sheet.known().filter(|(_, column)| matches!(column, Column::Clock(..)));
    let no_clock = clocks.all(|(at, _)| record.cell(at).is_empty());
    let no_digit = !record.cells.as_slice().contains(|c: char| c.is_ascii_digit());
    let units = record.line == sheet.header_line + 1 && no_digit;
    match label.as_str() {
        // A sum of clocks can pass for a clock.
        "total" | "totals" | "subtotal" | "grandtotal" => true,
        "sum" | "mean" | "average" => no_clock,
        _ => filled == 1 || units,
    }
}

/// Whether `record` is as `collect` writes one, whatever its name: it says where it was measured
/// and at which clock, which a spreadsheet's total does not.
fn is_collected(sheet: &Sheet, reader: &RowReader, record: &SheetRecord) -> bool {
    let any = |holds: &dyn Fn(usize, &Column, &str) -> bool| {
        sheet.known().any(|(at, column)| holds(at, column, record.cell(at)))
    };
    let has_place = any(&|_, column, cell| {
        matches!(column, Column::Board | Column::Rails)
            && cell.contains(char::is_alphabetic)
            && !is_missing(cell)
    });
    let has_clock = any(&|at, column, cell| match column {
        Column::Clock(Knob::Gpu, unit) => reader.clock(at, cell, Knob::Gpu, *unit).is_ok(),
        _ => false,
    });
    // A profile can have a total of its phases for each clock.
    let sums_phases = any(&|at, column, _| at == 0 && *column == Column::Phase);
    has_place && has_clock && !sums_phases
}

pub fn check_width(sheet: &Sheet, record: &SheetRecord) -> Result<()> {
    let width = sheet.columns.len();
    ensure!(
        (width..record.cells.len()).all(|at| record.cell(at).is_empty()),
        "line {} has {} cells but the header has {width}; put quotes around a cell that holds {:?}",
        record.line,
        record.cells.len(),
        sheet.separator
    );
    Ok(())
}

/// A quote that is never closed swallows the rows below it.
pub fn check_quotes(sheet: &Sheet, record: &SheetRecord) -> Result<()> {
    let like_a_row = |line: &str| line.split(sheet.separator).count() >= sheet.columns.len();
    let swallowing = record.cells.iter().position(|cell| cell.lines().skip(1).any(like_a_row));
    ensure!(
        swallowing.is_none(),
        "line {}, column {}: a quote opens and takes in the rows below; close or remove it",
        record.line,
        swallowing.unwrap_or(0) + 1
    );
    Ok(())
}
