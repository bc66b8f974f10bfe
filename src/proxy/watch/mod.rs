//! What the traffic means to the governor. Nothing here does I/O or reads a clock.

mod flow;
mod reply;
mod routes;
mod scanner;
mod tally;
mod witness;

use jetgov_core::types::{ModelName, ServerEvent};

pub use self::reply::BodyFormat;
pub use self::routes::{PathPrefix, Routes, route_of};
pub use self::tally::{ReplyEnding, ReplyTally};
pub use self::witness::{GpuLoad, Witness};

/// How much a request looks like work for the GPU, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sign {
    /// Its reply is a stream that goes on without a token.
    Feed,
    /// The request gives the server nothing to work on.
    Bare,
    /// The request has a body or a query.
    Input,
    Tokens,
    /// The user says that it is work.
    Counted,
}

/// News of one request, which the [`Witness`] may pass on to the governor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RequestNews {
    pub id: u64,
    pub route: u64,
    pub sign: Sign,
    /// The model that the reply has named so far.
    pub model: Option<ModelName>,
    pub event: ServerEvent,
}
