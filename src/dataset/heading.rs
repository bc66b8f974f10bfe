//! The ways that people spell a dataset's columns.

use std::sync::LazyLock;

use jetgov_core::types;
use jetgov_core::types::Knob;
use jetgov_daemon::formats::column::rail_label;
use jetgov_daemon::formats::{ClockUnit, Column};

/// Every column of a dataset but the rails', under its [`squashed`] name.
static KNOWN: LazyLock<Vec<(String, Column)>> = LazyLock::new(|| {
    let mut columns = Column::standard(&[]);
    columns.extend([Column::Power, Column::TimeWork, Column::Clock(Knob::Gpu, ClockUnit::Mhz)]);
    columns.push(Column::CommandId);
    for domain in [Knob::Cpu, Knob::Mem] {
        columns.extend([ClockUnit::Hz, ClockUnit::Mhz].map(|unit| Column::Clock(domain, unit)));
    }
    columns.into_iter().map(|column| (squashed(&column.to_string()), column)).collect()
});

/// The column that a header cell names, in any case and with any punctuation.
pub fn named(heading: &str) -> Option<Column> {
    let name = squashed(heading);
    let known = KNOWN.iter().find(|(known, _)| *known == name);
    known.map(|(_, column)| column.clone()).or_else(|| {
        let words = rail_label(heading);
        Some(Column::Rail(words.strip_prefix("RAIL_")?.strip_suffix("_J")?.to_owned()))
    })
}

/// The column that an unknown header cell is a slip of the pen, or a unit, away from.
pub fn resembling(heading: &str) -> Option<Column> {
    let name = squashed(heading);
    let close = |known: &str| strsim::osa_distance(known, &name) <= 1 + known.len() / 9;
    let plausible = (4..32).contains(&name.len());
    KNOWN.iter().find(|(known, _)| plausible && close(known)).map(|(_, column)| column.clone())
}

pub fn is_numeric(column: &Column) -> bool {
    use Column::*;
    !matches!(
        column,
        Phase | Workload | CommandId | Model | Task | Board | PowerMode | Rails | Marks
    ) && !matches!(column, Feature(types::Feature::Architecture | types::Feature::Precision))
}

/// `text` in lower case, with nothing but its letters and digits.
pub fn squashed(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
