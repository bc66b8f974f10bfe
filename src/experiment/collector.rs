//! What a sweep fills in: a curve, or a profile of phases.

use anyhow::Result;
use jetgov_core::capabilities::Capabilities;
use jetgov_core::job::Job;
use jetgov_core::measure::Measurement;
use jetgov_core::policy::{Correction, Visit};
use jetgov_daemon::text::counted;

use super::curve::CurveCollector;
use crate::dataset::Curve;

pub trait Collector {
    fn capabilities(&mut self) -> &mut Capabilities;
    /// The job has warmed up, as `reported`. It `is_even` if its passes were all alike.
    fn begin(&mut self, reported: &Job, is_even: bool) -> Result<()>;
    fn is_still(&self, reported: &Job) -> bool;
    /// It may grow when a window is recorded.
    fn missing(&self) -> Vec<Visit>;
    /// Stores a finished window, and reports it with the time left at `each_s` a window.
    fn record(&mut self, visit: Visit, measurement: Measurement, each_s: f64) -> Result<()>;
    fn correct(&mut self, _corrections: &[Correction]) -> Result<()> {
        Ok(())
    }
    /// Whether whole runs could measure it too.
    fn is_curve(&self) -> bool {
        false
    }
    fn curve(&self) -> Option<Curve> {
        None
    }
}

/// For a run that stopped early.
pub fn kept_so_far(new_rows: usize) -> Option<String> {
    let kept = counted(new_rows, "new row");
    (new_rows > 0).then(|| format!("stopped with {kept} kept (the same command resumes)"))
}

impl Collector for CurveCollector<'_> {
    fn capabilities(&mut self) -> &mut Capabilities {
        &mut self.capabilities
    }

    fn begin(&mut self, reported: &Job, is_even: bool) -> Result<()> {
        self.is_even = is_even;
        self.identify(Some(reported));
        self.announce_resume();
        Ok(())
    }

    fn is_still(&self, reported: &Job) -> bool {
        CurveCollector::is_still(self, reported)
    }

    fn missing(&self) -> Vec<Visit> {
        CurveCollector::missing(self)
    }

    fn record(&mut self, visit: Visit, measurement: Measurement, each_s: f64) -> Result<()> {
        CurveCollector::record(self, visit, measurement, each_s)
    }

    fn correct(&mut self, corrections: &[Correction]) -> Result<()> {
        CurveCollector::correct(self, corrections)
    }

    fn is_curve(&self) -> bool {
        true
    }

    fn curve(&self) -> Option<Curve> {
        CurveCollector::curve(self)
    }
}
