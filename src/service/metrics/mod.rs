//! Prometheus metrics, for node_exporter's textfile collector.

mod metrics;
mod page;
mod textfile;

pub use metrics::Metrics;
pub use textfile::Textfile;
