//! What the policies share to find a good setting: a first guess, the prober that tries a setting on
//! the running job, and the tuner that chooses what to try.

mod axes;
mod backoff;
mod change;
mod first_choice;
mod memory;
mod probe_scheduler;
mod prober;
mod ranking;
mod slowdown_budget;
mod terms;
mod timing;
mod trial;
mod tuner;
mod tuning;
mod view;

pub(crate) use self::axes::Axes;
pub(crate) use self::first_choice::{ClockSource, ClockSpec, FirstChoice};
pub(crate) use self::prober::Prober;
use self::ranking::{Candidate, Ranking, RankingInputs};
pub(crate) use self::terms::{Bound, Terms};
pub use self::timing::Timing;
pub(crate) use self::trial::Trial;
pub(crate) use self::tuner::{Lesson, Tuner};
pub(crate) use self::view::{Event, View};
