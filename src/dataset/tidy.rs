//! Gives one spelling to names and clocks that people write in several.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jetgov_core::types::Hertz;
use jetgov_daemon::formats::Row;

use super::heading::squashed;

/// GPU steps in MHz, by a part of the board's name.
const TABLES: [(&str, &[f64]); 2] = [
    ("orin", &[306., 408., 510., 612., 624.75, 714., 816., 918., 1020., 1122., 1224., 1300.5]),
    (
        "agxxavier",
        &[
            114.75, 216.75, 318.75, 420.75, 522.75, 624.75, 675.75, 828.75, 905.25, 1032.75,
            1198.5, 1236.75, 1338.75, 1377.,
        ],
    ),
];

pub fn tidy(rows: &mut [Row]) {
    unify_case(rows, |row| Some(&mut row.workload));
    unify_case(rows, |row| row.labels.model.as_mut());
    unify_case(rows, |row| row.platform.board.as_mut());
    unify_case(rows, |row| row.platform.power_mode.as_mut());
    let mut by_board: BTreeMap<&Option<String>, Vec<&mut Hertz>> = BTreeMap::new();
    for Row { platform, setting, .. } in rows {
        platform.rails.sort();
        by_board.entry(&platform.board).or_default().extend(setting.gpu_hz.as_mut());
    }
    for (board, clocks) in by_board {
        let written: BTreeSet<_> = clocks.iter().map(|clock| **clock).collect();
        let table = table_for(board.as_deref(), &written);
        for clock in clocks {
            *clock = step_of(*clock, table).unwrap_or_else(|| unrounded(*clock, &written));
        }
    }
}

/// Names that differ only in case all take their commonest spelling.
pub fn unify_case<R>(rows: &mut [R], name: fn(&mut R) -> Option<&mut String>) {
    let mut counts: HashMap<String, usize> = HashMap::new();
    for name in rows.iter_mut().filter_map(name) {
        *counts.entry(name.clone()).or_default() += 1;
    }
    let mut spellings: Vec<_> = counts.iter().map(|(name, count)| (count, name)).collect();
    spellings.sort();
    let commonest: HashMap<_, _> =
        spellings.iter().map(|&(_, name)| (name.to_lowercase(), name)).collect();
    if commonest.len() < spellings.len() {
        for name in rows.iter_mut().filter_map(name) {
            name.clone_from(commonest[&name.to_lowercase()]);
        }
    }
}

/// Whether the row names a board whose table lacks its clock.
pub fn is_off_table(row: &Row) -> bool {
    let Some((board, clock)) = row.platform.board.as_deref().zip(row.setting.gpu_hz) else {
        return false;
    };
    let table = table_for(Some(board), &BTreeSet::new());
    // Only the AGX modules' tables are known in full.
    !table.is_empty() && squashed(board).contains("agx") && step_of(clock, table).is_none()
}

/// The named board's table; with no name, one that explains every clock.
fn table_for(board: Option<&str>, written: &BTreeSet<Hertz>) -> &'static [f64] {
    let fits = |(name, table): &&(&str, &[f64])| match board {
        Some(board) => squashed(board).contains(name),
        None => written.iter().all(|&clock| step_of(clock, table).is_some()),
    };
    TABLES.iter().find(fits).map_or(&[], |(_, table)| table)
}

fn step_of(clock: Hertz, table: &[f64]) -> Option<Hertz> {
    table.iter().map(|&mhz| Hertz::from_mhz(mhz)).find(|&step| clock.means(step))
}

/// On an unknown board, whole megahertz stand for a finer clock beside them in the data.
fn unrounded(clock: Hertz, written: &BTreeSet<Hertz>) -> Hertz {
    const MHZ: u64 = 1_000_000;
    if !clock.0.is_multiple_of(MHZ) {
        return clock;
    }
    let beside = Hertz(clock.0.saturating_sub(MHZ - 1))..Hertz(clock.0.saturating_add(MHZ));
    let finer = written.range(beside).find(|other| **other != clock);
    finer.copied().unwrap_or(clock)
}
