//! Prometheus metrics, for node_exporter's textfile collector.

mod counters;
mod page;
mod textfile;

pub use counters::Metrics;
pub use textfile::Textfile;
