//! The columns of a dataset, and their cells as jetgov writes them.

use std::fmt;

use jetgov_core::types::{Feature, Hertz, Knob};

use super::{Part, Row};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Column {
    Phase,
    Count,
    Workload,
    CommandId,
    Model,
    Task,
    Feature(Feature),
    Board,
    PowerMode,
    Rails,
    Clock(Knob, ClockUnit),
    Repeat,
    Time,
    Energy,
    Power,
    Steps,
    Tokens,
    Work,
    TimeWork,
    Marks,
    Rail(String),
    Temperature,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClockUnit {
    Hz,
    Mhz,
}

impl Column {
    /// The columns of a new file. A row torn inside its last cell still looks whole, so the last
    /// is one that nothing is learnt from.
    pub fn standard(rail_labels: &[String]) -> Vec<Self> {
        let mut columns = vec![Self::Workload, Self::Model, Self::Task];
        columns.extend(Feature::ALL.iter().copied().map(Self::Feature));
        columns.extend([Self::Board, Self::PowerMode, Self::Rails]);
        columns.extend([Self::Clock(Knob::Gpu, ClockUnit::Hz), Self::Repeat, Self::Time]);
        columns.extend([Self::Energy, Self::Steps, Self::Tokens, Self::Work]);
        columns.extend(rail_labels.iter().map(|label| Self::Rail(rail_label(label))));
        columns.extend([Self::Marks, Self::Temperature]);
        columns
    }

    /// Whether a file with this column needs no `other`.
    pub fn covers(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Clock(a, _), Self::Clock(b, _)) if a == b) || self == other
    }

    /// What `row` holds in this column; `None` is an empty cell.
    pub fn cell(&self, part: Option<&Part>, row: &Row) -> Option<String> {
        let text = |text: &Option<String>| text.as_deref().map(guarded);
        let joined = |parts: &[String]| (!parts.is_empty()).then(|| guarded(&parts.join("+")));
        let real = |value: Option<f64>| value.filter(|v| v.is_finite()).map(|v| v.to_string());
        let clock = |clock: Option<Hertz>, unit: &ClockUnit| match unit {
            ClockUnit::Hz => clock.map(|clock| clock.0.to_string()),
            ClockUnit::Mhz => real(clock.map(Hertz::mhz)),
        };
        match self {
            Self::Phase => Some(guarded(&part?.phase)),
            Self::Count => part?.count.map(|count| count.to_string()),
            Self::Workload => Some(guarded(&row.workload)),
            Self::CommandId => text(&row.command_id),
            Self::Model => text(&row.labels.model),
            Self::Task => text(&row.labels.task),
            Self::Feature(feature) => row.features.get(*feature).map(|value| value.to_string()),
            Self::Board => text(&row.platform.board),
            Self::PowerMode => text(&row.platform.power_mode),
            Self::Rails => joined(&row.platform.rails),
            Self::Clock(Knob::Gpu, unit) => {
                clock(row.setting.gpu_hz, unit).or_else(|| Some("auto".into()))
            }
            Self::Clock(Knob::Cpu, unit) => clock(row.setting.cpu_hz, unit),
            Self::Clock(Knob::Mem, unit) => clock(row.setting.mem_hz, unit),
            Self::Repeat => row.repeat.map(|repeat| repeat.to_string()),
            Self::Time => real(row.time_s),
            Self::Energy => Some(row.energy_j.0.to_string()),
            Self::Power => real(row.time_s.map(|time_s| row.energy_j.0 / time_s)),
            Self::Steps => row.steps.map(|steps| steps.to_string()),
            Self::Tokens => row.tokens.map(|tokens| tokens.to_string()),
            Self::Work => real(row.work),
            Self::TimeWork => real(row.time_work),
            Self::Marks => joined(&row.marks),
            Self::Rail(label) => {
                let rail = row.rail_j.iter().find(|(name, _)| rail_label(name) == *label);
                real(rail.map(|(_, energy)| energy.0))
            }
            Self::Temperature => real(row.temp_c),
        }
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Phase => "phase",
            Self::Count => "count",
            Self::Workload => "workload",
            Self::CommandId => "command_id",
            Self::Model => "model",
            Self::Task => "task",
            Self::Feature(feature) => feature.name(),
            Self::Board => "board",
            Self::PowerMode => "power_mode",
            Self::Rails => "rails",
            Self::Clock(Knob::Gpu, ClockUnit::Hz) => "gpu_hz",
            Self::Clock(Knob::Gpu, ClockUnit::Mhz) => "gpu_mhz",
            Self::Clock(Knob::Cpu, ClockUnit::Hz) => "cpu_hz",
            Self::Clock(Knob::Cpu, ClockUnit::Mhz) => "cpu_mhz",
            Self::Clock(Knob::Mem, ClockUnit::Hz) => "mem_hz",
            Self::Clock(Knob::Mem, ClockUnit::Mhz) => "mem_mhz",
            Self::Repeat => "repeat",
            Self::Time => "time_s",
            Self::Energy => "energy_j",
            Self::Power => "power_w",
            Self::Steps => "steps",
            Self::Tokens => "tokens",
            Self::Work => "work",
            Self::TimeWork => "time_work",
            Self::Marks => "marks",
            Self::Rail(label) => return write!(f, "rail_{label}_j"),
            Self::Temperature => "temp_c",
        })
    }
}

/// `text` as boards period a rail: VDD_GPU_SOC.
pub fn rail_label(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_uppercase()
}

/// A spreadsheet computes a cell that starts with one of the first four; `#` starts our comments.
fn needs_guard(text: &str) -> bool {
    text.starts_with(|c: char| "=+-@#'\"".contains(c) || c.is_whitespace())
}

/// `text`, behind an apostrophe if it would not stay text otherwise.
pub fn guarded(text: &str) -> String {
    if needs_guard(text) { format!("'{text}") } else { text.to_owned() }
}

pub fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| needs_guard(text)).unwrap_or(cell)
}
