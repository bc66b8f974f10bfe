//! What whole boards used, with and without jobs, where the service has recorded that.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use chrono::NaiveDate;
use jetgov_core::outcome::BoardUse;
use jetgov_core::types::Cost;
use jetgov_daemon::formats::board_day::{BoardDay, files_in};
use serde::Serialize;

use super::Price;

#[derive(Debug, Serialize)]
pub struct BoardTotal {
    /// The whole time and energy, which the parts add up to.
    #[serde(flatten)]
    pub whole: Cost,
    #[serde(flatten)]
    pub parts: BoardUse,
    /// The price of the energy, where a price is given.
    pub cost: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct DayTotal {
    pub name: NaiveDate,
    #[serde(flatten)]
    pub total: BoardTotal,
}

#[derive(Debug, Serialize)]
pub struct WholeBoard {
    #[serde(flatten)]
    pub total: BoardTotal,
    /// The oldest first.
    pub days: Vec<DayTotal>,
    /// Each set of rails that was summed, joined by `+`.
    pub rails: BTreeSet<String>,
}

/// Reads the days in folders like /var/lib/jetgov, one for each board. `fresh` may be a later copy of one.
pub fn read_days(
    folders: &[PathBuf],
    fresh: Option<&Path>,
    warnings: &mut Vec<String>,
) -> Vec<BoardDay> {
    let folders =
        BTreeSet::from_iter(folders.iter().map(|it| it.canonicalize().unwrap_or(it.clone())));
    let mut days = Vec::new();
    for folder in folders {
        let mut own = BTreeMap::<NaiveDate, BoardDay>::new();
        for file in
            files_in(&folder).iter().map(PathBuf::as_path).chain(fresh.filter(|it| it.exists()))
        {
            match BoardDay::read(file) {
                Ok(day) => {
                    let fuller = own.remove(&day.day).into_iter().fold(day, BoardDay::fuller);
                    own.insert(fuller.day, fuller);
                }
                Err(error) => warnings.push(format!("a day is left out: {error:#}")),
            }
        }
        days.extend(own.into_values());
    }
    days
}

impl WholeBoard {
    /// Gives None if there is no day.
    pub fn of(days: &[BoardDay], price: Option<&Price>) -> Option<Self> {
        let total = |parts: BoardUse| {
            let whole = parts.total();
            BoardTotal { whole, parts, cost: price.map(|price| price.of(whole.energy_j)) }
        };
        let (mut all, mut by_day) = (BoardUse::default(), BTreeMap::<_, BoardUse>::new());
        for day in days {
            all += &day.used;
            *by_day.entry(day.day).or_default() += &day.used;
        }
        (!days.is_empty()).then(|| Self {
            total: total(all),
            days: by_day
                .into_iter()
                .map(|(name, used)| DayTotal { name, total: total(used) })
                .collect(),
            rails: days.iter().map(|day| day.rails.join("+")).collect(),
        })
    }
}
