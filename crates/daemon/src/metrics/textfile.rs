//! Keeps the metrics file fresh while the sensors are read, and never asks to wake for it otherwise.

use std::path::PathBuf;
use std::time::Duration;

use jetgov_core::model::Model;
use jetgov_core::outcome::{BudgetState, LimitsState};
use jetgov_core::types::{BoardLimits, Hertz, Joules, Latency};

use super::Metrics;
use super::page::{ServiceInfo, render};
use crate::config::Config;
use crate::files;
use crate::formats::model::digest;
use crate::status::RunningJob;
use crate::writer::Writer;

const PERIOD: Duration = Duration::from_secs(5);
/// The page is renewed this often under a limit with no job, which can last for ever.
const IDLE_PERIOD: Duration = Duration::from_secs(30);
/// Changes are written no closer together than this, to spare a board's flash.
const SPACING: Duration = Duration::from_secs(1);

enum FileChange {
    Publish(PathBuf, String),
    Remove(PathBuf),
    /// An owner who tries a remedy should hear whether it has worked.
    Reconfigured,
}

/// What is not kept waiting for the period when it changes.
#[derive(Clone, Copy, Default, PartialEq)]
struct Urgent {
    jobs: usize,
    /// A job that came and went between two looks shows only here.
    ended_jobs: u64,
    /// The limits, while there is any or the board is recorded.
    limits: Option<BoardLimits>,
    keeps_limits: Option<bool>,
    gpu_hz: Option<Hertz>,
    heat_events: u64,
    overcurrent_events: Option<u64>,
    saved_j: Joules,
}

/// When the next page is due.
#[derive(Default)]
struct Cadence {
    last: Urgent,
    is_stale: bool,
    written_at: Option<Duration>,
}

impl Cadence {
    /// Asks for a wake only while a change is unwritten. The engine's samples serve for the period.
    fn next_wake(&self) -> Option<Duration> {
        self.is_stale.then(|| self.written_at.map_or(Duration::ZERO, |at| at + SPACING))
    }

    fn is_due(&mut self, now: Duration, urgent: Urgent) -> bool {
        let period =
            if urgent.jobs > 0 { Some(PERIOD) } else { urgent.limits.map(|_| IDLE_PERIOD) };
        let is_old = self.written_at.zip(period).is_some_and(|(at, period)| now >= at + period);
        self.is_stale |= is_old || urgent != self.last;
        self.last = urgent;
        let is_due = self.next_wake().is_some_and(|due| due <= now);
        if is_due {
            self.is_stale = false;
            self.written_at = Some(now);
        }
        is_due
    }
}

#[derive(Default)]
pub struct Textfile {
    path: Option<PathBuf>,
    service: ServiceInfo,
    cadence: Cadence,
    /// Started with the first file.
    writer: Option<Writer<FileChange>>,
}

impl Textfile {
    pub fn configure(&mut self, config: &Config) {
        let (path, defaults) = (config.metrics.clone(), &config.defaults);
        // The collector would go on reading a file that is no longer kept.
        if let Some(old) = self.path.take().filter(|old| Some(old) != path.as_ref()) {
            self.submit(FileChange::Remove(old));
        }
        if path.is_some() {
            self.submit(FileChange::Reconfigured);
        }
        let model_digest = match &defaults.model {
            _ if path.is_none() || defaults.fixed_hz.is_some() => None,
            Some(model) => Some(digest(model)),
            None => Some(digest(&Model::shipped())),
        };
        let latency_target_s = defaults.latency_target.map(Latency::seconds);
        self.service = ServiceInfo {
            is_up: true,
            is_config_refused: config.is_refused,
            is_recording: config.record_board,
            model_digest,
            latency_target_s,
            ..ServiceInfo::default()
        };
        self.cadence = Cadence { is_stale: true, ..Cadence::default() };
        self.path = path;
    }

    /// A new config was bad, and the old one stays.
    pub fn note_refusal(&mut self) {
        self.service.is_config_refused = true;
        self.cadence.is_stale = true;
    }

    pub fn is_kept(&self) -> bool {
        self.path.is_some()
    }

    pub fn next_wake(&self) -> Option<Duration> {
        self.path.as_ref().and(self.cadence.next_wake())
    }

    pub fn update(
        &mut self,
        now: Duration,
        metrics: &Metrics,
        jobs: usize,
        (budget, limits, keeps_limits): (Option<BudgetState>, LimitsState, Option<bool>),
        running: impl FnOnce() -> Vec<RunningJob>,
    ) {
        (self.service.jobs, self.service.keeps_limits) = (jobs, keeps_limits);
        (self.service.budget, self.service.limits) = (budget, limits);
        let mut urgent = Urgent {
            jobs,
            ended_jobs: metrics.ended_jobs,
            limits: (keeps_limits.is_some() || self.service.is_recording).then_some(limits.limits),
            keeps_limits,
            heat_events: metrics.heat_events,
            saved_j: metrics.totals.saved_j - metrics.totals.lost_j,
            ..self.cadence.last
        };
        // With no job these two would keep the flash busy for ever.
        if jobs > 0 {
            urgent.gpu_hz = metrics.last.as_ref().and_then(|sample| sample.gpu_hz);
            urgent.overcurrent_events = metrics.overcurrent_events;
        }
        if self.cadence.is_due(now, urgent) && self.is_kept() {
            self.service.running = running();
            self.publish(metrics);
        }
    }

    pub fn close(&mut self, metrics: &Metrics) {
        (self.service.is_up, self.service.is_recording) = (false, false);
        self.service.jobs = 0;
        self.service.running.clear();
        self.service.budget.iter_mut().for_each(|budget| budget.in_force = false);
        (self.service.limits, self.service.keeps_limits) = (LimitsState::default(), None);
        self.publish(metrics);
    }

    fn publish(&mut self, metrics: &Metrics) {
        if let Some(path) = self.path.clone() {
            self.submit(FileChange::Publish(path, render(metrics, &self.service)));
        }
    }

    /// While the disk is stuck, the page stays due.
    fn submit(&mut self, change: FileChange) {
        if !self.writer.get_or_insert_with(start_writer).submit(change) {
            self.cadence.is_stale = true;
        }
    }
}

/// Starts the writing thread, which logs only the first of a run of failures.
fn start_writer() -> Writer<FileChange> {
    let mut has_complained = false;
    Writer::start(move |change| match change {
        FileChange::Publish(path, page) => {
            let written = files::publish(&path, page.as_bytes());
            if !has_complained && let Err(error) = &written {
                log::warn!("no metrics: {error:#}");
            }
            has_complained = written.is_err();
        }
        FileChange::Reconfigured => has_complained = false,
        FileChange::Remove(path) => {
            if path.is_file() {
                let _ = std::fs::remove_file(path);
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_writes_on_changes_and_by_the_period_and_sleeps_without_jobs() {
        let mut cadence = Cadence { is_stale: true, ..Cadence::default() };
        let mut writes = |time_ms, jobs| {
            let urgent = Urgent { jobs, ..Urgent::default() };
            let is_due = cadence.is_due(Duration::from_millis(time_ms), urgent);
            (is_due, cadence.next_wake().map(|at| at.as_millis()))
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
