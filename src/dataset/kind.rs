//! The kinds of CSV file, which differ in a few columns and share the rest.

use jetgov_core::types::Knob;
use jetgov_daemon::formats::{ClockUnit, Column};

use super::heading::{self, squashed};
use super::trace_header;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// A row for each workload and setting.
    Dataset,
    /// A row for each phase of one step, and setting.
    Profile,
    /// A row for each reading of the sensors.
    Trace,
}

impl FileKind {
    /// The column that says what a row measured.
    pub fn name_column(self) -> Column {
        match self {
            Self::Dataset => Column::Workload,
            Self::Profile => Column::Phase,
            Self::Trace => Column::Time,
        }
    }

    pub fn needs(self) -> &'static str {
        match self {
            Self::Dataset => "a dataset needs a line such as workload,gpu_hz,energy_j",
            Self::Profile => "a profile needs a line such as phase,gpu_hz,time_s,energy_j",
            Self::Trace => "unless it is a tegrastats log, it needs a line such as time_s,power_w",
        }
    }

    /// One for each of `headings`; `None` is a column of the user's own.
    pub fn columns(self, headings: &[String]) -> Vec<Option<Column>> {
        if self == Self::Trace {
            trace_header::fields(headings).into_iter().map(|field| field?.column()).collect()
        } else {
            headings.iter().map(|heading| self.column(heading)).collect()
        }
    }

    /// Does what [`heading::named`] does, for this kind of file. In a dataset, `phase` and `count`
    /// stay the user's own.
    fn column(self, heading: &str) -> Option<Column> {
        match (self, squashed(heading).as_str()) {
            (Self::Profile, "phase" | "kernel") => Some(Column::Phase),
            (Self::Profile, "count" | "repeats" | "repeatcount") => Some(Column::Count),
            (Self::Profile, "work" | "timework") => None,
            _ => heading::named(heading),
        }
    }

    /// Does what [`heading::resembling`] does, for this kind of file.
    pub fn resembling(self, heading: &str) -> Option<Column> {
        let name = squashed(heading);
        let counts = ["count", "calls"].iter().any(|word| strsim::osa_distance(word, &name) <= 1);
        heading::resembling(heading).or((self == Self::Profile && counts).then_some(Column::Count))
    }

    /// Does what [`Column::standard`] does, for this kind of file.
    pub fn standard(self, rail_labels: &[String]) -> Vec<Column> {
        let mut columns = Column::standard(rail_labels);
        if self == Self::Profile {
            let clock = Column::Clock(Knob::Gpu, ClockUnit::Hz);
            let at = columns.iter().position(|column| *column == clock).unwrap_or(0);
            columns.insert(at, Column::Phase);
            columns.retain(|column| *column != Column::Work);
        }
        columns
    }
}
