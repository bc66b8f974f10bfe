//! Turns the cells of one record into a row.

use std::cell::OnceCell;

use anyhow::{Result, anyhow, bail};
use jetgov_core::types::{Feature, Hertz, Joules, Knob};
use jetgov_daemon::formats::column::unguarded;
use jetgov_daemon::formats::{ClockUnit, Column, Part, Row};
use jetgov_daemon::words::Describe;

use super::cell::is_missing;
use super::number::{self, DecimalMarks, Interpretation};
use super::platform::rail_labels;
use super::record::SheetRecord;
use super::sheet::Sheet;
use super::{FileKind, heading};

/// No measurement comes near these, and within them no sum or ratio overflows.
const MEASURABLE: std::ops::RangeInclusive<f64> = 1e-15..=1e15;

pub struct RowReader<'a> {
    sheet: &'a Sheet<'a>,
    /// The decimal marks of each column, and of the whole file. They are gathered only if a cell is
    /// ambiguous.
    evidence: OnceCell<(Vec<DecimalMarks>, DecimalMarks)>,
}

/// A row, and what is settled only once all of its cells are read.
#[derive(Default)]
struct Draft {
    part: Part,
    row: Row,
    /// The row's clock for each [`Knob`], where `Some(None)` stands for `auto`.
    clocks: [Option<Option<Hertz>>; 3],
    energy_j: Option<f64>,
    power_w: Option<f64>,
}

impl<'a> RowReader<'a> {
    pub fn new(sheet: &'a Sheet<'a>) -> Self {
        Self { sheet, evidence: OnceCell::new() }
    }

    /// Gives `None` where the energy was left blank.
    pub fn row(&self, record: &SheetRecord) -> Result<Option<(Part, Row)>> {
        let line = record.line;
        let mut draft = Draft::default();
        for (at, column) in self.sheet.known() {
            let cell = record.cell(at);
            if !is_unknown(column, cell) {
                self.fill(&mut draft, at, column, cell).map_err(|fault| {
                    let shown: String = cell.chars().take(40).collect();
                    anyhow!("line {line}, column {column}: {shown:?} {fault}")
                })?;
            }
        }
        let Draft { part, mut row, clocks: [gpu, cpu, mem], energy_j, power_w } = draft;
        let from_power = power_w.zip(row.time_s).map(|(power_w, time_s)| power_w * time_s);
        let Some(energy_j) = energy_j.or(from_power) else { return Ok(None) };
        let Some(gpu) = gpu else {
            bail!("line {line}, column gpu_hz: no clock; give one, or auto for the stock governor");
        };
        if self.sheet.kind == FileKind::Profile && row.time_s.is_none() {
            bail!("line {line}, column time_s: no time; fill it in or delete the row");
        }
        row.energy_j = Joules(energy_j);
        (row.setting.gpu_hz, row.setting.cpu_hz, row.setting.mem_hz) =
            (gpu, cpu.flatten(), mem.flatten());
        Ok(Some((part, row)))
    }

    fn fill(&self, draft: &mut Draft, at: usize, column: &Column, cell: &str) -> Result<()> {
        let row = &mut draft.row;
        let text = || unguarded(cell).to_owned();
        match column {
            name if cell.is_empty() && *name == self.sheet.kind.name_column() => {
                bail!("is empty; name the {name} in each row")
            }
            Column::Phase => draft.part.phase = text(),
            Column::Count => match self.count(at, cell)? {
                0 => bail!("is not above zero; delete the rows of a phase that never runs"),
                count => draft.part.count = Some(count),
            },
            Column::Workload => row.workload = text(),
            Column::CommandId => row.command_id = Some(text()),
            Column::Model => row.labels.model = Some(text()),
            Column::Task => row.labels.task = Some(text()),
            Column::Board => row.platform.board = Some(text()),
            Column::PowerMode => row.platform.power_mode = Some(text()),
            Column::Rails => row.platform.rails = rail_labels(cell),
            Column::Marks => row.marks = text().split('+').map(|m| m.trim().to_owned()).collect(),
            Column::Feature(feature @ (Feature::Architecture | Feature::Precision)) => {
                let advice = |error: String| error.rsplit(';').next().unwrap_or("").to_owned();
                row.features
                    .set(*feature, cell)
                    .map_err(|e| anyhow!("is unknown;{}", advice(e.describe())))?;
            }
            Column::Feature(feature) => {
                let count = self.count(at, cell)?.to_string();
                let set = row.features.set(*feature, &count);
                set.map_err(|_| anyhow!("is not above zero; leave it empty if it is unknown"))?;
            }
            Column::Clock(domain, unit) => {
                let clock = self.clock(at, cell, *domain, *unit)?;
                let slot = &mut draft.clocks[*domain as usize];
                *slot = Some(slot.map_or(Ok(clock), |earlier| agreed(earlier, clock, *unit))?);
            }
            Column::Repeat => row.repeat = u32::try_from(self.count(at, cell)?).ok(),
            // A job that reports no tokens has none, which is not a count to divide by.
            Column::Steps => row.steps = Some(self.count(at, cell)?).filter(|&count| count > 0),
            Column::Tokens => row.tokens = Some(self.count(at, cell)?).filter(|&count| count > 0),
            Column::Work => row.work = self.work(at, cell)?,
            Column::TimeWork => row.time_work = self.work(at, cell)?,
            Column::Time => row.time_s = Some(self.positive(at, cell, "s")?),
            Column::Energy => draft.energy_j = Some(self.positive(at, cell, "J")?),
            Column::Power => draft.power_w = Some(self.positive(at, cell, "W")?),
            Column::Temperature => row.temp_c = Some(self.real(at, cell, "°C")?),
            Column::Rail(label) => {
                row.rail_j.insert(label.clone(), Joules(self.real(at, cell, "J")?));
            }
        }
        Ok(())
    }

    pub fn clock(&self, at: usize, cell: &str, of: Knob, unit: ClockUnit) -> Result<Option<Hertz>> {
        if cell.eq_ignore_ascii_case("auto") {
            return Ok(None);
        }
        let (digits, suffix) = number::split_unit(cell);
        let scale = match (suffix.to_ascii_lowercase().as_str(), unit) {
            ("", ClockUnit::Hz) | ("hz", _) => 1.0,
            ("", ClockUnit::Mhz) | ("mhz", _) => 1e6,
            ("khz", _) => 1e3,
            ("ghz", _) => 1e9,
            _ => bail!("is not a clock; write a number, or auto for the stock governor"),
        };
        let clock = |value: f64| Hertz((value * scale).round() as u64);
        // Narrower than `Hertz::PLAUSIBLE`, so that kHz and GHz cannot pass for Hz and MHz.
        let plausible = |value| (10e6..10e9).contains(&(value * scale));
        let value = self.number(at, digits, plausible)?;
        if of == Knob::Gpu && (4e9..10e9).contains(&(value * scale)) {
            bail!("is faster than any GPU; check for a zero too many")
        } else if plausible(value) {
            Ok(Some(clock(value)))
        } else if scale == 1.0 && plausible(value * 1e6) {
            let in_mhz = Column::Clock(of, ClockUnit::Mhz);
            bail!("looks like MHz in a Hz column; give Hz, or name the column {in_mhz}")
        } else {
            bail!("is not between 10 MHz and 10 GHz; check the column's unit")
        }
    }

    pub fn count(&self, at: usize, cell: &str) -> Result<u64> {
        let (digits, suffix) = number::split_unit(cell);
        let scale = match suffix.to_ascii_lowercase().as_str() {
            "" => 1.0,
            "k" => 1e3,
            "m" | "million" => 1e6,
            "b" | "g" | "billion" => 1e9,
            _ => bail!("is not a count; write it as 128 or 110M, or leave it empty"),
        };
        let whole = |value: f64| (value * scale - (value * scale).round()).abs() < 1e-4;
        let value = self.number(at, digits, whole)?;
        if !whole(value) || !(0.0..=1e15).contains(&(value * scale)) {
            bail!("is not a whole count; write it as 128 or 110M");
        }
        Ok((value * scale).round() as u64)
    }

    fn work(&self, at: usize, cell: &str) -> Result<Option<f64>> {
        let is_none = self.real(at, cell, "work")? == 0.0;
        (!is_none).then(|| self.positive(at, cell, "work")).transpose()
    }

    fn positive(&self, at: usize, cell: &str, unit: &str) -> Result<f64> {
        match self.real(at, cell, unit)? {
            value if MEASURABLE.contains(&value) => Ok(value),
            ..=0.0 => bail!("is not above zero; measure it again or delete the row"),
            _ => bail!("is beyond any measurement; check the column's unit"),
        }
    }

    pub fn real(&self, at: usize, cell: &str, unit: &str) -> Result<f64> {
        let (digits, suffix) = number::split_unit(cell);
        if !digits.is_empty() && !suffix.is_empty() && !suffix.eq_ignore_ascii_case(unit) {
            bail!("is not a number of {unit}; convert it");
        }
        self.number(at, digits, |_| true)
    }

    /// Of two readings, takes the only `possible` one, else the one that the file's other numbers
    /// support.
    fn number(&self, at: usize, digits: &str, possible: impl Fn(f64) -> bool) -> Result<f64> {
        let (mark, decimal, grouped) = match number::read(digits) {
            None => bail!("is not a number; correct it, or empty the cell if it is unknown"),
            Some(Interpretation::Certain(value, _)) => return Ok(value),
            Some(Interpretation::Either { mark, decimal, grouped }) => (mark, decimal, grouped),
        };
        if possible(decimal) != possible(grouped) {
            return Ok(if possible(decimal) { decimal } else { grouped });
        }
        let (columns, file) = self.evidence.get_or_init(|| self.gather_evidence());
        let plain_csv = self.sheet.separator == ',' && mark == '.';
        match columns[at].decimal_mark().or(file.decimal_mark()).or(plain_csv.then_some('.')) {
            Some(decimal_mark) => Ok(if decimal_mark == mark { decimal } else { grouped }),
            None => bail!(
                "could be {decimal} or {grouped}, and no other number settles it; \
                 write {digits}0 for the first or {grouped}{mark}0 for the second"
            ),
        }
    }

    /// The decimal mark of the whole file, if its numbers prove one.
    pub fn decimal_mark(&self) -> Option<char> {
        self.gather_evidence().1.decimal_mark()
    }

    fn gather_evidence(&self) -> (Vec<DecimalMarks>, DecimalMarks) {
        let mut columns = vec![DecimalMarks::default(); self.sheet.columns.len()];
        for record in self.sheet.records() {
            for (at, _) in self.sheet.known().filter(|(_, column)| heading::is_numeric(column)) {
                columns[at].add(record.cell(at));
            }
        }
        let file = columns.iter().copied().fold(DecimalMarks::default(), DecimalMarks::and);
        (columns, file)
    }
}

/// NaN is how pandas writes a gap, but in a measurement it is a fault, to be named.
fn is_unknown(column: &Column, cell: &str) -> bool {
    use Column::*;
    let says = |word: &str| cell.eq_ignore_ascii_case(word);
    match column {
        Workload | Phase => false,
        Clock(Knob::Gpu, _) | Time | Energy | Power => is_missing(cell),
        Feature(_) => is_missing(cell) || says("nan") || says("unknown"),
        _ => is_missing(cell) || says("nan"),
    }
}

/// The clock of a row that gives it both in Hz and in MHz; `later` was in `unit`.
fn agreed(earlier: Option<Hertz>, later: Option<Hertz>, unit: ClockUnit) -> Result<Option<Hertz>> {
    if earlier != later && !earlier.zip(later).is_some_and(|(a, b)| a.means(b)) {
        bail!("differs from the same clock in another column; correct one, or delete a column");
    }
    Ok(if unit == ClockUnit::Hz { later } else { earlier })
}
