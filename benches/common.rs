//! What several benchmarks need.
#![allow(dead_code, reason = "each of them uses a part")]

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};

/// The series of power while an AGX Orin trains.
pub fn wanders(path: &Path) -> Result<Vec<Vec<f64>>> {
    let mut series: BTreeMap<String, Vec<f64>> = BTreeMap::new();
    let mut reader = csv::Reader::from_path(path).with_context(|| path.display().to_string())?;
    for row in reader.deserialize() {
        let (name, _window, relative): (String, u64, f64) = row?;
        if name.contains("train power") {
            series.entry(name).or_default().push(relative);
        }
    }
    Ok(series.into_values().collect())
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let values = Vec::from_iter(values);
    values.iter().sum::<f64>() / values.len() as f64
}

pub fn percentile(values: impl IntoIterator<Item = f64>, pct: f64) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    let rank = (pct / 100.0 * values.len() as f64).ceil() as usize;
    values.get(rank.max(1) - 1).copied().unwrap_or(f64::NAN)
}

pub fn share(answers: impl IntoIterator<Item = bool>) -> String {
    format!("{:.1}%", 100.0 * mean(answers.into_iter().map(f64::from)))
}
