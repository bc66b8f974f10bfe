//! Gathers a profile's rows into the phases of one step.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use jetgov_core::types::{Cost, Joules, Platform, Setting};
use jetgov_daemon::formats::{Part, Row};
use jetgov_daemon::text::listed;

use super::group::marks_warning;
use super::{FileKind, read_file, tidy};

#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub platform: Platform,
    /// The phases, in the order in which they run. There is at least one.
    pub phases: Vec<Phase>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Phase {
    pub name: String,
    /// How often it runs in a row.
    pub count: u64,
    /// The cost of all those runs together. There is at least one setting, and each pins the GPU's
    /// clock.
    pub costs: BTreeMap<Setting, Cost>,
}

/// The lines of one phase.
#[derive(Default)]
struct Gathered<'a> {
    name: &'a str,
    counts: BTreeSet<u64>,
    rows: Vec<&'a Row>,
}

impl Profile {
    /// The profile in `path`, and warnings about what was left out of it.
    pub fn load(path: &Path) -> Result<(Self, Vec<String>)> {
        let name = path.display();
        let mut parsed = read_file(path, FileKind::Profile)?;
        let profile = Self::of(parsed.parts, parsed.rows, &mut parsed.warnings)
            .with_context(|| name.to_string())?;
        Ok((profile, parsed.warnings.iter().map(|warning| format!("{name}: {warning}")).collect()))
    }

    fn of(mut parts: Vec<Part>, mut rows: Vec<Row>, warnings: &mut Vec<String>) -> Result<Self> {
        ensure!(
            !rows.is_empty(),
            "it has no row with a time and an energy; add one for each phase and clock"
        );
        tidy::tidy(&mut rows);
        tidy::unify_case(&mut parts, |part| Some(&mut part.phase));
        check_one_step(&rows)?;
        warnings.extend(marks_warning(&rows));
        if rows.iter().any(|row| row.setting.gpu_hz.is_none()) {
            warnings
                .push("left out the rows at gpu_hz auto, since a schedule pins the clock".into());
        }
        let by_phase = by_phase(&parts, &rows);
        check_repeat(&by_phase)?;
        let phases = by_phase.iter().map(Phase::of).collect::<Result<_>>()?;
        Ok(Self { platform: rows[0].platform.clone(), phases })
    }
}

impl Phase {
    fn of(Gathered { name, counts, rows }: &Gathered) -> Result<Self> {
        ensure!(
            counts.len() <= 1,
            "phase {name:?} has the counts {}; give it one, or give each place in the step where \
             it runs a name of its own",
            listed(counts)
        );
        let count = counts.first().copied().unwrap_or(1);
        let mut measured: BTreeMap<Setting, Vec<&Row>> = BTreeMap::new();
        for row in rows.iter().filter(|row| row.marks.is_empty() && row.setting.gpu_hz.is_some()) {
            measured.entry(Setting { cpu_hz: None, ..row.setting }).or_default().push(row);
        }
        ensure!(
            !measured.is_empty(),
            "phase {name:?} has no unmarked row at a pinned clock; measure it again"
        );
        let cost = |rows: Vec<&Row>| {
            let share = count as f64 / rows.len() as f64;
            Cost {
                time_s: share * rows.iter().filter_map(|row| row.time_s).sum::<f64>(),
                energy_j: Joules(share * rows.iter().map(|row| row.energy_j.0).sum::<f64>()),
            }
        };
        let costs = measured.into_iter().map(|(setting, rows)| (setting, cost(rows))).collect();
        Ok(Self { name: name.to_string(), count, costs })
    }
}

/// Groups the rows by phase, in order of first appearance.
fn by_phase<'a>(parts: &'a [Part], rows: &'a [Row]) -> Vec<Gathered<'a>> {
    let mut places = HashMap::new();
    let mut phases = Vec::new();
    for (part, row) in parts.iter().zip(rows) {
        let place = *places.entry(&part.phase).or_insert_with(|| {
            phases.push(Gathered { name: &part.phase, ..Gathered::default() });
            phases.len() - 1
        });
        phases[place].counts.extend(part.count);
        phases[place].rows.push(row);
    }
    phases
}

/// Rows of one phase and setting are averaged, so nothing else may tell them apart.
fn check_one_step(rows: &[Row]) -> Result<()> {
    let first = &rows[0];
    for row in rows {
        let differing = [
            (row.workload != first.workload, "workload"),
            (row.features != first.features, "features, such as batch_size"),
            (row.platform != first.platform, "board, power mode or rails"),
            (row.setting.cpu_hz != first.setting.cpu_hz, "CPU clock"),
        ];
        if let Some((_, what)) = differing.iter().find(|(differs, _)| *differs) {
            bail!(
                "its rows differ in {what}, but a profile is of one step; give each its own file"
            );
        }
    }
    Ok(())
}

/// `repeat` numbers the rounds of measuring, as in a dataset, but is easily taken for `count`.
fn check_repeat(phases: &[Gathered]) -> Result<()> {
    let one_round = phases.iter().flat_map(|phase| &phase.rows).all(|row| row.repeat <= Some(1));
    let steady = phases.iter().all(|Gathered { rows, .. }| {
        rows.iter().filter_map(|row| row.repeat).collect::<BTreeSet<_>>().len() <= 1
    });
    ensure!(
        !steady || one_round || phases.iter().any(|phase| !phase.counts.is_empty()),
        "column repeat numbers the rounds of measuring, but here it has one value a phase; name it \
         count if it says how often a phase runs in a step, or else delete it"
    );
    Ok(())
}
