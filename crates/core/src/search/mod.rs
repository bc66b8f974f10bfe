//! What the policies share to find a good setting: a first guess, the loop that tries a setting on
//! the running job, and the ranking of settings by the fit.

mod axes;
mod first_choice;
mod prober;
mod ranking;
mod timing;
mod trial;
mod tuning;
mod view;

pub(crate) use self::axes::Axes;
pub(crate) use self::first_choice::{ClockSource, ClockSpec, FirstChoice};
pub(crate) use self::prober::Prober;
pub(crate) use self::ranking::{Candidate, Ranking, RankingInputs, TimeBound};
pub use self::timing::Timing;
pub(crate) use self::trial::Trial;
pub(crate) use self::view::{Event, View};
