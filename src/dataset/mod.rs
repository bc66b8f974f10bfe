//! Curves, profiles and traces, and their CSV.

mod append;
mod cell;
mod column;
mod curve;
mod group;
mod kind;
mod layout;
mod number;
mod platform;
mod profile;
mod read;
mod row;
mod sheet;
#[cfg(test)]
mod tests;
mod tidy;
mod trace;
mod value;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use append::Appender;
pub use curve::{Basis, Curve, Gain, Point};
pub use group::{Loaded, curves};
pub use kind::Kind;
pub use platform::{rail_labels, single_platform};
pub use profile::{Cost, Phase, Profile};
pub use row::{Part, Platform, Row};
pub use trace::{Trace, TraceRow};

use self::column::{ClockUnit, Column, Domain};
use self::layout::Layout;
use crate::files;
use crate::units::Setting;

const MAX_FILE_BYTES: u64 = 256 << 20;

/// Who measured the curves of [`shipped`].
pub const SHIPPED_CREDIT: &str = "Measured on an AGX Orin by Jurn-Gyu Park, Sanzhar Zholdybayev, \
    Aidar Amangeldi and co-authors (arXiv 2607.05933; attribution inferred), transcribed from \
    plotting scripts; one run a point, no times.";

/// The AGX Orin fine-tuning curves that are built into the binary.
pub fn shipped() -> Vec<Curve> {
    let parsed = read::parse(include_str!("../../datasets/orin-finetune.csv"), Kind::Dataset);
    curves(parsed.expect("the shipped dataset is valid").rows).curves
}

/// The rows of one file, marked ones included. [`load_where`] also tells which lines were skipped.
pub fn read_rows(path: &Path) -> Result<Vec<Row>> {
    Ok(read_file(path, Kind::Dataset)?.rows)
}

/// The curves of all `paths` whose platform is `wanted`, with their energy summed over `rails` if
/// given.
pub fn load_where(
    paths: &[PathBuf],
    rails: Option<&[String]>,
    mut wanted: impl FnMut(&Platform) -> bool,
) -> Result<Loaded> {
    let (mut rows, mut warnings) = (Vec::new(), Vec::new());
    for path in paths {
        let name = path.display();
        let mut parsed = read_file(path, Kind::Dataset)?;
        if parsed.rows.is_empty() {
            parsed.warnings.push("it has a header but no rows".into());
        }
        parsed.rows.retain(|row| wanted(&row.platform));
        if let Some(rails) = rails {
            platform::sum_rails(&mut parsed.rows, rails).with_context(|| name.to_string())?;
        }
        warnings.extend(parsed.warnings.iter().map(|warning| format!("{name}: {warning}")));
        rows.append(&mut parsed.rows);
    }
    let mut loaded = curves(rows);
    loaded.warnings.splice(..0, warnings);
    Ok(loaded)
}

/// Replaces `path` with a dataset of `rows`.
pub fn write_rows(path: &Path, rows: &[Row]) -> Result<()> {
    let rails = BTreeSet::from_iter(rows.iter().flat_map(|row| row.rail_j.keys().cloned()));
    let mut columns = Column::standard(&Vec::from_iter(rails));
    let is_gridded = rows.iter().any(|row| row.setting != Setting::gpu(row.setting.gpu_hz));
    let others = [Domain::Cpu, Domain::Mem].map(|of| Column::Clock(of, ClockUnit::Hz));
    columns.extend(others.into_iter().filter(|_| is_gridded));
    let (layout, mut text) = Layout::prepare(&Layout::header(&columns), Kind::Dataset, &[])?;
    text.extend(rows.iter().map(|row| layout.line(None, row)));
    files::write_whole(path, text.as_bytes())
}

fn read_file(path: &Path, kind: Kind) -> Result<read::Parsed> {
    let text = files::read_text(path, MAX_FILE_BYTES)?;
    read::parse(&text, kind).with_context(|| path.display().to_string())
}

/// The first few of `items`, and how many more there are.
pub fn listed<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 5;
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    let shown = crate::text::printable(&shown.join(", "));
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
