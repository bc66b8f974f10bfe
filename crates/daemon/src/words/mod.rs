//! The English for what the core decides. The service's log and the commands share it.

mod claim;
mod frames;
mod job_status;
mod limits;
mod model;
mod notice;
mod results;
mod serving;
mod values;

use jetgov_core::types::BadValue;

pub use self::claim::{baseline, either};
pub use self::frames::HOW_TO_BRING_IN;
pub use self::job_status::{clock_reason, target};
pub use self::model::phrase;
pub use self::notice::{choice_reason, level};
pub use self::results::{NO_PHASES, verdict_reason};
pub use self::serving::{level as served_level, lines as served_lines};
pub use self::values::{stock_name, stock_phrase};

pub trait Describe {
    fn describe(&self) -> String;
}

/// Parses `text`, with an error for people.
pub fn parse<T: std::str::FromStr<Err = BadValue>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|bad: BadValue| bad.describe())
}
