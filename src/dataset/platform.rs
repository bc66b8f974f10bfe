//! Keeps figures from different boards, power modes and rails apart.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use jetgov_core::measure::sum_rails;
use jetgov_core::types::Platform;
use jetgov_daemon::formats::Row;
use jetgov_daemon::formats::column::rail_label;
use jetgov_daemon::text::{counted, listed, printable};
use jetgov_daemon::words::Describe;

use super::Curve;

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
        (
            any(&|other| other.board != first.board),
            "boards, whose energies do not compare",
            "choose one with --board",
        ),
        (any(&|other| other.rails != first.rails), "rails, whose energies do not compare", &resum),
        (
            any(&|other| other.power_mode != first.power_mode),
            "power modes, and a tree holds for one",
            "choose one with --power-mode",
        ),
    ];
    let Some((_, what, remedy)) = differences.iter().find(|(differs, ..)| *differs) else {
        return Ok(first.clone());
    };
    let found = counts
        .iter()
        .map(|(one, &count)| format!("{} ({})", counted(count, "curve"), one.describe()));
    let unstated =
        any(&|one| one.board.is_none() || one.power_mode.is_none() || one.rails.is_empty());
    bail!(
        "the data mixes {what}: {}; {remedy}{}",
        listed(found),
        if unstated { ", or fill in the board, power_mode and rails columns" } else { "" }
    )
}

/// Makes each row's energy the sum of `rails`.
pub fn narrow_to_rails(rows: &mut [Row], rails: &[String]) -> Result<()> {
    let rails = rail_labels(&rails.join("+"));
    ensure!(!rails.is_empty(), "no rail was named; write them as VDD_GPU_SOC+VDD_CPU_CV");
    for row in rows.iter_mut().filter(|row| row.platform.rails != rails && row.marks.is_empty()) {
        let name = &row.workload;
        if let Some(lacking) = rails.iter().find(|rail| !row.rail_j.contains_key(*rail)) {
            let summed = Some(row.platform.rails.join("+")).filter(|rails| !rails.is_empty());
            match listed(BTreeSet::from_iter(row.rail_j.keys().cloned().chain(summed))).as_str() {
                "" => bail!("{name:?} has no energy by rail; leave out --rails"),
                had => bail!("{name:?} has no column rail_{lacking}_j; give --rails from {had}"),
            }
        }
        let energy_j = sum_rails(&rails, |rail| row.rail_j.get(rail).copied()).unwrap_or_default();
        ensure!(
            energy_j.0 > 0.0 && energy_j.0.is_finite(),
            "{name:?} has a row with no energy on {}; choose other rails, or delete it",
            rails.join("+")
        );
        row.energy_j = energy_j;
        row.platform.rails = rails.clone();
    }
    Ok(())
}
