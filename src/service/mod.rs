//! The socket, the journal, and the one loop that joins the policies to a board.

mod actuator;
#[cfg(test)]
#[path = "../../benches/budget.rs"]
mod budget_bench;
mod claim;
mod engine;
pub mod journal;
mod metrics;
pub mod protocol;
pub mod replay;
mod runner;
mod status;
#[cfg(test)]
mod tests;

#[cfg(target_os = "linux")]
pub mod linux;

pub use actuator::Actuator;
pub use engine::{Engine, Request};
pub use journal::Repair;
pub use runner::{Action, Exit, Experiment, Interrupted, JobRunner, Outcome};
pub use status::Status;
