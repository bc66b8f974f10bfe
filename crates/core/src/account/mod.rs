//! Books each second and joule of a run, and works out what the run saved.

mod claim;
mod ledger;
mod tuning;

pub(crate) use self::ledger::{Balance, Baseline, Idling, Ledger, Spent};
