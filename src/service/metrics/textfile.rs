//! Keeps the metrics file fresh while there are jobs, and never asks to wake for it otherwise.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::Metrics;
use super::page::{Standing, render};
use crate::files;
use crate::model::Model;
use crate::policy::Options;

const PERIOD: Duration = Duration::from_secs(5);
/// Changes are written no closer together than this, to spare a board's flash.
const SPACING: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Textfile {
    path: Option<PathBuf>,
    standing: Standing,
    /// The clock and the throttle counts, whose changes are not kept waiting for the period.
    news: (Option<u64>, u64, Option<u64>),
    is_stale: bool,
    written_at: Option<Duration>,
    has_complained: bool,
}

impl Textfile {
    pub fn configure(&mut self, path: Option<PathBuf>, defaults: &Options) {
        // The collector would go on reading a file that is no longer kept.
        if let Some(old) =
            self.path.take().filter(|old| Some(old) != path.as_ref() && old.is_file())
        {
            let _ = std::fs::remove_file(old);
        }
        let digest =
            || defaults.model.as_ref().map_or_else(|| Model::shipped().digest(), Model::digest);
        let standing = Standing {
            is_up: true,
            jobs: 0,
            model_digest: (path.is_some() && defaults.fixed_hz.is_none()).then(digest),
            latency_target_s: defaults.latency_target.map(|latency| latency.seconds()),
        };
        *self = Self { path, standing, is_stale: true, ..Self::default() };
    }

    /// Some only for a change that is not written yet. The engine's samples serve for the period.
    pub fn next_wake(&self) -> Option<Duration> {
        let due = self.written_at.map_or(Duration::ZERO, |at| at + SPACING);
        (self.is_stale && self.path.is_some()).then_some(due)
    }

    /// Of a run of failures, gives the first.
    pub fn update(&mut self, now: Duration, metrics: &Metrics, jobs: usize) -> Result<()> {
        let clock = metrics.gauges.and_then(|gauges| Some(gauges.gpu_hz?.0));
        let news = (clock, metrics.heat_events, metrics.overcurrent_events);
        let is_old = jobs > 0 && self.written_at.is_some_and(|at| now >= at + PERIOD);
        self.is_stale |= is_old || news != self.news || jobs != self.standing.jobs;
        (self.news, self.standing.jobs) = (news, jobs);
        if self.next_wake().is_none_or(|due| now < due) {
            return Ok(());
        }
        (self.is_stale, self.written_at) = (false, Some(now));
        let written = self.write(metrics);
        if std::mem::replace(&mut self.has_complained, written.is_err()) { Ok(()) } else { written }
    }

    pub fn close(&mut self, metrics: &Metrics) {
        (self.standing.is_up, self.standing.jobs) = (false, 0);
        let _ = self.write(metrics);
    }

    fn write(&self, metrics: &Metrics) -> Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        files::publish(path, render(metrics, &self.standing).as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_writes_on_changes_and_by_the_period_and_sleeps_without_jobs() {
        let folder = tempfile::tempdir().unwrap();
        let (path, mut file) = (folder.path().join("jetgov.prom"), Textfile::default());
        file.configure(Some(path.clone()), &Options::default());
        let mut writes = |time_ms, jobs| {
            file.update(Duration::from_millis(time_ms), &Metrics::default(), jobs).unwrap();
            (std::fs::remove_file(&path).is_ok(), file.next_wake().map(|at| at.as_millis()))
        };
        assert_eq!(writes(0, 0), (true, None));
        assert_eq!(writes(60_000, 0), (false, None));
        assert_eq!(writes(61_000, 1), (true, None));
        assert_eq!(writes(65_500, 1), (false, None));
        assert_eq!(writes(66_000, 1), (true, None));
        assert_eq!(writes(66_200, 0), (false, Some(67_000)));
        assert_eq!(writes(67_000, 0), (true, None));
    }
}
