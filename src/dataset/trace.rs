//! A board's readings over time, and reading them back from their CSV.

use anyhow::{Result, anyhow, bail, ensure};
use jetgov_core::units::{Hertz, Watts};
use jetgov_daemon::formats::Column;
use jetgov_daemon::formats::column::rail_label;
use jetgov_daemon::text::listed;

use super::Kind;
use super::cell::is_missing;
use super::heading::squashed;
use super::number::{self, split_unit};
use super::read::{check_quotes, check_width, repeats_header};
use super::sheet::{Record, Sheet, with_plain_newlines};
use super::value::RowReader;

/// No board comes near this, so such a figure is in the wrong unit.
const MOST_W: f64 = 2000.0;
const MOST_TIME_S: f64 = 1e10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TraceRow {
    pub time_s: f64,
    /// Of the module.
    pub power_w: Option<Watts>,
    /// One for each of [`Trace::rails`].
    pub rail_w: Vec<Option<Watts>>,
    pub gpu_hz: Option<Hertz>,
    pub load_pct: Option<f64>,
    pub temp_c: Option<f64>,
    /// By heat.
    pub throttled: Option<bool>,
    /// Since boot.
    pub overcurrent_events: Option<u64>,
}

#[derive(Debug, Default)]
pub struct Trace {
    pub rails: Vec<String>,
    /// Each in order of time, by a clock of its own.
    pub recordings: Vec<Vec<TraceRow>>,
    pub warnings: Vec<String>,
}

/// What a column of a trace holds.
enum Field {
    Shared(Column),
    Rail(usize),
    Load,
    Throttled,
    Overcurrent,
}

impl Trace {
    pub fn parse(text: &str) -> Result<Self> {
        let text = with_plain_newlines(text);
        let sheet = Sheet::find(&text, Kind::Trace)?;
        let reader = RowReader::new(&sheet);
        let mut trace = Self::default();
        let fields = trace.fields(&sheet);
        let time_at = sheet.known().find(|(_, column)| **column == Column::Time);
        let time_at = time_at.map_or(0, |(at, _)| at);
        let mut moments = Vec::new();
        let mut skipped = Vec::new();
        for record in sheet.records() {
            check_quotes(&sheet, &record)?;
            let filled = record.cells.iter().filter(|c| c.contains(char::is_alphanumeric)).count();
            if filled == 0 || record.cell(0).starts_with('#') || repeats_header(&sheet, &record) {
                continue;
            }
            let torn = record.unterminated && record.cells.len() < sheet.columns.len();
            if torn || number::read(split_unit(record.cell(time_at)).0).is_none() {
                skipped.push(record.line);
                continue;
            }
            check_width(&sheet, &record)?;
            moments.push(trace.moment(&sheet, &reader, &fields, &record)?);
        }
        if !skipped.is_empty() {
            let lines = listed(skipped);
            trace.warnings.push(format!("skipped line {lines}: cut short, or no number in time_s"));
        }
        trace.recordings = recordings(moments)?;
        Ok(trace)
    }

    fn fields(&mut self, sheet: &Sheet) -> Vec<(usize, Field)> {
        let headings = sheet.headings.iter().zip(&sheet.columns).enumerate();
        let fields = headings.filter_map(|(at, (heading, column))| {
            let field = match (column, squashed(heading).as_str()) {
                (Some(column), _) => Field::Shared(column.clone()),
                (_, "loadpct") => Field::Load,
                (_, "throttled") => Field::Throttled,
                (_, "overcurrentevents") => Field::Overcurrent,
                _ => {
                    let words = rail_label(heading);
                    self.rails.push(words.strip_prefix("RAIL_")?.strip_suffix("_W")?.to_owned());
                    Field::Rail(self.rails.len() - 1)
                }
            };
            Some((at, field))
        });
        fields.collect()
    }

    fn moment(
        &self,
        sheet: &Sheet,
        reader: &RowReader,
        fields: &[(usize, Field)],
        record: &Record,
    ) -> Result<TraceRow> {
        let mut moment = TraceRow { rail_w: vec![None; self.rails.len()], ..TraceRow::default() };
        for (at, field) in fields {
            let cell = record.cell(*at);
            if !is_missing(cell) && !cell.eq_ignore_ascii_case("nan") {
                moment.fill(reader, *at, field, cell).map_err(|fault| {
                    let shown: String = cell.chars().take(40).collect();
                    anyhow!(
                        "line {}, column {}: {shown:?} {fault}",
                        record.line,
                        sheet.headings[*at]
                    )
                })?;
            }
        }
        Ok(moment)
    }
}

impl TraceRow {
    fn fill(&mut self, reader: &RowReader, at: usize, field: &Field, cell: &str) -> Result<()> {
        let within = |cell: &str, unit: &str, least: f64, most: f64| {
            let value = reader.real(at, cell, unit)?;
            ensure!(
                (least..=most).contains(&value),
                "is not from {least} to {most}; check its unit"
            );
            Ok(value)
        };
        let watts = || within(cell, "W", 0.0, MOST_W).map(Watts);
        match field {
            Field::Shared(Column::Time) => self.time_s = within(cell, "s", 0.0, MOST_TIME_S)?,
            Field::Shared(Column::Power) => self.power_w = Some(watts()?),
            Field::Shared(Column::Temperature) => {
                self.temp_c = Some(within(cell, "°C", -100.0, 300.0)?);
            }
            // A sleeping GPU's clock can read 0.
            Field::Shared(Column::Clock(..)) if cell == "0" => {}
            Field::Shared(Column::Clock(domain, unit)) => {
                self.gpu_hz = reader.clock(at, cell, *domain, *unit)?;
            }
            Field::Shared(_) => {}
            Field::Rail(index) => self.rail_w[*index] = Some(watts()?),
            Field::Load => {
                self.load_pct = Some(within(cell.trim_end_matches('%'), "%", 0.0, 100.0)?);
            }
            Field::Throttled => {
                self.throttled = Some(match cell.to_ascii_lowercase().as_str() {
                    "true" | "yes" => true,
                    "false" | "no" => false,
                    _ => within(cell, "", 0.0, 1.0).map_err(|_| anyhow!("is not 0 or 1"))? > 0.0,
                });
            }
            Field::Overcurrent => self.overcurrent_events = Some(reader.count(at, cell)?),
        }
        Ok(())
    }
}

/// Time starts again with each recording. Where it goes back otherwise, the rows were sorted by
/// another column.
fn recordings(mut moments: Vec<TraceRow>) -> Result<Vec<Vec<TraceRow>>> {
    let goes_back = |pair: &[TraceRow]| pair[1].time_s < pair[0].time_s && pair[1].time_s > 0.0;
    if moments.windows(2).any(goes_back) {
        moments.sort_by(|a, b| a.time_s.total_cmp(&b.time_s));
        if moments.windows(2).any(|pair| pair[0].time_s == pair[1].time_s) {
            bail!("its rows are out of order and some share a time; sort them by column utc");
        }
    }
    let mut recordings: Vec<Vec<TraceRow>> = Vec::new();
    for moment in moments {
        match recordings.last_mut().filter(|last| last[last.len() - 1].time_s <= moment.time_s) {
            Some(recording) => recording.push(moment),
            None => recordings.push(vec![moment]),
        }
    }
    Ok(recordings)
}
