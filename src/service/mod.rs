//! The socket, the journal, and the one loop that joins the policies to a board.

#[cfg(test)]
#[path = "../../benches/budget.rs"]
mod budget_bench;
mod claim;
mod engine;
mod host;
pub mod journal;
mod keeper;
mod metrics;
pub mod protocol;
pub mod replay;
mod status;
#[cfg(test)]
mod tests;

#[cfg(target_os = "linux")]
pub mod linux;

pub use engine::{Engine, Request};
pub use host::{Director, Exit, Host, Interrupted, Outcome, Steer};
pub use journal::Repair;
pub use keeper::Keeper;
pub use status::Status;
