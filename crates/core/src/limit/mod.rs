//! The limits that bind every job. Each takes readings, and gives the highest clock that it allows.
//!
//! A limit knows nothing of searches or savings. A new one gets a folder here, and the governor
//! applies it to the setting that the jobs agreed on, as `governor/power.rs` does for the budget.

mod power;

pub(crate) use self::power::{Alarms, Budget};
