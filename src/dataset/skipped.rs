//! The lines of a long file that held no reading.

use anyhow::{Result, ensure};
use jetgov_daemon::text::listed;

/// At least as many are kept as a message shows.
const KEPT: usize = 10;
/// With this many skipped lines to each reading, the readings are strays in another kind of file.
const MOST_FOR_EACH_READING: usize = 5;

#[derive(Debug, Default)]
pub struct Skipped {
    first: Vec<usize>,
    count: usize,
}

impl Skipped {
    pub fn add(&mut self, line: usize) {
        self.count += 1;
        if self.first.len() < KEPT {
            self.first.push(line);
        }
    }

    /// A warning if some lines were skipped, and an error if nearly all were.
    pub fn warn_or_fail(
        &self,
        readings: usize,
        cause: &str,
        remedy: &str,
    ) -> Result<Option<String>> {
        let Self { first, count } = self;
        let lines = listed(first.iter().chain(std::iter::repeat_n(&0, count - first.len())));
        ensure!(
            *count == 0 || *count < readings * MOST_FOR_EACH_READING,
            "nearly every line was skipped, {count} of {} (line {lines}): {cause}; {remedy}",
            count + readings
        );
        Ok((*count > 0).then(|| format!("skipped line {lines}: {cause}")))
    }
}
