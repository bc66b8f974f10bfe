//! What the governor tells a lease's holder. A `String` in here is a name, or an error of the board.

use alloc::collections::BTreeSet;
use core::time::Duration;

use serde::{Deserialize, Serialize};

use crate::budget::BudgetRecord;
use crate::capabilities::{Adjustment, CapReason, Capabilities};
use crate::goal::Goal;
use crate::measure::{Disturbance, Measurement, PhaseName};
use crate::model::{Prediction, Unfamiliar};
use crate::percent::Percent;
use crate::policy::{CostPerWork, Drift, LatencyTarget, SearchResult, Served, Verdict, Visit};
use crate::prelude::*;
use crate::setting::{Knob, Limits, Setting};
use crate::units::{Gain, Hertz, Watts};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Notice {
    /// The lease is in force. Its first choice and warnings come before this.
    Ready(Box<Capabilities>),
    /// The lease is not in force, and the board's limits are no longer jetgov's.
    Lost(Loss),
    Chose(Choice),
    Note(Note),
    Warning(Warning),
    /// The clocks, or the reason for them, have changed. There can be several a second.
    Switched(Switch),
    /// One window of a search. It has no cost if it was spoiled.
    Probed {
        setting: Setting,
        cost: Option<CostPerWork>,
        marks: BTreeSet<Disturbance>,
    },
    /// A search has ended with a result that later jobs can use.
    Learnt(Box<SearchResult>),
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
pub enum Note {
    /// The job has stopped stepping and the GPU idles.
    Dormant,
    Sharing,
    BudgetInForce(Watts),
    SearchBegins,
    SearchRestarts(Drift),
    Remeasuring(Visit, BTreeSet<Disturbance>),
    TryingSchedule {
        length: Duration,
    },
    RecheckingSchedule,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Warning {
    MinClockAboveCap {
        min_clock: Hertz,
        cap: Hertz,
    },
    ClockAdjusted(Adjustment),
    KnobUnavailable {
        knob: Knob,
        error: Option<String>,
    },
    PowerLimitAdjusted {
        wanted: Watts,
        limit: Watts,
        least: Watts,
        found: Watts,
    },
    PowerLimitFailed(String),
    Unfamiliar(Unfamiliar),
    /// The model's goal, where that is not the job's and no search makes up for it.
    OtherGoal(Goal),
    /// What spoiled a whole search. If nothing did, the job pauses too often.
    Unchecked(BTreeSet<Disturbance>),
    SweepWaits,
    SweepStarved,
    ScheduleMemoryNotAllowed,
    ScheduleMemoryUnavailable,
    BudgetBlind(Watts),
    BudgetUnmeetable {
        budget: Watts,
        power: Watts,
    },
    NoLatencyTarget {
        is_alone: bool,
    },
    /// `clock` is the one in force, which heat hides.
    LatencyUnmeetable {
        target: LatencyTarget,
        clock: Option<Hertz>,
        cap: Hertz,
        cap_reason: Option<CapReason>,
    },
}

/// The setting that a policy has decided on for its job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub setting: Setting,
    pub reason: Reason,
    /// The highest clock that the job could have had.
    pub top_hz: Hertz,
    /// Only where the top clock was measured on this very run.
    pub against_top: Option<Gain>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reason {
    LeastTime,
    Fixed,
    Tree(Prediction),
    /// The share of the top clock that the tree chose on its own board.
    ScaledTree(f64),
    /// The lowest clock at which no job could break this bound.
    SafeForBound(Percent),
    Recalled,
    Searched {
        goal: Goal,
        settings: usize,
        knobs: usize,
    },
    SingleClockOfSchedule,
    Latency(LatencyTarget),
}

impl Choice {
    pub fn new(setting: Setting, reason: Reason, capabilities: &Capabilities) -> Self {
        Self { setting, reason, top_hz: capabilities.cap, against_top: None }
    }

    /// How many were tried on the job, if this is what a search settled on.
    pub fn settings_measured(&self) -> Option<usize> {
        match self.reason {
            Reason::Searched { settings, .. } => Some(settings),
            _ => None,
        }
    }
}

/// How the board came by its clocks, as one lease sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Switch {
    pub motive: Motive,
    /// What the job would have had alone.
    pub own: Setting,
    /// What the arbiter made of all jobs' wishes.
    pub agreed: Setting,
    /// What the power budget left of that.
    pub setting: Setting,
}

/// Why a policy wishes what it does just now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Motive {
    /// It is the last [`Choice`].
    Choice,
    Probe,
    Measurement,
    /// It measures nothing just now, and so wishes for nothing.
    Waiting,
    Phase(PhaseName),
    Latency,
    /// It serves requests with no latency target, so nothing may slow them.
    Requests,
    /// The job does no work.
    Idle,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Loss {
    /// The board or the service can't be had just now.
    Unavailable(String),
    AnotherMeasurement,
    ModeChanged,
    /// Another program set these limits, and jetgov gave way.
    Overruled {
        control: String,
        limits: Limits,
    },
    /// On a pinned GPU, this is the only sign that jetson_clocks ran.
    CpuPinned,
}

impl Loss {
    /// Whether jetgov let go for another program's sake, and so will not try again by itself.
    pub fn gave_way(&self) -> bool {
        !matches!(self, Self::Unavailable(_) | Self::AnotherMeasurement)
    }
}
