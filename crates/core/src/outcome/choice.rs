//! The setting that a job was given, and why.

use serde::{Deserialize, Serialize};

use crate::measure::Disturbance;
use crate::model::Prediction;
use crate::types::{
    Capabilities, Demand, Gain, Goal, Hertz, LimitKind, Percent, PhaseName, Setting, Targets,
};

/// The setting that a policy has decided on for its job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub setting: Setting,
    pub reason: Reason,
    /// The highest clock that the job could have had.
    pub top_hz: Hertz,
    /// The gain against the top clock, where that was measured on this very run.
    pub against_top: Option<Gain>,
    /// The gain against the stock governor, where that was measured on this very run.
    pub against_stock: Option<Gain>,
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
    /// The top clock, until it is known how much time there is to spare.
    SafeForDeadline,
    OnlyMeasuring,
    /// These two leave the clock to the stock governor: nothing is known of the job, or the
    /// built-in tree is of another board or power mode.
    UnknownJob,
    ForeignTree,
    /// The stock governor's rate is measured first, as the one that frames are held to.
    Frames,
    /// The job pauses before any clock can be checked on it.
    Unchecked,
    /// And this: a lower clock would slow work that has no lease.
    OtherWork,
    /// A slowdown bound asks for more than the board will run.
    Overridden(Disturbance),
    Recalled,
    Searched {
        goal: Goal,
        has_deadline: bool,
        settings: usize,
        knobs: usize,
        /// What rules the higher clocks out.
        limited_by: Option<Disturbance>,
    },
    SingleClockOfSchedule,
    /// Where replies are streamed, the choice is for decoding, and `prefill` for their prompts if
    /// that differs.
    Serving {
        targets: Targets,
        prefill: Option<Setting>,
    },
}

impl Choice {
    pub fn new(setting: Setting, reason: Reason, capabilities: &Capabilities) -> Self {
        Self { setting, reason, top_hz: capabilities.cap, against_top: None, against_stock: None }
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
    /// What a limit, or an idle GPU, left of that.
    pub demand: Demand,
    pub limited_by: Option<LimitKind>,
}

/// Why a policy wishes what it does just now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Motive {
    /// The wish is the policy's last [`Choice`].
    Choice,
    /// The wish is the best setting so far of a search that has not settled.
    BestSoFar,
    /// It keeps the whole job just within its slowdown bound.
    Bound,
    /// It is the cheapest that leaves time for the rest of the job.
    Deadline,
    Probe,
    Measurement,
    /// It measures nothing just now, and so wishes for nothing.
    Waiting,
    Phase(PhaseName),
    Latency,
    /// The job pauses, and what its passes have shown does not hold for that.
    Pause,
    /// It serves requests, and its options leave them to the stock governor.
    Requests,
    /// It leaves the clock to the stock governor for the sake of work that has no lease.
    OtherWork,
    /// The job does no work.
    Idle,
}
