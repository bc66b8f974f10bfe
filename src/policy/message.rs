//! What jobs and commands tell the governor, and what it tells them.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::sweep::Visit;
use super::{BudgetRecord, Capabilities, Measurement, Options, PhaseName, Served, Timing, Verdict};
use crate::dataset::Gain;
use crate::units::{Hertz, Setting, Watts};
use crate::workload::{Features, Labels};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub features: Features,
    pub labels: Labels,
    /// A name made from the command line, where jetgov started the job.
    pub command: Option<String>,
}

impl Job {
    /// This description, with its gaps filled from `fallback`.
    pub fn or(&self, fallback: &Self) -> Self {
        let (own, other) = (self.labels.clone(), fallback.labels.clone());
        Self {
            features: self.features.or(fallback.features),
            labels: Labels { model: own.model.or(other.model), task: own.task.or(other.task) },
            command: self.command.clone().or_else(|| fallback.command.clone()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum JobEvent {
    Start(Job),
    Step {
        tokens: Option<u64>,
    },
    Pause,
    /// A phase begins, and the one before ends.
    Phase(PhaseName),
    /// A request has come to a server.
    Arrival,
    /// A request has been answered.
    Request {
        latency_s: Option<f64>,
    },
}

/// What a lease is for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum LeaseSpec {
    /// Save energy. `flags` outranks what the job reports.
    Govern {
        options: Box<Options>,
        flags: Job,
    },
    /// Keep one setting, to measure a whole run.
    Hold(Setting),
    Sweep {
        visits: Vec<Visit>,
        timing: Timing,
    },
}

impl LeaseSpec {
    pub fn govern(options: Options) -> Self {
        Self::Govern { options: Box::new(options), flags: Job::default() }
    }

    pub fn power_budget(&self) -> Option<Watts> {
        match self {
            Self::Govern { options, .. } => options.power_budget_w,
            _ => None,
        }
    }

    /// Only one measurement runs at a time, and none carries on by itself after losing the board.
    pub fn is_measurement(&self) -> bool {
        !matches!(self, Self::Govern { .. })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Notice {
    /// The order is in force. Its first choice and warnings come before this.
    Ready(Box<Capabilities>),
    /// The order is not in force, and the board's limits are no longer jetgov's.
    Lost(Loss),
    Chose(Choice),
    Note(String),
    Warning(String),
    /// One finished window of a sweep.
    Measured(Visit, Measurement),
    /// Whether a schedule is kept.
    Verdict(Verdict),
    /// How the power budget held; it comes just before `Closed`.
    Budget(BudgetRecord),
    /// What a server achieved; it comes just before `Closed`.
    Served(Served),
    /// The lease has ended; its totals.
    Closed(Measurement),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub setting: Setting,
    pub reason: String,
    /// The highest clock that the job could have had.
    pub top_hz: Hertz,
    /// How many were tried on the job, if this is what refinement settled on.
    pub settings_measured: Option<usize>,
    /// Only where the top clock was measured on this very run.
    pub against_top: Option<Gain>,
}

impl Choice {
    pub fn new(setting: Setting, reason: String, capabilities: &Capabilities) -> Self {
        Self {
            setting,
            reason,
            top_hz: capabilities.cap,
            settings_measured: None,
            against_top: None,
        }
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let clock = self.setting.gpu_hz.unwrap_or(self.top_hz);
        write!(f, "GPU at {} ({}); ", self.setting, self.reason)?;
        if let Some(gain) = self.against_top {
            write!(f, "against {}: {gain}", self.top_hz)
        } else if self.setting != Setting::gpu(self.setting.gpu_hz) {
            write!(f, "its slowdown was not measured")
        } else if clock < self.top_hz {
            // A job that only computes slows in proportion to the clock.
            let worst = self.top_hz.mhz() / clock.mhz();
            write!(f, "at worst {:.0}% slower than at {}", (worst - 1.0) * 100.0, self.top_hz)
        } else {
            write!(f, "no slower than the board allows")
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loss {
    pub kind: LossKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LossKind {
    /// The board can't be had just now.
    Unavailable,
    /// Another program set the clock, and jetgov gave way.
    Overruled,
    ModeChanged,
}

impl Loss {
    pub fn unavailable(cause: impl fmt::Display) -> Self {
        Self { kind: LossKind::Unavailable, message: format!("{cause:#}") }
    }
}
