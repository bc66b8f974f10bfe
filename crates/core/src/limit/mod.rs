//! The limits that bind every job. Each takes readings, and gives the highest clock that it allows.
//!
//! A limit knows nothing of searches or savings. docs/architecture.md says how to add one.

mod power;

pub(crate) use self::power::{Alarms, Budget};
