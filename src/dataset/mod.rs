//! Curves, profiles and traces, and their CSV.

mod append;
mod cell;
mod curve;
mod group;
mod heading;
mod kind;
mod layout;
mod number;
mod platform;
mod profile;
mod read;
mod record;
mod repeats;
mod sheet;
mod skipped;
mod stamp;
#[cfg(test)]
mod tests;
mod tidy;
mod times;
mod trace;
mod trace_header;
mod value;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
pub use append::Appender;
pub use cell::unpadded;
pub use curve::{Curve, Measured, Point, WorkUnit};
pub use group::{Loaded, curves};
use jetgov_core::types::Platform;
use jetgov_daemon::files;
use jetgov_daemon::formats::Row;
pub use kind::FileKind;
pub use platform::{rail_labels, single_platform};
pub use profile::{Phase, Profile};
pub use repeats::unit_energy;
pub use skipped::Skipped;
pub use stamp::Stamp;
pub use trace::{TraceReader, TraceRow};

const MAX_FILE_BYTES: u64 = 256 << 20;

/// Who measured the curves of [`shipped`].
pub const SHIPPED_CREDIT: &str = "Measured on an AGX Orin by Jurn-Gyu Park, Sanzhar Zholdybayev, \
    Aidar Amangeldi and co-authors (arXiv 2607.05933; attribution inferred), transcribed from \
    plotting scripts; one run a point, no times.";

/// The AGX Orin fine-tuning curves that are built into the binary.
pub fn shipped() -> Vec<Curve> {
    let parsed = read::parse(include_str!("../../datasets/orin-finetune.csv"), FileKind::Dataset);
    curves(parsed.expect("the shipped dataset is valid").rows).curves
}

/// The rows of one file, marked ones included. [`load_where`] also tells which lines were skipped.
pub fn read_rows(path: &Path) -> Result<Vec<Row>> {
    Ok(read_file(path, FileKind::Dataset)?.rows)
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
        let mut parsed = read_file(path, FileKind::Dataset)?;
        if parsed.rows.is_empty() {
            parsed.warnings.push("it has a header but no rows".into());
        }
        parsed.rows.retain(|row| wanted(&row.platform));
        if let Some(rails) = rails {
            platform::narrow_to_rails(&mut parsed.rows, rails).with_context(|| name.to_string())?;
        }
        warnings.extend(parsed.warnings.iter().map(|warning| format!("{name}: {warning}")));
        rows.append(&mut parsed.rows);
    }
    let mut loaded = curves(rows);
    loaded.warnings.splice(..0, warnings);
    Ok(loaded)
}

fn read_file(path: &Path, kind: FileKind) -> Result<read::Parsed> {
    let text = files::read_text(path, MAX_FILE_BYTES)?;
    read::parse(&text, kind).with_context(|| path.display().to_string())
}
