//! What the governor tells a lease's holder. A `String` in here is a name, or an error of the board.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    Choice, Correction, HistoryRecord, Loss, RunSummary, SearchResult, Served, Switch, Verdict,
    Visit, Warning,
};
use crate::measure::{Disturbance, Measurement};
use crate::types::{
    BoardLimits, Capabilities, Ceiling, Gain, Hertz, Joules, Limit, Limits, Setting, Watts,
};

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
    /// One probe of a search. It has no gain against `usual` if it was spoiled.
    Probed {
        setting: Setting,
        usual: Setting,
        gain: Option<Gain>,
        marks: BTreeSet<Disturbance>,
    },
    /// What later runs of the job can start from.
    Learnt(Box<SearchResult>),
    /// One finished window of a sweep.
    Measured(Visit, Measurement),
    /// What the whole sweep shows of its earlier windows.
    Corrected(Vec<Correction>),
    /// Whether a schedule is kept.
    Verdict(Verdict),
    /// What a server has achieved so far. It is sent now and then.
    ServedSoFar(Box<Served>),
    /// A job that has subscribed gets these about twice a second.
    Gauges(Gauges),
    /// For the history: a period of serving has ended, and the server goes on.
    Recorded(Box<HistoryRecord>),
    /// The record of a run or a period so far. It stands in for the real one if that is never made.
    Checkpoint(Box<HistoryRecord>),
    /// This is the last notice of a lease.
    Closed(Box<RunSummary>),
}

impl Notice {
    /// The record that this notice adds to the history, if it has one.
    pub fn history_record(&self) -> Option<&HistoryRecord> {
        match self {
            Self::Recorded(record) => Some(record),
            Self::Closed(summary) => summary.record.as_ref(),
            _ => None,
        }
    }

    /// Marks a summary as covering only a part of its job. Other notices stay as they are.
    pub fn into_partial(mut self) -> Self {
        if let Self::Closed(summary) = &mut self {
            summary.is_partial = true;
        }
        self
    }
}

/// The energy is the job's own so far. The power is the whole board's. Both include a base power.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gauges {
    pub energy_j: Option<Joules>,
    pub power_w: Option<Watts>,
    pub gpu_hz: Option<Hertz>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Note {
    /// The job has stopped stepping, and the GPU idles or works for another.
    Dormant,
    Sharing,
    /// The limits have changed, and these are all that are now in force.
    LimitsInForce(BoardLimits),
    /// This limit has begun to hold the clocks down.
    LimitBinds(Ceiling),
    LimitNoLongerBinds(Limit),
    /// The jobs have given way to another program, and this limit still holds.
    LimitGoesOn(Limit),
    /// The service has stopped, and the job's own command has taken these limits over.
    LimitsKeptByCommand(BoardLimits),
    /// After giving way to another program, or waiting for the board.
    GovernsAgain {
        limits: Limits,
        power_mode: Option<String>,
    },
    OtherWorkEnded,
    SearchBegins,
    /// The job's passes no longer cost what they did.
    SearchRestarts,
    Remeasuring(Visit, BTreeSet<Disturbance>),
    TryingSchedule {
        length: Duration,
    },
    RecheckingSchedule,
}
