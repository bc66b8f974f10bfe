//! Books each second and joule of a run, and works out what the run saved.

mod balance;
mod claim;
mod ledger;
mod tuning;

pub(crate) use self::balance::{Balance, RelativeError};
pub(crate) use self::ledger::{Baseline, Idling, Ledger, Spent};
