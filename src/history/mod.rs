//! What the runs of one board or of many came to.

mod price;
mod read;
mod totals;
mod whole_board;

use chrono::{DateTime, Local};
use jetgov_core::types::Joules;
use jetgov_daemon::formats::history::HistoryLine;
use serde::Serialize;

pub use self::price::Price;
pub use self::read::{read, stored_in};
pub use self::totals::{Group, Summary, Total};
pub use self::whole_board::{DayTotal, WholeBoard, read_days};

#[derive(Clone, Debug, Serialize)]
pub struct Run {
    #[serde(flatten)]
    pub record: HistoryLine,
    #[serde(skip)]
    pub started: DateTime<Local>,
    /// These two are against the stock governor, where that was measured.
    pub saved_j: Option<Joules>,
    pub extra_s: Option<f64>,
}
