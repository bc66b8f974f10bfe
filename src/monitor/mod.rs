//! Power over time, live or from a file, and its excursions over a limit.

mod envelope;
mod file;
mod recorder;
mod stats;
mod tegrastats;
#[cfg(test)]
mod tests;
mod text;
mod ticks;
mod timeline;
mod timing;

use std::time::Duration;

use jetgov_daemon::status::Status;

pub use self::envelope::Envelope;
pub use self::file::{MonitorSummary, summarise};
pub use self::recorder::TraceWriter;
pub use self::stats::{Excursions, Report, Spread, TraceStats};
pub use self::timing::{Span, median};
use crate::dataset::TraceRow;

/// `status` as a reading of `rails`.
pub fn moment(time: Duration, status: &Status, rails: &[String]) -> TraceRow {
    TraceRow {
        time_s: time.as_secs_f64(),
        power_w: status.power_w,
        rail_w: rails.iter().map(|label| *status.rail_w.get(label)?).collect(),
        gpu_hz: status.gpu_hz.filter(|clock| clock.0 > 0),
        load_pct: status.load_pct,
        temp_c: status.temp_c,
        throttled: Some(status.throttled),
        overcurrent_events: status.overcurrent_events,
    }
}
