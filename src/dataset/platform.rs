//! Keeps figures from different boards, power modes and rails apart.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, bail, ensure};

use super::column::rail_label;
use super::{Curve, Platform, Row, listed};
use crate::text::{counted, printable};
use crate::units::Joules;

impl Platform {
    /// What to call the baseline that leaves the clock alone.
    pub fn stock_name(&self) -> &'static str {
        let mode = self.power_mode.as_deref().unwrap_or("").to_ascii_uppercase();
        if mode.starts_with("MAXN") { "MAXN" } else { "stock governor" }
    }

    /// The same, within a sentence.
    pub fn stock_phrase(&self) -> &'static str {
        if self.stock_name() == "MAXN" { "MAXN (the stock governor)" } else { "the stock governor" }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let board = self.board.as_deref().unwrap_or("board not stated");
        let mode = self.power_mode.as_deref().unwrap_or("power mode not stated");
        let rails = if self.rails.is_empty() { "not stated".into() } else { self.rails.join("+") };
        f.write_str(&printable(&format!("{board}, {mode}, rails {rails}")))
    }
}

/// The labels in `A+B`, sorted.
pub fn rail_labels(joined: &str) -> Vec<String> {
    let mut labels: Vec<_> = joined.split(['+', ',', ';']).map(rail_label).collect();
    labels.retain(|label| !label.is_empty());
    labels.sort();
    labels.dedup();
    labels
}

/// The one platform that all `curves` were measured on.
pub fn single_platform(curves: &[Curve]) -> Result<Platform> {
    let mut counts: BTreeMap<&Platform, usize> = BTreeMap::new();
    for curve in curves {
        *counts.entry(&curve.platform).or_default() += 1;
    }
    let Some(&first) = counts.keys().next() else {
        bail!("the data holds no curve; measure one with `jetgov collect`");
    };
    let any = |differs: &dyn Fn(&Platform) -> bool| counts.keys().any(|other| differs(other));
    let fewest = counts
        .keys()
        .map(|one| &one.rails)
        .filter(|rails| !rails.is_empty())
        .min_by_key(|rails| rails.len());
    let resum = format!(
        "sum the same ones with --rails {}",
        fewest.map_or("A+B".into(), |rails| printable(&rails.join("+")))
    );
    let differences = [
        (any(&|other| other.board != first.board), "boards", "choose one with --board"),
        (
            any(&|other| other.power_mode != first.power_mode),
            "power modes",
            "choose one with --power-mode",
        ),
        (any(&|other| other.rails != first.rails), "rails", &resum),
    ];
    let Some((_, what, remedy)) = differences.iter().find(|(differs, ..)| *differs) else {
        return Ok(first.clone());
    };
    let found = counts.iter().map(|(one, &count)| format!("{} ({one})", counted(count, "curve")));
    let unstated =
        any(&|one| one.board.is_none() || one.power_mode.is_none() || one.rails.is_empty());
    bail!(
        "the data mixes {what}, whose energies do not compare: {}; {remedy}{}",
        listed(found),
        if unstated { ", or fill in the board, power_mode and rails columns" } else { "" }
    )
}

/// Makes each row's energy the sum of `rails`.
pub fn sum_rails(rows: &mut [Row], rails: &[String]) -> Result<()> {
    let rails = rail_labels(&rails.join("+"));
    ensure!(!rails.is_empty(), "no rail was named; write them as VDD_GPU_SOC+VDD_CPU_CV");
    for row in rows.iter_mut().filter(|row| row.platform.rails != rails && row.marks.is_empty()) {
        let name = &row.workload;
        if let Some(lacking) = rails.iter().find(|rail| !row.rail_j.contains_key(*rail)) {
            let summed = Some(row.platform.rails.join("+")).filter(|rails| !rails.is_empty());
            match listed(row.rail_j.keys().cloned().chain(summed)).as_str() {
                "" => bail!("{name:?} has no energy by rail; leave out --rails"),
                had => bail!("{name:?} has no column rail_{lacking}_j; give --rails from {had}"),
            }
        }
        let energy_j: Joules = rails.iter().map(|rail| row.rail_j[rail]).sum();
        ensure!(
            energy_j.0 > 0.0 && energy_j.0.is_finite(),
            "{name:?} has a row with no energy on {}; choose other rails, or delete it",
            rails.join("+")
        );
        (row.energy_j, row.platform.rails) = (energy_j, rails.clone());
    }
    Ok(())
}
