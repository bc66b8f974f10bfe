//! Times a file's readings a block at a time, so that a file of any length takes little memory.

use jetgov_core::types::Watts;

use super::timing::{self, Join, Source, median};
use super::{Report, TraceStats};
use crate::dataset::TraceRow;

const BLOCK: usize = 16_384;
/// Readings on either side of a block, which show the pace at its edges.
const MARGIN: usize = 2_048;

pub struct Readings {
    source: Source,
    stats: TraceStats,
    /// The stamps of the rows, after those of the last rows that were summed up.
    stamps: Vec<Option<f64>>,
    rows: Vec<TraceRow>,
    /// Each block's usual interval.
    intervals_s: Vec<f64>,
    is_assumed: bool,
}

impl Readings {
    pub fn new(source: Source, limit: Option<Watts>) -> Self {
        Self {
            source,
            stats: TraceStats::new(limit),
            stamps: Vec::new(),
            rows: Vec::new(),
            intervals_s: Vec::new(),
            is_assumed: false,
        }
    }

    pub fn add(&mut self, stamp_s: Option<f64>, row: TraceRow) {
        self.stamps.push(stamp_s);
        self.rows.push(row);
        if self.rows.len() == BLOCK + MARGIN {
            self.sum_up(BLOCK);
        }
    }

    /// As [`TraceStats::finish`], and whether the interval of some readings had to be assumed.
    pub fn finish(mut self, labels: &[String], module: Vec<String>) -> (Report, bool) {
        self.sum_up(self.rows.len());
        let interval_s = median(self.intervals_s.into_iter()).unwrap_or(1.0);
        (self.stats.finish(labels, module, interval_s), self.is_assumed)
    }

    fn sum_up(&mut self, count: usize) {
        let (spans, is_assumed) = timing::spans(&self.stamps, self.source);
        self.is_assumed |= is_assumed;
        let spans = &spans[self.stamps.len() - self.rows.len()..][..count];
        let steps = spans.iter().filter(|span| span.join == Join::Follows && span.time_s > 0.0);
        let usual_s = median(steps.map(|span| span.time_s));
        self.intervals_s.extend(usual_s.or(spans.first().map(|span| span.time_s)));
        for (row, span) in self.rows.drain(..count).zip(spans) {
            self.stats.add(&row, *span);
        }
        self.stamps.drain(..self.stamps.len().saturating_sub(self.rows.len() + MARGIN));
    }
}
