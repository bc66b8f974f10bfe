//! Prometheus metrics, for node_exporter's textfile collector.

mod page;
mod tally;
mod textfile;

pub use tally::Tally;
pub use textfile::Textfile;
