//! What a sweep fills in: a curve, or a profile of phases.

use anyhow::Result;

use super::{Ledger, Voice};
use crate::dataset::Curve;
use crate::policy::sweep::Visit;
use crate::policy::{Job, Reach, Span};
use crate::text::counted;

pub trait Agenda {
    fn voice(&self) -> Voice;
    fn reach(&mut self) -> &mut Reach;
    /// The job has warmed up, as `reported`.
    fn begin(&mut self, reported: &Job) -> Result<()>;
    fn is_still(&self, reported: &Job) -> bool;
    /// It may grow when a window is recorded.
    fn missing(&self) -> Vec<Visit>;
    /// Stores a finished window, and reports it with the time left at `each_s` a window.
    fn record(&mut self, visit: Visit, span: Span, each_s: f64) -> Result<()>;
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

impl Agenda for Ledger<'_> {
    fn voice(&self) -> Voice {
        self.voice
    }

    fn reach(&mut self) -> &mut Reach {
        &mut self.reach
    }

    fn begin(&mut self, reported: &Job) -> Result<()> {
        self.identify(Some(reported));
        self.announce_resume();
        Ok(())
    }

    fn is_still(&self, reported: &Job) -> bool {
        Ledger::is_still(self, reported)
    }

    fn missing(&self) -> Vec<Visit> {
        Ledger::missing(self)
    }

    fn record(&mut self, visit: Visit, span: Span, each_s: f64) -> Result<()> {
        Ledger::record(self, visit, span, each_s)
    }

    fn is_curve(&self) -> bool {
        true
    }

    fn curve(&self) -> Option<Curve> {
        Ledger::curve(self)
    }
}
