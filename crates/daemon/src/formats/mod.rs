//! The stored formats that the service needs too. The tolerant CSV reader is the tools'.

pub mod board_day;
pub mod column;
pub mod history;
pub mod learnt;
pub mod model;
mod row;
pub mod schedule;
pub mod settled;

pub use self::column::{ClockUnit, Column};
pub use self::row::{Part, Row};

/// This folder under the root holds what is kept across boots.
pub const STATE_FOLDER: &str = "var/lib/jetgov";
