//! What the governor tells a lease's holder. A `String` in here is a name, or an error of the board.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::bargain::Bargain;
use crate::budget::BudgetRecord;
use crate::capabilities::{Adjustment, CapReason, Capabilities, Quirk};
use crate::goal::Goal;
use crate::history::Spell;
use crate::job::Process;
use crate::measure::{Disturbance, Estimate, Measurement, PhaseName};
use crate::model::{Prediction, Unfamiliar};
use crate::percent::Percent;
use crate::policy::{Correction, Figure, SearchResult, Served, Targets, Verdict, Visit};
use crate::probe::{AgainstStock, NoClaim};
use crate::setting::{Demand, Knob, Limits, Setting};
use crate::units::{Gain, Hertz, Joules, Watts};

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
    /// What the whole run came to; it comes just before `Closed`.
    Statement(Box<Statement>),
    /// How the power budget held; it comes just before `Closed`.
    Budget(BudgetRecord),
    /// What a server achieved; it comes just before `Closed`.
    Served(Box<Served>),
    /// The same, now and then while it serves.
    ServedSoFar(Box<Served>),
    /// For a job that has subscribed, about twice a second.
    Gauges(Gauges),
    /// For the history: a spell of serving has ended, or the lease is about to.
    Recorded(Box<Spell>),
    /// The lease has ended; its totals.
    Closed(Measurement),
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
    BudgetInForce(Watts),
    /// After giving way to another program.
    BudgetGoesOn(Watts),
    /// The service has stopped, and the job's own command has taken the budget over.
    BudgetKeptByCommand,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Warning {
    MinClockAboveCap {
        min_clock: Hertz,
        cap: Hertz,
    },
    ClockAdjusted(Adjustment),
    Quirk(Quirk),
    /// Another program had saved jetgov's limits on this control, and wrote them back.
    WrittenBack(String),
    /// A card's energy counter over the integral of its power readings.
    CounterDisagrees(f64),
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
    /// `is_frozen` if the sensor still answers, but follows neither the clock nor the load.
    BudgetBlind {
        budget: Watts,
        is_frozen: bool,
    },
    /// The board can't be had, so nothing keeps this budget.
    BudgetOff(Watts),
    /// The budget can't wait for the heat to lift, and may leave this thermal cap behind.
    HeatCapMayStay(Hertz),
    /// Work without a lease uses the GPU. `is_slowed` if the job's own clock applies all the same.
    OtherWork {
        process: Option<Process>,
        is_slowed: bool,
    },
    BudgetUnmeetable {
        budget: Watts,
        power: Watts,
    },
    /// The job has not said how many steps it has.
    DeadlineBlind,
    /// At the top clock.
    DeadlineUnmeetable {
        needs_s: f64,
        left_s: f64,
    },
    /// A server's work fills the time, so requests must be waiting where it does not time them.
    HiddenQueue,
    /// `clock` is the one in force, which heat hides.
    LatencyUnmeetable {
        targets: Box<Targets>,
        figure: Figure,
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
    /// Likewise for the stock governor.
    pub against_stock: Option<Gain>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statement {
    /// Where a search stood at the end.
    pub choice: Option<Choice>,
    pub against_stock: Result<AgainstStock, NoClaim>,
    pub max_slowdown: Option<Percent>,
    /// Of all training against the top clock, where a bound had that measured.
    pub slowdown_pct: Option<Estimate>,
    pub bargain: Option<Bargain>,
}

impl Statement {
    pub fn new(against_stock: Result<AgainstStock, NoClaim>, goal: Goal) -> Self {
        let (choice, slowdown_pct, bargain) = (None, None, None);
        Self { choice, against_stock, max_slowdown: goal.max_slowdown, slowdown_pct, bargain }
    }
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
    /// So does this: the built-in tree's clock could not be checked on the job.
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
    /// What the power budget, or an idle GPU, left of that.
    pub demand: Demand,
}

/// Why a policy wishes what it does just now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Motive {
    /// It is the last [`Choice`].
    Choice,
    /// A search has not settled on it yet.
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
    /// It serves requests, and its options leave them to the stock governor.
    Requests,
    /// It leaves the clock to the stock governor for the sake of work that has no lease.
    OtherWork,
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
    /// The thermal cap is what the GPU's max reads as, so a write would lose the owner's own.
    HeatHidesLimits,
}

impl Loss {
    /// Whether jetgov let go for the owner's sake, though it could have set the clock.
    pub fn gave_way(&self) -> bool {
        !matches!(self, Self::Unavailable(_) | Self::AnotherMeasurement)
    }
}
