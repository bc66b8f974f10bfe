//! A board's readings over time, and reading them from a CSV a row at a time.

use std::io::Read;

use anyhow::{Context, Result, anyhow, ensure};
use jetgov_core::measure::sum_rails;
use jetgov_core::types::{Hertz, Knob, Watts};
use jetgov_daemon::board::CARD_RAIL;
use jetgov_daemon::text::printable;

use super::cell::is_missing;
use super::number::{self, split_unit};
use super::read::{check_quotes, check_width, repeats_header};
use super::record::{self, SheetRecord};
use super::sheet::Sheet;
use super::trace_header::{self, Field, Unit};
use super::value::RowReader;
use super::{FileKind, Skipped, Stamp};

/// No board comes near this, so such a figure is in the wrong unit.
const MOST_W: f64 = 2000.0;
/// A resting rail can read a count or two below zero.
const LEAST_W: f64 = -1.0;
const LEAST_UNIX_TIME_S: f64 = 1e9;
const MOST_TIME_S: f64 = 1e10;
const MOST_ROW_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TraceRow {
    pub time_s: f64,
    /// The module's power.
    pub power_w: Option<Watts>,
    /// The rails' powers, in the order of their source's rails.
    pub rail_w: Vec<Option<Watts>>,
    pub gpu_hz: Option<Hertz>,
    pub load_pct: Option<f64>,
    pub temp_c: Option<f64>,
    /// Heat held the clock down.
    pub throttled: Option<bool>,
    /// The over-current events since boot.
    pub overcurrent_events: Option<u64>,
}

/// The header of a trace, and so how to read its rows.
pub struct TraceReader<'a> {
    sheet: Sheet<'a>,
    fields: Vec<Option<Field>>,
    pub rails: Vec<String>,
    /// The rails that make up module power, if they are known.
    pub module: Vec<String>,
}

impl<'a> TraceReader<'a> {
    /// `head` is the first whole lines of a file, with plain newlines. Its numbers settle the
    /// decimal mark.
    pub fn find(head: &'a str) -> Result<Self> {
        let sheet = Sheet::find(head, FileKind::Trace)?;
        let fields = trace_header::fields(&sheet.headings);
        let mut rails = Vec::from_iter(fields.iter().filter_map(|field| match field {
            Some(Field::Rail(label, _)) => Some(label.clone()),
            _ => None,
        }));
        let mut module = trace_header::module(&fields).unwrap_or_default();
        if rails.is_empty() && trace_header::is_nvidia_smi(&sheet.headings) {
            rails.push(CARD_RAIL.to_owned());
            module.clone_from(&rails);
        }
        Ok(Self { sheet, fields, rails, module })
    }

    /// Gives `take` each row of the head and of the `rest` of the file, and returns the warnings.
    pub fn read(
        &self,
        rest: impl Read,
        mut take: impl FnMut(TraceRow) -> Result<()>,
    ) -> Result<Vec<String>> {
        let sheet = &self.sheet;
        let reader = RowReader::new(sheet);
        let text = sheet.table.as_bytes().chain(rest);
        let (mut rows, mut skipped) = (0, Skipped::default());
        let (mut last_s, mut card) = (None, None);
        let time_at = self.position(|field| matches!(field, Field::Time(_))).unwrap_or(0);
        let records = record::records(text, sheet.separator, sheet.header_line, MOST_ROW_BYTES);
        for record in records.skip(1) {
            let record = record?;
            check_quotes(sheet, &record)?;
            let is_comment = record.cell(0).starts_with('#');
            if record.filled() == 0 || is_comment || repeats_header(sheet, &record) {
                continue;
            }
            let torn = record.unterminated && record.cells.len() < sheet.columns.len();
            let stamp = if torn { None } else { self.stamp(&reader, &record, time_at)? };
            let Some(stamp) = stamp else {
                skipped.add(record.line);
                continue;
            };
            check_width(sheet, &record)?;
            self.check_card(&record, &mut card)?;
            let time_s = *last_s.insert(stamp.seconds(last_s));
            take(TraceRow { time_s, ..self.row(&reader, &record)? })?;
            rows += 1;
        }
        let time = printable(&sheet.headings[time_at]);
        let skipped = skipped.warn_or_fail(
            rows,
            &format!("cut short, or no time in column {time}"),
            "give timestamps down to the second, or numbers under a heading with their unit, \
             such as time_s or time_ms",
        )?;
        Ok(skipped.into_iter().chain(self.power_warning()).collect())
    }

    fn position(&self, is_wanted: impl Fn(&Field) -> bool) -> Option<usize> {
        self.fields.iter().position(|field| field.as_ref().is_some_and(&is_wanted))
    }

    fn power_at(&self) -> Option<usize> {
        self.position(|field| matches!(field, Field::Power(_)))
    }

    fn power_warning(&self) -> Option<String> {
        let is_summed =
            |field: &Field| matches!(field, Field::Rail(label, _) if self.module.contains(label));
        let heading = &self.sheet.headings[self.power_at().or_else(|| self.position(is_summed))?];
        let caveat = if self.power_at().is_some() && trace_header::is_partial(heading) {
            "may not be the whole module's"
        } else if trace_header::is_average(heading) {
            "is an average and hides peaks; record the readings themselves too"
        } else {
            return None;
        };
        Some(format!("the power comes from column {heading:?}, which {caveat}"))
    }

    /// Gives None where the cell holds no time.
    fn stamp(&self, reader: &RowReader, record: &SheetRecord, at: usize) -> Result<Option<Stamp>> {
        let cell = record.cell(at);
        let is_number = number::read(split_unit(cell).0).is_some();
        match &self.fields[at] {
            Some(Field::Time(Some(unit))) if is_number => {
                let time_s = read_in_range(reader, at, cell, unit, 0.0, MOST_TIME_S);
                Ok(Some(Stamp::Seconds(
                    time_s.map_err(|fault| self.cell_error(record, at, fault))?,
                )))
            }
            // A bare number counts only if it is large enough to be a unix time.
            _ => Ok(Stamp::find(cell)
                .filter(|stamp| !is_number || stamp.seconds(None) >= LEAST_UNIX_TIME_S)),
        }
    }

    /// nvidia-smi writes a row for each card in turn, and their mean would pass for a power.
    fn check_card(&self, record: &SheetRecord, first: &mut Option<String>) -> Result<()> {
        let Some(at) = self.position(|field| *field == Field::Card) else { return Ok(()) };
        let card = record.cell(at);
        let first = first.get_or_insert_with(|| card.to_owned());
        ensure!(
            first == card,
            "line {}: it holds several cards ({} is {first:?} and {card:?}); keep the rows of \
             one, or record one with `nvidia-smi -i 0`",
            record.line,
            self.sheet.headings[at]
        );
        Ok(())
    }

    fn row(&self, reader: &RowReader, record: &SheetRecord) -> Result<TraceRow> {
        let mut row = TraceRow::default();
        for (at, field) in self.fields.iter().enumerate() {
            let Some(field) = field else { continue };
            let cell = record.cell(at);
            if matches!(field, Field::Rail(..)) {
                row.rail_w.push(None);
            }
            // nvidia-smi gives its reason in brackets, as in [N/A].
            let is_excuse = cell.starts_with('[') && !cell.contains(|c: char| c.is_ascii_digit());
            if !(is_missing(cell) || is_excuse || cell.eq_ignore_ascii_case("nan")) {
                row.fill(reader, at, field, cell)
                    .map_err(|fault| self.cell_error(record, at, fault))?;
            }
        }
        if self.power_at().is_none() {
            let place = |label: &str| self.rails.iter().position(|rail| rail == label);
            row.power_w = sum_rails(&self.module, |label| row.rail_w[place(label)?]);
        } else if self.module == [CARD_RAIL] {
            row.rail_w.push(row.power_w);
        }
        Ok(row)
    }

    fn cell_error(&self, record: &SheetRecord, at: usize, fault: anyhow::Error) -> anyhow::Error {
        let shown: String = record.cell(at).chars().take(40).collect();
        anyhow!("line {}, column {}: {shown:?} {fault}", record.line, self.sheet.headings[at])
    }
}

impl TraceRow {
    fn fill(&mut self, reader: &RowReader, at: usize, field: &Field, cell: &str) -> Result<()> {
        let plain = |cell: &str, name: &str, least: f64, most: f64| {
            read_in_range(reader, at, cell, &Unit { name: name.to_owned(), size: 1.0 }, least, most)
        };
        let watts =
            |unit| read_in_range(reader, at, cell, unit, LEAST_W, MOST_W).map(|w| w.max(0.0));
        match field {
            Field::Time(_) | Field::Card => {}
            Field::Power(unit) => self.power_w = Some(Watts(watts(unit)?)),
            Field::Rail(_, unit) => {
                *self.rail_w.last_mut().context("has no rail")? = Some(Watts(watts(unit)?));
            }
            Field::Temperature { is_jetgov_column } => {
                let read = plain(cell, "°C", -100.0, 300.0);
                self.temp_c = if *is_jetgov_column { Some(read?) } else { read.ok() };
            }
            // A sleeping GPU's clock can read 0.
            Field::Clock { .. } if cell == "0" => {}
            Field::Clock { unit, is_jetgov_column } => {
                let read = reader.clock(at, cell, Knob::Gpu, *unit);
                self.gpu_hz = if *is_jetgov_column { read? } else { read.ok().flatten() };
            }
            Field::Load => {
                self.load_pct = Some(plain(cell.trim_end_matches('%'), "%", 0.0, 100.0)?)
            }
            Field::Throttled => {
                self.throttled = Some(match cell.to_ascii_lowercase().as_str() {
                    "true" | "yes" => true,
                    "false" | "no" => false,
                    _ => plain(cell, "", 0.0, 1.0).map_err(|_| anyhow!("is not 0 or 1"))? > 0.0,
                });
            }
            Field::Overcurrent => self.overcurrent_events = Some(reader.count(at, cell)?),
        }
        Ok(())
    }
}

/// Reads a cell in `unit`, and converts it to watts or seconds. `least` and `most` are in those too.
fn read_in_range(
    reader: &RowReader,
    at: usize,
    cell: &str,
    unit: &Unit,
    least: f64,
    most: f64,
) -> Result<f64> {
    let count = reader.real(at, cell, &unit.name)?;
    // Dividing keeps 700 mW at exactly 0.7 W.
    let value = if unit.size < 1.0 { count / unit.size.recip().round() } else { count * unit.size };
    ensure!(
        (least..=most).contains(&value),
        "is not from {} to {}; check its unit",
        least / unit.size,
        most / unit.size
    );
    Ok(value)
}
