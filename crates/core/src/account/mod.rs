//! Books each second and joule of a job, and works out what it saved.
//!
//! A lease cuts its time into intervals. The ledger adds them up by their class of work `c` and by
//! the arm `a` that was in force. What a class really cost under an arm is then scaled by the fitted
//! ratios between the baseline and that arm, for that very work. So a cold start or a drift, which
//! no arm is to blame for, is on both sides:
//!
//! ```text
//! t' = t × τ
//! E' = I × t + (E × π − I × t) × τ^ε
//!
//! saving = Σ share × (E' − E) / (all the job's energy + Σ share × (E' − E))
//! ```
//!
//! - `t` and `E` are the measured time and energy of the work, and `t'` and `E'` the baseline's.
//! - `τ` and `π` are the baseline's time and power over the arm's, by the fit of that class alone.
//! - `I` is the idle power for a server's work, since time that it saves becomes idling. It is 0 for
//!   other work, whose saved time ends the job sooner, and falls to 0 for a server as far as its
//!   clients wait for each answer before they go on.
//! - `ε` is 1, unless the busy time does not follow the fitted time in full. Slower replies share
//!   more rounds of decoding, and an evaluation's time is fitted as the worst that it can be.
//! - `share` is 1, or the job's part of the board while others work too. So the savings of jobs that
//!   work at the same time add up to one joint claim.
//!
//! Where the baseline was not measured on a class, or something hid the clock, `E' = E`. Such work
//! adds no saving, and widens the margin unless it ran under the baseline itself. When a class's
//! work changes, its books are closed by the old fit, and new ones begin.

mod balance;
mod board_meter;
mod books;
mod idle_power;
mod ledger;
mod tuning;

pub(crate) use self::balance::Balance;
pub(crate) use self::board_meter::BoardMeter;
pub(crate) use self::books::Books;
pub(crate) use self::ledger::{Charged, Ledger};
